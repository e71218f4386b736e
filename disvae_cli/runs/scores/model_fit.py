"""What the metrics of fit ask of a model and its data."""

import math
from functools import cached_property

import numpy as np

from disvae_cli.config.errors import Progress
from disvae_cli.config.studies import is_rule
from disvae_cli.data.rows import random_rows
from disvae_cli.data.studies import in_region
from disvae_cli.metrics.fit import Side
from disvae_cli.metrics.result import Undefined
from disvae_cli.metrics.rows import usable_labels
from disvae_cli.records.codes import Encoded
from disvae_cli.runs.scores.code_source import RunOnData

EXPLAINED_ITEMS, EXPLAINED_VALUES, SIDE_ITEMS = 2048, 1 << 23, 6000


class ModelFit:
    def __init__(
        self,
        model: RunOnData,
        rows: np.ndarray,
        encoded: Encoded,
        seed: int,
        excluded: tuple[str, ...],
        progress: Progress,
    ) -> None:
        self.inference, self.items, self.constant = (
            model.inference,
            model.dataset.items,
            model.inference.model.likelihood.constant,
        )
        self.rows, self.codes, self.seed, self.progress = rows, encoded.mean, seed, progress
        self.run, self.dataset, self.excluded = model.run, model.dataset, excluded
        self.room = max(64, EXPLAINED_VALUES // math.prod(model.run.preprocessing.shape))

    @cached_property
    def losses(self) -> np.ndarray:
        return self.inference.reconstruction(self.items, self.rows, self.seed).astype(np.float64)

    @cached_property
    def features(self) -> np.ndarray:
        return self.inference.features(self.items, self.rows[: min(EXPLAINED_ITEMS, self.room)])

    def training_features(self) -> np.ndarray:
        rows = self.run.trained_on(self.dataset)
        return self.inference.features(self.items, rows[random_rows(len(rows), self.room, self.seed)])

    def predicted(self, count: int) -> np.ndarray:
        return self.inference.predicted(self.codes[:count], self.items, self.rows[:count])

    def log_likelihoods(self, among: np.ndarray, samples: int) -> np.ndarray:
        return self.inference.log_likelihood(self.items, self.rows[among], samples, self.seed, self.progress)

    def sides(self, region: str | None) -> tuple[Side, Side]:
        rule = region or self.run.config.withhold
        if not is_rule(rule) or self.dataset.factors is None:
            raise Undefined("needs labels, and --region or a run with --withhold")
        inside, rng = in_region(self.dataset, str(rule), "--region"), np.random.default_rng(self.seed)
        factors, labelled = usable_labels(self.dataset.factors, self.excluded, note=lambda _: None)

        def side(chosen: np.ndarray) -> Side:
            rows = rng.permutation(np.flatnonzero(chosen & labelled))[:SIDE_ITEMS]
            own = factors.take(rows)
            numbers = [own.numbers(k) for k in range(len(own.names))]
            values = np.stack([own.values[:, k] if one is None else one for k, one in enumerate(numbers)], 1)
            codes, losses = (
                self.inference.encode(self.items, rows).mean,
                self.inference.reconstruction(self.items, rows, self.seed),
            )
            return Side(codes, losses, values, [one is None for one in numbers])

        return side(~inside), side(inside)
