"""The sprites tables of docs/results.md. Finished runs are kept in --out, and not trained again."""

import argparse
import re
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed

from benchmarks.timing import heading, row, spread
from disvae_cli import evaluate, train
from disvae_cli.config.methods import METHODS
from disvae_cli.config.process import tune_process

Options = dict[str, Any]

ABLATIONS: dict[str, Options] = {
    "the whole recipe": {},
    "--rings keep": {"rings": "keep"},
    "--alignments 0": {"alignments": 0},
    "--warm-up 0": {"warm_up": 0},
    "--optimiser adam": {"optimiser": "adam"},
    "--lr-schedule constant": {"lr_schedule": "constant"},
    "--arch burgess": {"arch": "burgess"},
}
TABLES: dict[str, dict[str, Options]] = {
    "default": {"--beta 4": {"beta": 4}},
    "best": {"sprites_best.yaml": {"config": "sample_configs/sprites_best.yaml"}},
    "ablation": ABLATIONS,
    "methods": {
        name: {"method": name} for name, entry in METHODS.items() if entry.latent != "circular" and not entry.label
    },
    "unaligned": {
        method: {"method": method, "alignments": 0} for method, entry in METHODS.items() if entry.latent == "gaussian"
    },
    "circles": {
        f"{method} on {data}": {"method": method, "data": data}
        for data in ("square", "arrow")
        for method in ("lsbd-vae", "beta-vae")
    },
    "recipes": {recipe: {"recipe": recipe, "beta": 4} for recipe in ("fast", "paper")},
}
COLUMNS = {
    "mig": 3,
    "dci_disentanglement": 2,
    "neighbours": 2,
    "d_lsbd": 4,
    "reconstruction": 1,
    "kl": 1,
    "loss": 1,
    "held_out": 1,
}


def scores_of(options: Options, out: Path, real: str | None) -> dict[str, float]:
    tune_process()
    folder = out / re.sub(r"[^\w.=]+", "-", " ".join(f"{name}={value}" for name, value in sorted(options.items())))
    run = train(resume=folder) if (folder / "checkpoint.h5").exists() else train(out=folder, force=True, **options)
    wanted = "mig,dci_disentanglement,neighbours,d_lsbd,reconstruction,kl"
    scores = dict(evaluate(folder, metrics=wanted, data=real if run.config.data == "sprites" else None).scores)
    if run.config.method == "beta-vae":
        scores["loss"] = scores["reconstruction"] + run.config.method_options["beta"] * scores["kl"]
    if run.holdout:
        scores["held_out"] = run.holdout["loss"][-1]
    return scores | {"steps": run.step, "seconds": run.facts.seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("options", nargs="*", metavar="NAME=VALUE", help="training options for every run")
    parser.add_argument("--seeds", default="10,11,12")
    parser.add_argument("--real", help="a file of real dSprites, on which to score the runs trained on sprites")
    parser.add_argument("--jobs", type=int, default=-1, help="runs at once; by default one for each core")
    parser.add_argument("--out", type=Path, default=Path("runs/quality"))
    given = parser.parse_intermixed_args()
    common, seeds, table = dict(pair.split("=") for pair in given.options), given.seeds.split(","), TABLES[given.table]
    runs = [options | common | {"seed": seed} for options in table.values() for seed in seeds]
    results = Parallel(given.jobs, batch_size=1)(delayed(scores_of)(run, given.out, given.real) for run in runs)

    columns = {name: digits for name, digits in COLUMNS.items() if any(name in result for result in results)}
    columns |= {"steps": 0, "seconds": 0}
    heading("Setting", *columns)
    for place, label in enumerate(table):
        own = results[place * len(seeds) : (place + 1) * len(seeds)]
        row(
            label,
            *(spread([r[name] for r in own], digits) if name in own[0] else "" for name, digits in columns.items()),
        )


if __name__ == "__main__":
    main()
