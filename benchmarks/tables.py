"""The table recipe beside PCA, FastICA, KNNImputer, scVI and DRVI.

A table's labels are its columns f0, f1 and so on, or else its text columns.
"""

import argparse
import logging
import re
import tempfile
import time
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from sklearn import datasets
from sklearn.decomposition import PCA, FastICA
from sklearn.impute import KNNImputer

from benchmarks.timing import heading, row, spread
from disvae_cli import decode, evaluate, train
from disvae_cli.config.errors import notes
from disvae_cli.config.process import tune_process
from disvae_cli.data.tables.sources import read_sheet

SCORES = "mig,dci_disentanglement,neighbours,active_latents,explained,explained_pca"
SMALL = ("wine", "breast_cancer", "diabetes", "digits")


def options_for(table: str) -> dict[str, Any]:
    if table in SMALL:
        return {"data": getattr(datasets, f"load_{table}")().data}
    path, _, labels = table.partition(":")
    named = [name for name in read_sheet(path).names if re.fullmatch(r"f\d+", name)]
    return {"data": path, "factor_columns": labels or named}


def mig(codes: np.ndarray, run: Any) -> float:
    return evaluate(codes, factors=run.dataset().factors, metrics="mig").scores["mig"]


def own_values(run: Any) -> np.ndarray:
    dataset = run.dataset()
    return dataset.preprocessing.from_stored(dataset.items[np.arange(len(dataset))])


def scores_of(table: str, seed: int, rings: str | None) -> dict[str, float]:
    tune_process()
    notes.setLevel(logging.ERROR)
    options = options_for(table)
    with tempfile.TemporaryDirectory() as folder:
        run = train(out=folder, seed=seed, rings=rings, **options)
        scores = evaluate(run, data=options["data"], metrics=SCORES).scores
    if "mig" in scores:
        x, labels = own_values(run), run.dataset().factors
        if run.config.likelihood == "counts":
            x = np.log1p(x.round() / x.sum(1, keepdims=True) * np.median(x.sum(1)))
        x = np.nan_to_num((x - np.nanmean(x, 0)) / np.nanstd(x, 0))
        count = len(labels.names) if labels.names[0] == "f0" else min(10, x.shape[1])
        for name, method in (("pca", PCA), ("ica", FastICA)):
            codes = method(count, random_state=seed).fit_transform(x)
            own = evaluate(codes, factors=labels, metrics="mig,dci_disentanglement,neighbours").scores
            scores |= {f"{name} {score}": value for score, value in own.items()}
    return scores | {"seconds": run.facts.seconds}


def quality(given: argparse.Namespace) -> None:
    labelled = ("mig", "dci_disentanglement", "neighbours")
    columns = {f"{method}{score}": 2 for method in ("", "pca ", "ica ") for score in labelled}
    columns |= {"explained": 3, "explained_pca": 3, "active_latents": 0, "seconds": 0}
    heading("Table", *columns)
    with Parallel(given.jobs) as parallel:
        for table in given.tables:
            results = parallel(delayed(scores_of)(table, seed, given.rings) for seed in given.seeds)
            cells = (
                spread([one[name] for one in results], digits) if name in results[0] else ""
                for name, digits in columns.items()
            )
            row(Path(table.partition(":")[0]).stem, *cells)


def filling(given: argparse.Namespace) -> None:
    """The first table has gaps, and the second has their true values."""
    with tempfile.TemporaryDirectory() as folder:
        runs = [train(out=Path(folder, str(seed)), seed=seed, **options_for(given.tables[0])) for seed in given.seeds]
    gappy, whole = own_values(runs[0]), read_sheet(given.tables[1])
    truth = np.stack([whole.numbers(name) for name in runs[0].preprocessing.columns], 1)
    heading("Filled by", "Root mean square error")
    for name, filled in {
        "KNNImputer": [KNNImputer().fit_transform(gappy)],
        "disvae": [decode(run, fill=True).values for run in runs],
    }.items():
        row(name, spread([np.sqrt(np.square(one - truth)[np.isnan(gappy)].mean()) for one in filled], 3))


def peer_codes(name: str, counts: np.ndarray, seed: int) -> np.ndarray:
    """At the peer's defaults, with 10 latents."""
    import anndata
    import scvi

    scvi.settings.seed, data = seed, anndata.AnnData(counts.round().astype(np.float32))
    kind = scvi.model.SCVI if name == "scvi" else import_module("drvi.model").DRVI
    kind.setup_anndata(data)
    model = kind(data, n_latent=10)
    model.train(enable_progress_bar=False)
    return model.get_latent_representation()


def peers(given: argparse.Namespace) -> None:
    heading("Method", "Seed", "MIG", "Seconds")
    for seed in given.seeds:
        with tempfile.TemporaryDirectory() as folder:
            started = time.perf_counter()
            run = train(out=folder, seed=seed, **options_for(given.tables[0]))
            taken = time.perf_counter() - started
            row("disvae", seed, f"{evaluate(run, metrics='mig').scores['mig']:.2f}", f"{taken:.0f}")
        for name in filter(find_spec, ("scvi", "drvi")):
            started = time.perf_counter()
            codes = peer_codes(name, own_values(run), seed)
            taken = time.perf_counter() - started
            row(name, seed, f"{mig(codes, run):.2f}", f"{taken:.0f}")


def main() -> None:
    jobs = {job.__name__: job for job in (quality, filling, peers)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("tables", nargs="+", metavar="FILE[:LABELS]", help=f"or one of {', '.join(SMALL)}")
    parser.add_argument("--seeds", type=lambda text: list(map(int, text.split(","))), default=[10, 11, 12])
    parser.add_argument("--rings", choices=("cut", "keep"))
    parser.add_argument("--jobs", type=int, default=-1, help="runs at once; by default one for each core")
    given = parser.parse_args()
    jobs[given.job](given)


if __name__ == "__main__":
    main()
