"""Items of a run's data with their codes, for the figures that show the data itself."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from disvae_cli.config.errors import DisvaeError, Progress, notes
from disvae_cli.data.dataset import Dataset
from disvae_cli.data.rows import random_rows
from disvae_cli.records.codes import Encoded
from disvae_cli.records.factors import Factors
from disvae_cli.runs.run import Run

if TYPE_CHECKING:
    from disvae_cli.runs.inference import Inference

EXAMPLES = 2048


@dataclass(frozen=True)
class Examples:
    dataset: Dataset
    rows: np.ndarray
    encoded: Encoded

    @property
    def factors(self) -> Factors | None:
        return self.dataset.factors.take(self.rows) if self.dataset.factors else None


def take_examples(dataset: Dataset, inference: "Inference") -> Examples:
    rows = random_rows(len(dataset), EXAMPLES, seed=0)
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
