"""What the metrics of fit ask of a model and its data."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from disvae_cli.config.errors import Progress
from disvae_cli.config.studies import is_rule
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
        self.model, self.run, self.dataset = model, model.run, model.dataset
        self.inference, self.items = model.inference, model.dataset.items
        self.rows, self.codes = rows, encoded.mean
        self.seed, self.excluded, self.progress = seed, excluded, progress
        self.constant = model.inference.model.likelihood.constant
        self.width = math.prod(model.run.preprocessing.shape)
        self.room = max(64, EXPLAINED_VALUES // self.width)  # items in memory at once

    @cached_property
    def _losses(self) -> tuple[np.ndarray, np.ndarray]:
        return self.inference.losses(self.items, self.rows, self.seed)

    @property
    def losses(self) -> np.ndarray:
        return self._losses[0]

    @property
    def kls(self) -> np.ndarray:
        return self._losses[1]

    @cached_property
    def features(self) -> np.ndarray:
        return self.inference.features(self.items, self.rows[: min(EXPLAINED_ITEMS, self.room)])

    @cached_property
    def training_features(self) -> np.ndarray:
        """From the scored data if that holds enough of the training items, and else from the run's own."""
        model, seen = self.model, self.model.seen
        rows = seen.trained_rows(self.dataset, self.room) if seen else np.arange(0)
        if len(rows) < min(self.room, self.run.facts.items) / 2 and self.dataset.fingerprint != self.run.fingerprint:
            own = self.run.own_dataset()
            if seen is None or own is None:
                raise Undefined("needs the training data, to fit PCA to")
            model, rows = replace(model, dataset=own), seen.trained_rows(own, self.room)
        if not len(rows):  # every training item has a copy among the held-out ones
            rows = self.run.sample_rows[: self.room]
        return self.inference.features(model.dataset.items, model.without_strays(rows))

    def predicted(self, codes: np.ndarray, among: np.ndarray) -> np.ndarray:
        return self.inference.predicted(codes, self.items, self.rows[among])

    def log_likelihoods(self, among: np.ndarray, samples: int) -> np.ndarray | None:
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
            codes = self.inference.encode(self.items, rows).mean
            losses, _ = self.inference.losses(self.items, rows, self.seed)
            return Side(codes, losses, values, [one is None for one in numbers])

        return side(~inside), side(inside)
