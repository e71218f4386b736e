"""A stage, and the run in progress that it works on."""

import math
from dataclasses import dataclass, field

import numpy as np
import torch

from disvae_cli.config.training import Config
from disvae_cli.core.batch import Batch
from disvae_cli.core.model import Model
from disvae_cli.core.objective import Objective
from disvae_cli.core.steering.readout import attach_readouts
from disvae_cli.data.dataset import Dataset
from disvae_cli.records.checkpoint import Arrays
from disvae_cli.records.codes import Encoded
from disvae_cli.training.feed import Feed
from disvae_cli.training.inference import encode_rows, evaluating
from disvae_cli.training.runtime import Runtime

# How many items stand for the data when aligning and reporting: fewer of them if they are large.
SAMPLE_ITEMS, SAMPLE_VALUES, FEWEST_SAMPLE_ITEMS = 2048, 1 << 25, 256


@dataclass
class Training:
    config: Config
    dataset: Dataset
    objective: Objective
    feed: Feed
    runtime: Runtime
    rows: np.ndarray  # that the model may learn from
    labels_were_seen: bool  # by the run whose weights it starts from
    validation: np.ndarray = field(default_factory=lambda: np.arange(0))  # those of `rows` that no update may use
    rare_rows: np.ndarray = field(default_factory=lambda: np.arange(0))  # that form small groups far from the rest
    readouts: Arrays = field(default_factory=dict)  # the numbers of those that compute a table's guided latents
    useful_latents: int = 0  # as pruning last counted them
    ends_early: bool = False  # a stage knows that the updates would be wasted, so the run ends after the first
    is_linear: bool = False  # a stage has put PCA in the networks' place

    @property
    def model(self) -> Model:
        return self.objective.model

    @property
    def update_rows(self) -> np.ndarray:
        return np.setdiff1d(self.rows, self.validation) if len(self.validation) else self.rows

    def set_readouts(self, arrays: Arrays) -> None:
        self.readouts = arrays
        attach_readouts(self.model, arrays)

    def sample(self, rows: np.ndarray, salt: int = 0) -> np.ndarray:
        """Some of these rows, which are the same for every seed."""
        most = max(FEWEST_SAMPLE_ITEMS, min(SAMPLE_ITEMS, SAMPLE_VALUES // math.prod(self.model.shape)))
        return np.random.default_rng(salt).choice(rows, min(len(rows), most), replace=False)

    def batch(self, rows: np.ndarray) -> Batch:
        return self.feed.batch({"rows": rows})

    @torch.no_grad()
    def features(self, rows: np.ndarray) -> np.ndarray:
        return self.model.adapter.features(self.model, self.batch(rows)).flatten(1).cpu().numpy()

    def encode(self, rows: np.ndarray) -> Encoded:
        with evaluating(self.model):
            return encode_rows(self.model, self.batch, rows)

    def sample_codes(self) -> Encoded:
        return self.encode(self.sample(self.rows))


class Stage:
    """A stage keeps no state outside the objective's tensors, so that a resumed run goes on as an unbroken one."""

    def __init__(self, training: Training) -> None:
        self.training, self.config, self.model = training, training.config, training.model

    def start(self) -> None:
        """Before the first update, and before any saved weights are loaded."""

    def due(self, step: int) -> bool:
        """Whether to `apply` it once this many updates are done."""
        return False

    def apply(self, step: int) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        """After the last update."""
