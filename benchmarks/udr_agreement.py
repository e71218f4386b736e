"""Prints, as a Markdown table, how well UDR's ranking of finished sweeps agrees with MIG and DCI.

disvae sweep --config sample_configs/sweep_beta.yaml --data scenes --out sweeps/scenes
python -m benchmarks.udr_agreement sweeps/scenes [more sweeps]
"""

import argparse
import statistics

from scipy.stats import spearmanr

from disvae_cli import open_sweep
from disvae_cli.config.scores import score_of
from disvae_cli.records.sweep import SweepRun

SCORES = ("mig", "dci_disentanglement")
HEAD = ("Sweep", "Score", "Runs", "Spearman", "Within a setting", "Chosen", "Its rank", "Median", "Best")


def correlation(runs: list[SweepRun], score: str) -> float | None:
    columns = [run.udr for run in runs], [run.scores[score] for run in runs]
    if len(runs) < 3 or any(len(set(column)) == 1 for column in columns):
        return None
    return float(spearmanr(*columns).statistic)


def agreement(runs: list[SweepRun], chosen: SweepRun, score: str) -> list[str]:
    """The mean correlation within a setting shows whether UDR finds the good seeds, and not only the good settings."""
    values, own = [run.scores[score] for run in runs], chosen.scores[score]
    settings = [[run for run in runs if run.setting == label] for label in {run.setting for run in runs}]
    within = [found for group in settings if (found := correlation(group, score)) is not None]
    correlations = correlation(runs, score), statistics.mean(within) if within else None
    return [
        str(len(runs)),
        *("-" if found is None else f"{found:+.2f}" for found in correlations),
        f"{own:.3f}",
        str(1 + sum(value > own for value in values)),
        f"{statistics.median(values):.3f}",
        f"{max(values):.3f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+")
    rows = [list(HEAD), [":--"] * 2 + ["--:"] * (len(HEAD) - 2)]
    for result in map(open_sweep, parser.parse_args().folders):
        if result.chosen is None or not result.chosen.scores.keys() >= set(SCORES):
            parser.error(f"{result.folder} needs labels, several seeds and --metrics mig,dci")
        for data, chosen in result.choices.items():
            runs = [run for run in result.ranking if run.data == data]
            name = result.title if len(result.choices) == 1 else f"{data} (of {result.title})"
            rows += [[name, score_of(score).title, *agreement(runs, chosen, score)] for score in SCORES]
    print("\n".join("| " + " | ".join(row) + " |" for row in rows))


if __name__ == "__main__":
    main()
