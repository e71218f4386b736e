"""disvae beside its peers on the CPU: the same network, data, batch size and torch, in interleaved rounds."""

import argparse
import sys
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import h5py
import numpy as np

from benchmarks.plain import LR
from benchmarks.timing import compare, describe_machine, disvae_json, heading, output_of, row, spread
from disvae_cli.data.drawn.built_in import SPRITE_GRID, load_built_in


def write_grid(path: Path) -> None:
    """A 3 x 6 x 10 x 16 x 16 grid of sprites: 46,080 images."""
    sprites = load_built_in("sprites")
    rows = np.arange(len(sprites)).reshape(SPRITE_GRID)[:, :, ::4, ::2, ::2]
    with h5py.File(path, "w") as file:
        file["images"] = sprites.items[rows.ravel()]
        file["factors"] = np.indices(rows.shape).reshape(5, -1).T


def contender(*words: object) -> float:
    return float(output_of(sys.executable, "-m", "benchmarks.contenders", *words).split()[-1])


def disvae_training(grid: Path, run: Path, steps: int, *options: str) -> float:
    words = ["train", "--data", grid, "--steps", steps, "--lr", LR, "--out", run, "--force", *options]
    return disvae_json(*words)["steps_per_second"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--jobs", default="train,encode,evaluate")
    given = parser.parse_args()
    describe_machine()
    with tempfile.TemporaryDirectory() as scratch:
        grid, run = Path(scratch, "grid.h5"), Path(scratch, "run")
        write_grid(grid)
        ours = partial(disvae_training, grid, run, given.steps, "--device", "cpu", "--arch", "burgess")
        if "train" in given.jobs:
            peers = [name for name in ("pythae", "disent") if find_spec(name)]
            contenders = {name: partial(contender, f"{name}_training", grid, given.steps) for name in [*peers, "plain"]}
            contenders |= {
                "disvae": partial(ours, "--recipe", "paper"),
                "disvae, fp32": partial(ours, "--recipe", "paper", "--precision", "fp32"),
                "disvae, recipe fast": ours,
            }
            compare("Training steps a second", contenders, "pythae" if "pythae" in peers else "plain", given.rounds)
        disvae_training(grid, run, 600, "--device", "cpu", "--arch", "burgess", "--rings", "keep")
        if "encode" in given.jobs:
            contenders = {
                "plain": partial(contender, "plain_encoding", grid),
                "disvae": partial(contender, "disvae_encoding", grid, run, "auto"),
                "disvae, fp32": partial(contender, "disvae_encoding", grid, run, "fp32"),
            }
            compare("Images encoded a second", contenders, "plain", given.rounds)
        if "evaluate" in given.jobs and find_spec("disent"):
            # disent takes minutes, so it runs once, between our rounds.
            mine = [contender("disvae_metrics", grid, run) for _ in range(2)]
            theirs = contender("disent_metrics", grid, run)
            mine += [contender("disvae_metrics", grid, run)]
            heading("MIG, SAP, DCI and Factor", "Seconds", "Against disent")
            row("disent", spread([theirs], 1), 1)
            row("disvae", spread(mine, 1), spread([theirs / time for time in mine], 0))


if __name__ == "__main__":
    main()
