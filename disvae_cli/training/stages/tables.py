"""The table recipes' stages: start from a linear model, drop latents, and end no worse than PCA."""

from typing import cast

import numpy as np
import torch
from torch import Tensor

from disvae_cli.config.errors import examples, notes
from disvae_cli.core.adapters import TableAdapter
from disvae_cli.core.model import Model
from disvae_cli.core.spaces.learnt_prior import LearntPrior
from disvae_cli.data.rows import random_rows
from disvae_cli.data.strays import FAR, far_rows
from disvae_cli.training.inference import evaluating
from disvae_cli.training.linear_model import (
    beats,
    curvature,
    factor_analysis,
    latent_gains,
    make_linear,
    pca,
    shared_components,
)
from disvae_cli.training.stages.alignment import align_model, alignment_steps
from disvae_cli.training.stages.stage import Stage, Training

VALIDATION_SHARE, MOST_VALIDATION_ROWS = 0.1, 300
LINEAR_VALUES, FEWEST_LINEAR_ROWS = 1 << 22, 1500  # to which a linear model is fitted
FEWEST_TO_PRUNE, LEAST_GAIN = 30, 0.1  # validation rows, and nats a row
LEAST_CURVATURE = 0.0025  # the share of the variance that squares and products must explain, to call for a network
LEAST_VARIANCE = 0.05  # of a principal component that is kept by default, where each column's is 1


class LeaveOutStrays(Stage):
    """A few junk rows would take latents of their own, and tilt the others. They are still encoded and decoded."""

    def start(self) -> None:
        training = self.training
        strays, training.rare_rows = far_rows(training.features, training.rows, self.model.likelihood.shape[0])
        if len(strays):
            training.rows = np.setdiff1d(training.rows, strays)
            notes.warning(
                f"{len(strays):,} row(s) lie far from all the others, and are not trained on: "
                f"{examples(training.dataset.captions(strays), 5)}. `disvae outliers` ranks every row."
            )


class LinearStart(Stage):
    """The networks start as factor analysis. Some rows are kept from the updates, for the later stages to judge by."""

    def start(self) -> None:
        training = self.training
        count = min(MOST_VALIDATION_ROWS, int(VALIDATION_SHARE * len(training.rows)))
        training.validation = training.rows[random_rows(len(training.rows), count, seed=1)]
        features = linear_features(training, training.update_rows, fit_covariates=True)
        make_linear(self.model, factor_analysis(features, self.model.latent.size), features, bend=0.1)


class Prune(Stage):
    """Drops each latent that does not earn its KL on the validation rows."""

    def __init__(self, training: Training) -> None:
        super().__init__(training)
        annealed = self.config.warm_up * self.config.steps
        self.steps = {step for step in alignment_steps(self.config) if step >= annealed}

    def due(self, step: int) -> bool:
        return step in self.steps

    def apply(self, step: int) -> None:
        training = self.training
        codes = training.sample_codes()
        is_useful = codes.active()
        if len(training.validation) >= FEWEST_TO_PRUNE:
            with evaluating(self.model):
                gains = latent_gains(
                    self.model, training.batch(training.validation), self.config.likelihood == "counts"
                )
            is_useful &= (gains.cpu().numpy() > LEAST_GAIN) | self._holds_rare_group()
        training.useful_latents = int(is_useful.sum())
        if isinstance(self.model.latent, LearntPrior):
            self.model.latent.used *= training.runtime.tensor(is_useful | ~codes.turnable())

    def finish(self) -> None:
        self.apply(self.config.steps)

    def _holds_rare_group(self) -> np.ndarray:
        """For each latent. The validation rows may have none of the group, and so cannot judge it."""
        if not len(self.training.rare_rows):
            return np.zeros(self.model.latent.size, bool)
        return np.abs(self.training.encode(self.training.rare_rows).mean).max(0) > FAR


class FallBackToPCA(Stage):
    """Keeps the non-linear model only if it beats PCA with as many components. A small table seldom supports more."""

    def start(self) -> None:
        """A table that hardly bends would end as PCA anyway, so it is not trained, unless the user set its steps."""
        training = self.training
        if self._applies() and "steps" in self.config.automatic:
            fitted, unseen = (linear_features(training, rows) for rows in (training.update_rows, training.validation))
            training.ends_early = curvature(fitted, unseen, self.model.latent.size) < LEAST_CURVATURE

    def finish(self) -> None:
        training = self.training
        if not self._applies():
            return
        features, count = linear_features(training, training.update_rows), training.useful_latents
        if training.ends_early:  # no update has taught the spare latents to stay silent
            become_pca(training, shared_components(features, count))
            return
        with evaluating(self.model):
            if not beats(self.model, pca(features, count), training.batch(training.validation)):
                become_pca(training, count)

    def _applies(self) -> bool:
        config = self.config
        is_plain = config.likelihood != "counts" and not config.init and not config.supervision
        return is_plain and len(self.training.validation) > 0


class OnlyPCA(Stage):
    """With as many components as `--latents` asks for, or else as stand out from the noise."""

    def finish(self) -> None:
        training, count = self.training, self.model.latent.size
        features = linear_features(training, training.rows, fit_covariates=True)
        if "latents" in self.config.automatic:
            variances = pca(features, count).decoding.square().sum(0)
            count = min(len(factor_analysis(features, count).noise), int((variances > LEAST_VARIANCE).sum()))
        become_pca(training, count)


def become_pca(training: Training, components: int) -> None:
    features = linear_features(training, training.rows)
    make_linear(training.model, pca(features, components), features, bend=0)
    align_model(training, training.sample_codes(), sweeps=10, may_cut=False)
    training.runtime.copy_from_first(training.model)
    training.is_linear = True


def linear_rows(model: Model) -> int:
    return max(FEWEST_LINEAR_ROWS, LINEAR_VALUES // model.shape[0])


@torch.no_grad()
def linear_features(training: Training, rows: np.ndarray, fit_covariates: bool = False) -> Tensor:
    """The features of as many of these rows as a linear model needs, without the covariates' effect."""
    model = training.model
    batch = training.batch(rows[random_rows(len(rows), linear_rows(model), seed=0)])
    adjustment = cast(TableAdapter, model.adapter).adjustment
    if fit_covariates and adjustment is not None:
        adjustment.fit(model.likelihood.features(batch.x, torch.float32), batch.covariates)
    return model.adapter.features(model, batch)
