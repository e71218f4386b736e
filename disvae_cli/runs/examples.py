"""Items of a run's data with their codes, for the figures that show the data itself."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from disvae_cli.config.errors import DisvaeError, Progress, examples, notes
from disvae_cli.data.dataset import Dataset
from disvae_cli.data.ids import match_ids
from disvae_cli.data.rows import random_rows
from disvae_cli.records.codes import Encoded
from disvae_cli.records.factors import Factors
from disvae_cli.runs.run import Run

if TYPE_CHECKING:
    from disvae_cli.runs.inference import Inference

EXAMPLES, POOL = 2048, 20_000
BLOCK_VALUES, MOST_BLOCK_ROWS = 1 << 22, 1 << 15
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
        """For S x D codes that differ in one latent, the places of the items nearest to them, none twice if
        possible.
        """
        weights = self.encoded.active().astype(np.float32)
        weights[latent] = EMPHASIS
        weights /= self.encoded.variance() + 1e-3
        places: list[int] = []
        for code in codes:
            distances = self.encoded.squared_offsets(code) @ weights
            distances[places[-len(distances) + 1 :] if len(distances) > 1 else []] = np.inf
            places.append(int(distances.argmin()))
        return np.array(places)


def take_examples(dataset: Dataset, inference: "Inference", count: int = EXAMPLES) -> Examples:
    rows = random_rows(len(dataset), count, seed=0)
    return Examples(dataset, rows, inference.encode(dataset.items, rows))


def row_blocks(dataset: Dataset, progress: Progress = None) -> Iterator[np.ndarray]:
    """All its rows, as many at a time as fit in little memory."""
    size = min(MOST_BLOCK_ROWS, max(1, BLOCK_VALUES // math.prod(dataset.preprocessing.shape)))
    for start in range(0, len(dataset), size):
        yield np.arange(start, end := min(start + size, len(dataset)))
        if progress:
            progress(end, len(dataset))


def take_extremes(dataset: Dataset, inference: "Inference", count: int) -> Examples:
    """The `count` lowest and highest of all the items, in each latent."""
    rows, codes = np.zeros(0, int), np.zeros((0, len(inference.run.latents)))
    for block in row_blocks(dataset):
        rows, codes = np.r_[rows, block], np.r_[codes, inference.encode(dataset.items, block).mean]
        order = codes.argsort(0)
        kept = np.union1d(order[:count], order[-count:])
        rows, codes = rows[kept], codes[kept]
    return Examples(dataset, rows, inference.encode(dataset.items, rows))


def data_if_at_hand(run: Run, progress: Progress, data_options: dict[str, Any]) -> Dataset | None:
    """Data that the user named must be there. The run's own may have been left behind on another machine."""
    try:
        return run.dataset(progress, **data_options)
    except DisvaeError as error:
        if any(value is not None for value in data_options.values()):
            raise
        notes.warning(f"Going on without the run's data, which --data can supply. {error}")
        return None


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
