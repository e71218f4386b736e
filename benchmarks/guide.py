"""What --guide prints and what its predictions reach, beside ridge, partial least squares and logistic regression.

The folder holds tables/tecator.csv, heads.tar.gz and cells.tar.gz. Pictures become a vision model's features.
Every figure is a mean over draws of the labelled items, and is measured on the items whose labels were not seen.
"""

import argparse
import logging
import shutil
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import accuracy_score, r2_score, root_mean_squared_error
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.preprocessing import scale

from benchmarks.timing import heading, row
from disvae_cli import encode, train
from disvae_cli.config.errors import notes
from disvae_cli.config.process import tune_process

# Each label's data, and how many items have it when the baselines are compared.
LABELS = {
    "fat": ("tecator", 50),
    "tilt": ("heads", 100),
    "pan": ("heads", 100),
    "person": ("heads", 100),
    "infected": ("cells", 100),
    "coin": ("tecator", 50),
}
COUNTS = (20, 30, 50, 70, 100)


def data_options(name: str, given: argparse.Namespace, scratch: Path) -> dict[str, Any]:
    if name != "tecator":
        shutil.unpack_archive(given.folder / f"{name}.tar.gz", scratch, filter="data")
        return {"data": scratch / name, "factors": scratch / f"{name}.csv", "features": given.features}
    return {"data": scratch / "tecator.csv", "factor_columns": "water,fat,protein,coin"}


def flip_coins(given: argparse.Namespace, scratch: Path, seed: int) -> None:
    table = pd.read_csv(given.folder / "tables" / "tecator.csv")
    coins = np.random.default_rng(seed).choice(["heads", "tails"], len(table))
    table.join(pd.Series(coins, name="coin")).to_csv(scratch / "tecator.csv", index=False)


def baselines(x: np.ndarray, values: np.ndarray, new: np.ndarray, is_class: bool) -> dict[str, np.ndarray]:
    """Each one's predictions, with its setting chosen by cross-validation. Regressions see classes as indicators."""
    folds, levels = KFold(5, shuffle=True, random_state=0), np.unique(values)
    components = {"n_components": range(1, min(20, len(x) // 2) + 1)}
    regressions = {
        "Ridge": RidgeCV(np.logspace(-6, 5, 23)),
        "PLS": GridSearchCV(PLSRegression(scale=False), components, cv=folds, scoring="neg_mean_squared_error"),
    }
    if not is_class:
        return {name: model.fit(x, values).predict(new) for name, model in regressions.items()}
    indicators = (values[:, None] == levels).astype(float)
    found = {name: levels[model.fit(x, indicators).predict(new).argmax(1)] for name, model in regressions.items()}
    logistic = GridSearchCV(LogisticRegression(max_iter=1000), {"C": np.logspace(-4, 4, 9)}, cv=folds)
    return found | {"Logistic": logistic.fit(x, values).predict(new)}


def draw(label: str, count: int, seed: int, options: dict[str, Any], scratch: Path) -> dict[str, dict[str, float]]:
    """For each measure, the figure of each method."""
    run = train(out=scratch / "run", force=True, seed=seed, guide=label, guide_items=count, **options)
    dataset, label_scale = run.dataset(), run.latents[0].scale
    column, is_class = dataset.factors.names.index(label), bool(label_scale.classes)
    truth = dataset.factors.values[:, column] if is_class else dataset.factors.numbers(column)
    x, unseen = scale(dataset.items[np.arange(len(dataset))].astype(np.float64)), ~encode(run).label_seen
    predictions = {"Guided": label_scale.values(encode(run).encoded.mean[unseen, 0])}  # the column predicted_NAME
    predictions |= baselines(x[~unseen], truth[~unseen], x[unseen], is_class)
    measures = {"accuracy": accuracy_score} if is_class else {"r²": r2_score, "RMSE": root_mean_squared_error}
    figures = {
        name: {method: measure(truth[unseen], predicted) for method, predicted in predictions.items()}
        for name, measure in measures.items()
    }
    figures["accuracy" if is_class else "r²"]["Printed"] = run.validation[label]
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--labels", default=",".join(LABELS))
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--vary", action="store_true", help=f"let the draws have {COUNTS} labels in turn")
    parser.add_argument("--features", default="facebook/dinov2-small")
    parser.add_argument("--steps", type=int)
    given = parser.parse_args()
    tune_process()
    notes.setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", module="sklearn")
    methods = ("Printed", "Guided", "Ridge", "PLS", "Logistic")
    heading("Label", "Measure", *methods)
    for label in given.labels.split(","):
        name, usual_count = LABELS[label]
        draws = []
        with tempfile.TemporaryDirectory() as folder:
            scratch = Path(folder)
            options = data_options(name, given, scratch) | {"steps": given.steps}
            for seed in range(10, 10 + given.draws):
                flip_coins(given, scratch, seed)
                count = COUNTS[seed % len(COUNTS)] if given.vary else usual_count
                draws.append(draw(label, count, seed, options, scratch))
        for measure in draws[0]:
            means = pd.DataFrame([one[measure] for one in draws]).mean()
            row(label, measure, *(f"{means[method]:.3f}" if method in means else "" for method in methods))


if __name__ == "__main__":
    main()
