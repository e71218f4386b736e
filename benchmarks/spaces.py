"""The methods with latent spaces of their own, each beside its simple alternatives."""

import argparse
import logging
import tempfile
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.decomposition import FastICA

from benchmarks.timing import heading, row, spread
from disvae_cli import encode, evaluate, train
from disvae_cli.config.errors import notes
from disvae_cli.config.process import tune_process

SEGMENTS, SEGMENT_ROWS, SOURCES, LAYERS = 40, 500, 5, 3


def segmented_sources(seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """As in Khemakhem et al. (2020): Gaussian sources with other variances in each segment, mixed by a network."""
    rng, segment = np.random.default_rng(seed), np.repeat(np.arange(SEGMENTS), SEGMENT_ROWS)
    x = sources = rng.normal(size=(len(segment), SOURCES)) * rng.uniform(0.5, 3, (SEGMENTS, SOURCES))[segment]
    for layer in range(LAYERS):
        matrices = rng.uniform(-1, 1, (200, SOURCES, SOURCES))
        matrices /= np.linalg.norm(matrices, axis=1, keepdims=True)
        x = x @ matrices[np.linalg.cond(matrices).argmin()]
        if layer < LAYERS - 1:
            x = np.tanh(x) + 0.1 * x
    return pd.DataFrame(x).add_prefix("x").assign(segment=[f"s{number}" for number in segment]), sources


def codes_of(data: Any, seed: int, **options: Any) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        return encode(train(data=data, seed=seed, out=folder, **options), data=data).encoded.mean


def identification(seed: int) -> dict[str, float]:
    table, sources = segmented_sources(seed)
    numbers = table.drop(columns="segment")
    codes = {
        "MCC of ivae": codes_of(table, seed, method="ivae", condition="segment", latents=SOURCES),
        "MCC of vae": codes_of(numbers, seed, method="vae", latents=SOURCES),
        "MCC of beta-vae, with the beta of ivae": codes_of(numbers, seed, beta=0.01, latents=SOURCES),
        "MCC of FastICA": FastICA(SOURCES, random_state=seed).fit_transform(numbers),
    }
    return {name: evaluate(one, factors=sources, metrics="mcc").scores["mcc"] for name, one in codes.items()}


def digit_classes(seed: int) -> dict[str, float]:
    digits = load_digits()
    classes = {
        "Digits right, joint-vae": codes_of(digits.data, seed, method="joint-vae")[:, -1],
        "Digits right, k-means": KMeans(10, n_init=10, random_state=seed).fit_predict(digits.data),
    }
    tables = {name: np.histogram2d(one, digits.target, np.arange(11))[0] for name, one in classes.items()}
    return {name: table[linear_sum_assignment(-table)].sum() / table.sum() for name, table in tables.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", default="13,14,15")
    seeds = map(int, parser.parse_args().seeds.split(","))
    tune_process()
    notes.setLevel(logging.ERROR)
    results = [identification(seed) | digit_classes(seed) for seed in seeds]
    heading("Measure", "Result")
    for name in results[0]:
        row(name, spread([one[name] for one in results], 2))


if __name__ == "__main__":
    main()
