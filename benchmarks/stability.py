"""Whether stability tells true latents from spurious ones, and a good run from a bad one.

A table's factors are its columns f0, f1 and so on. A latent is true if it is the one that agrees best with a factor,
and by over 0.95 in rank correlation. It is spurious if its rank correlation with every factor is under 0.5.
"""

import argparse
import logging
import tempfile
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from benchmarks.tables import options_for
from benchmarks.timing import heading, row
from disvae_cli import encode, evaluate, stability, train
from disvae_cli.config.errors import notes
from disvae_cli.config.process import tune_process
from disvae_cli.runs.run import Run

TRUE, SPURIOUS = 0.95, 0.5


def kinds_of_latent(run: Run) -> dict[str, np.ndarray]:
    latents, active = encode(run), np.flatnonzero(run.sample.active())
    assert latents.factors is not None
    correlations = spearmanr(latents.encoded.mean[:, active], latents.factors.values).statistic
    likeness = np.abs(correlations[: len(active), len(active) :])  # latents x factors
    is_true = ((likeness == likeness.max(0)) & (likeness > TRUE)).any(1)
    is_spurious = likeness.max(1) < SPURIOUS
    return {"true": active[is_true], "spurious": active[is_spurious], "mixed": active[~is_true & ~is_spurious]}


def measure(table: str, folder: Path, given: argparse.Namespace) -> None:
    settings = {name: getattr(given, name) for name in ("seed", "steps", "batch_size", "lr", "recipe")}
    run = train(out=folder, **settings, **options_for(table))
    result = stability(run, jobs=given.jobs)
    figures = np.array(result.stability, float)
    cells = [" ".join(f"{one:.2f}" for one in figures[latents]) for latents in kinds_of_latent(run).values()]
    typicality = {folder: result.typicality} | {folder / other: one for other, one in result.others.items()}
    ranked = sorted(typicality, key=typicality.__getitem__, reverse=True)
    migs = [f"{evaluate(one, metrics='mig').scores['mig']:.2f}" for one in ranked]
    row(Path(table).stem, str(given.seed), *cells, " ".join(migs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", metavar="FILE")
    parser.add_argument("--seed", type=int, default=10)
    for name in ("--steps", "--batch-size", "--lr", "--recipe", "--jobs"):
        parser.add_argument(name)
    given = parser.parse_args()
    tune_process()
    notes.setLevel(logging.ERROR)
    heading("Table", "Seed", "True latents", "Spurious", "Mixed", "MIG of the five runs, the most typical first")
    for table in given.tables:
        with tempfile.TemporaryDirectory() as folder:
            measure(table, Path(folder), given)


if __name__ == "__main__":
    main()
