"""Items of a run's data with their codes, for the figures that show the data itself."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from disvae_cli.config.errors import DisvaeError, examples
from disvae_cli.data.dataset import Dataset
from disvae_cli.data.labels import match_ids
from disvae_cli.data.rows import random_rows
from disvae_cli.records.codes import Encoded
from disvae_cli.records.factors import Factors
from disvae_cli.runs.job import Job

EXAMPLES, POOL = 2048, 20_000
EMPHASIS = 30  # how much more it counts to miss on the swept latent than on any other


@dataclass(frozen=True)
class Examples:
    dataset: Dataset
    rows: np.ndarray
    encoded: Encoded

    @property
    def factors(self) -> Factors | None:
        return self.dataset.factors.take(self.rows) if self.dataset.factors else None

    def along(self, codes: np.ndarray, latent: int) -> np.ndarray:
        """For S x D codes that differ in one latent, the places of the nearest items: if possible, none twice."""
        weights = self.encoded.active().astype(np.float32)
        weights[latent] = EMPHASIS
        weights /= self.encoded.variance() + 1e-3
        places: list[int] = []
        for code in codes:
            distances = self.encoded.squared_offsets(code) @ weights
            if len(distances) > 1:  # leave at least one item to choose
                distances[places[1 - len(distances) :]] = np.inf
            places.append(int(distances.argmin()))
        return np.array(places)


def take_examples(job: Job, count: int = EXAMPLES) -> Examples:
    rows = random_rows(len(job.dataset), count, seed=0)
    return Examples(job.dataset, rows, job.encode(rows))


def take_extremes(job: Job, count: int) -> Examples:
    """The `count` lowest and highest of all the items, in each latent."""
    rows, codes = np.zeros(0, int), np.zeros((0, len(job.run.latents)))
    for block in job.dataset.blocks():
        rows, codes = np.r_[rows, block], np.r_[codes, job.encode(block).mean]
        order = codes.argsort(0)
        kept = np.union1d(order[:count], order[-count:])
        rows, codes = rows[kept], codes[kept]
    return Examples(job.dataset, rows, job.encode(rows))


def find_rows(dataset: Dataset, names: Sequence[str]) -> np.ndarray:
    """An id wins over a row number."""
    rows = np.full(len(names), -1) if dataset.names is None else match_ids(names, dataset.names)
    for place, name in enumerate(names):
        if rows[place] < 0 and name.isdecimal() and len(name) < 19 and int(name) < len(dataset):
            rows[place] = int(name)
        if rows[place] < 0:
            ids = f"an id such as {examples(dataset.names, 2)} or " if dataset.names else ""
            raise DisvaeError(f"There is no item '{name}'. Give {ids}a row from 0 to {len(dataset) - 1}.")
    return rows
