"""What the table recipe does between updates: start from a linear model, drop latents, and end no worse than PCA."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from disvae_cli.config.errors import notes
from disvae_cli.config.training import Config
from disvae_cli.core.batch import Batch
from disvae_cli.core.model import Model
from disvae_cli.core.shaped import Shaped
from disvae_cli.data.rows import random_rows
from disvae_cli.records.codes import Encoded
from disvae_cli.training.aligning import align_model
from disvae_cli.training.feed import Feed
from disvae_cli.training.inference import evaluating
from disvae_cli.training.linear_model import beats, guided_linear_model, latent_gains, linear_model, make_linear

UNSEEN_EVERY, MOST_UNSEEN = 10, 300  # of the rows, which are kept from the updates to judge the model by
LINEAR_VALUES, FEWEST_LINEAR_ROWS = 1 << 22, 1500
FEWEST_TO_PRUNE, LEAST_GAIN = 30, 0.1


def unseen_rows(rows: np.ndarray) -> np.ndarray:
    return rows[random_rows(len(rows), min(MOST_UNSEEN, len(rows) // UNSEEN_EVERY), seed=1)]


class TableSteps:
    def __init__(
        self, config: Config, model: Model, feed: Feed, rows: np.ndarray, encode_sample: Callable[[], Encoded]
    ) -> None:
        self.config, self.model, self.feed, self.encode_sample = config, model, feed, encode_sample
        self.rows, self.unseen = rows, unseen_rows(rows)
        self.seen = np.setdiff1d(rows, self.unseen)

    def start(self, targets: Tensor | None = None) -> None:
        """With every item's labels, the first latents are a linear guess at those, and the others explain the rest."""
        batch = self._batch(
            self.seen if targets is None else self.seen[random_rows(len(self.seen), 2 * FEWEST_LINEAR_ROWS, seed=0)]
        )
        if self.model.adjustment is not None:
            self.model.adjustment.fit(self.model.likelihood.features(batch.x, torch.float32), batch.covariates)
        features, size = self._features(batch), self.model.latent.size
        linear = (
            linear_model(features, size, like_pca=False)
            if targets is None
            else guided_linear_model(features, targets[batch.rows], size)
        )
        make_linear(self.model, linear, features, bend=0.1 if targets is None else 1)

    def prune(self) -> np.ndarray:
        """Returns which latents stay active."""
        codes = self.encode_sample()
        active = codes.active()
        if len(self.unseen) >= FEWEST_TO_PRUNE:
            with evaluating(self.model):
                gains = latent_gains(self.model, self._batch(self.unseen), self.config.likelihood == "counts")
            active &= gains.cpu().numpy() > LEAST_GAIN
        if isinstance(self.model.latent, Shaped):
            self.model.latent.used *= self.feed.runtime.tensor(active | ~codes.turnable())
        return active

    def finish(self) -> None:
        """Keep the bent model only if it beats PCA with as many components. A small table seldom supports more."""
        count, config = int(self.prune().sum()), self.config
        if config.likelihood == "counts" or config.init or config.told or not len(self.unseen):
            return
        with evaluating(self.model):
            if beats(
                self.model,
                linear_model(self._features(self._batch(self.seen)), count, like_pca=True),
                self._batch(self.unseen),
            ):
                return
        features = self._features(self._batch(self.rows))
        make_linear(self.model, linear_model(features, count, like_pca=True), features, bend=0)
        align_model(self.model, self.encode_sample(), self.feed.runtime, may_cut=False, sweeps=10)
        if count:
            notes.info("A bent model did no better on rows that it had not seen, so this one is linear: PCA, aligned.")

    def _batch(self, rows: np.ndarray) -> Batch:
        most = max(FEWEST_LINEAR_ROWS, LINEAR_VALUES // self.model.shape[0])
        return self.feed.batch({"rows": rows[random_rows(len(rows), most, seed=0)]})

    @torch.no_grad()
    def _features(self, batch: Batch) -> Tensor:
        return self.model.adjusted(self.model.likelihood.features(batch.x, torch.float32), batch)
