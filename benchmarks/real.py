"""Trains on any data with any options, and prints every figure that applies. Options are given as NAME=VALUE."""

import argparse
import logging
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import pairwise_distances_argmin, r2_score
from sklearn.model_selection import cross_val_score
from torch import nn
from torch.nn import functional

from disvae_cli import decode, encode, evaluate, train
from disvae_cli.config.data_options import DATA_OPTIONS, DataOptions
from disvae_cli.config.errors import notes
from disvae_cli.config.process import tune_process
from disvae_cli.data.load import load_dataset
from disvae_cli.data.rows import random_rows

ITEMS, JUDGE_STEPS = 2000, 1500


def fit(run: Any, x: np.ndarray) -> dict[str, float]:
    """PSNR, and the step between pixels across a tile's edge over that beside it."""
    drawn = decode(run, encode(run, data=x).encoded.mean).values
    steps, tile = np.abs(np.diff(drawn, axis=2)).mean((0, 1, 3)), drawn.shape[2] // 8
    beside = (steps[tile - 2 : -1 : tile].mean() + steps[tile::tile].mean()) / 2
    return {"psnr": -10 * np.log10(np.square(drawn - x / 255).mean()), "seam": steps[tile - 1 :: tile].mean() / beside}


def guided(run: Any, dataset: Any, rows: np.ndarray, codes: np.ndarray) -> dict[str, float]:
    """Each guided latent, read as its label, against the truth."""
    found = {}
    for at, name in enumerate(run.config.guide):
        k, scale = dataset.factors.names.index(name), run.latents[at].scale
        truth = (dataset.factors.values[:, k] if scale.classes else dataset.factors.numbers(k))[rows]
        guess, levels = scale.values(codes[:, at]), np.unique(truth)
        found[f"{name}_r2"] = r2_score(truth, guess)
        found[f"{name}_accuracy"] = np.mean(levels[np.abs(guess[:, None] - levels).argmin(1)] == truth)
    return found


def trained_judge(pictures: np.ndarray, labels: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """A small network that reads N x K classes. It learns from real pictures, blurred and noisy as drawn ones are."""
    torch.manual_seed(0)
    x, y = torch.from_numpy(pictures).movedim(3, 1), torch.from_numpy(labels).long()
    layers = [nn.Conv2d(x.shape[1], 32, 4, 4), nn.ReLU(), nn.Conv2d(32, 32, 4, 2, 1), nn.ReLU(), nn.Flatten()]
    head = [
        nn.LazyLinear(256),
        nn.ReLU(),
        nn.Linear(256, (int(y.max()) + 1) * y.shape[1]),
        nn.Unflatten(1, (-1, y.shape[1])),
    ]
    judge = nn.Sequential(*layers, *head)
    optimiser = torch.optim.Adam(judge.parameters(), 2e-3)
    for step in range(JUDGE_STEPS):
        optimiser.param_groups[0]["lr"], rows = 2e-3 * (1 - step / JUDGE_STEPS), torch.randint(len(x), (64,))
        blurred = x[rows].lerp(functional.avg_pool2d(x[rows], 3, 1, 1), torch.rand(64, 1, 1, 1))
        optimiser.zero_grad()
        functional.cross_entropy(judge(blurred + 0.05 * torch.randn(1, *x.shape[1:])), y[rows]).backward()
        optimiser.step()
    return lambda new: judge(torch.from_numpy(new).movedim(3, 1)).argmax(1).numpy()


def edits(run: Any, dataset: Any, rows: np.ndarray, codes: np.ndarray) -> dict[str, float]:
    """The share of edits after which a judge, trained on other items, sees the new value and no other change."""
    others = np.setdiff1d(random_rows(len(dataset), 2 * ITEMS, seed=1), rows)
    labels = dataset.factors.values[:, [dataset.factors.names.index(name) for name in run.config.guide]]
    judge = trained_judge(dataset.items[others] / np.float32(255), labels[others])

    def judged(edited: np.ndarray) -> np.ndarray:
        return judge(decode(run, edited).values)

    before, found = judged(codes), {"judge": (judge(dataset.items[rows] / np.float32(255)) == labels[rows]).mean()}
    for at, name in enumerate(run.config.guide):
        edited, wanted, scale = codes.copy(), before.copy(), run.latents[at].scale
        wanted[:, at] = np.roll(labels[rows, at], 1)
        edited[:, at], moved = (wanted[:, at] - scale.centre) / scale.spread, wanted[:, at] != before[:, at]
        found[f"{name}_edits"] = (judged(edited) == wanted).all(1)[moved].mean()
    return found


def invariance(run: Any, x: np.ndarray, codes: np.ndarray) -> dict[str, float]:
    """How often a mirrored copy, turned by a quarter or by 37 degrees, has its original as nearest neighbour."""
    from scipy.ndimage import rotate

    kept, found = ~run.sample.poses, {}
    for degrees in (90, 37):
        copies = encode(run, data=rotate(x[:, :, ::-1], degrees, (1, 2), reshape=False, order=1)).encoded.mean
        found[f"found_at_{degrees}"] = np.mean(
            pairwise_distances_argmin(copies[:, kept], codes[:, kept]) == range(len(x))
        )
    return found


def leaks(run: Any, rows: np.ndarray, codes: np.ndarray) -> dict[str, float]:
    """How well boosted trees read each covariate from the codes."""
    options = DataOptions(**{name: getattr(run.config, name) for name in DATA_OPTIONS})
    factors, found = load_dataset(options, labels=run.config.covariates).factors, {}
    for name in run.config.covariates:
        classes = np.unique(factors.values[rows, factors.names.index(name)], return_inverse=True)[1]
        found[f"{name}_read"] = cross_val_score(
            HistGradientBoostingClassifier(max_iter=50), codes, classes, cv=3
        ).mean()
        found[f"{name}_chance"] = np.bincount(classes).max() / len(classes)
    return found


def measure(run: Any, given: argparse.Namespace) -> dict[str, float]:
    evaluation = evaluate(run, data=given.real, metrics=f"{given.metrics},sap_continuous,reconstruction,kl,explained")
    found = {name: score for name, score in evaluation.scores.items() if name != "sap_continuous"}
    best = evaluation.matrices["sap_r_squared"].max(1)
    found |= {f"{name}_best_r2": r2 for name, r2 in zip(evaluation.factor_names, best, strict=True)}
    config, dataset = run.config, run.dataset()
    rows = np.flatnonzero(~encode(run).label_seen) if config.guide else run.arrays["seen"]["held_out"]
    rows = rows[random_rows(len(rows), ITEMS, seed=0)]
    codes = encode(run).encoded.mean[rows] if config.supervision else None
    if not run.preprocessing.is_table and not config.covariates:
        found |= fit(run, dataset.items[rows[:500]])
    found |= guided(run, dataset, rows, codes) if config.guide else {}
    found |= edits(run, dataset, rows[:500], codes[:500]) if given.edits else {}
    found |= invariance(run, dataset.items[rows], codes) if "flip" in config.pose else {}
    return found | (leaks(run, rows, codes) if config.covariates else {})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("options", nargs="*", metavar="NAME=VALUE")
    parser.add_argument("--seeds", default="10,11,12")
    parser.add_argument("--metrics", default="mig")
    parser.add_argument("--real", help="score on this data")
    parser.add_argument("--edits", action="store_true", help="judge edits of the guided latents, which are classes")
    parser.add_argument("--keep", help="a folder for the runs")
    given = parser.parse_args()
    tune_process()
    notes.setLevel(logging.ERROR)
    for seed in given.seeds.split(","):
        with tempfile.TemporaryDirectory() as folder:
            started = time.perf_counter()
            options = dict(word.split("=", 1) for word in given.options)
            run = train(out=f"{given.keep or folder}/{seed}", seed=seed, force=True, **options)
            print(f"{run.title}, seed {seed}, {run.step} steps, {time.perf_counter() - started:.0f} s:", end=" ")
            print(", ".join(f"{name} {score:.3f}" for name, score in measure(run, given).items()), flush=True)


if __name__ == "__main__":
    main()
