"""How well a model fits items: the scores that need more than codes."""

from typing import Protocol

import numpy as np

from disvae_cli.metrics.result import Undefined
from disvae_cli.metrics.unlabelled import kl
from disvae_cli.records.codes import Encoded

LIKELIHOOD_ITEMS = 256


class Fit(Protocol):
    """A model and the items that it is scored on."""

    constant: float  # that the losses leave out

    @property
    def losses(self) -> np.ndarray:
        """Each item's reconstruction loss, from one sampled code."""

    @property
    def features(self) -> np.ndarray:
        """Of the first items, flattened."""

    def training_features(self) -> np.ndarray: ...

    def predicted(self, count: int) -> np.ndarray: ...

    def log_likelihoods(self, among: np.ndarray, samples: int) -> np.ndarray: ...


def _needed(fit: Fit | None) -> Fit:
    if fit is None:
        raise Undefined("needs the model: evaluate a run")
    return fit


def explained(fit: Fit | None) -> float:
    features = _needed(fit).features
    return _share(features, _needed(fit).predicted(len(features)))


def explained_pca(fit: Fit | None, active: np.ndarray) -> float:
    """Fitted to the training items, with as many components as there are active latents."""
    from sklearn.utils.extmath import randomized_svd

    features, training = _needed(fit).features, _needed(fit).training_features()
    centre, count = _column_means(training), min(int(active.sum()), *training.shape)
    axes = randomized_svd(np.nan_to_num(training - centre), max(1, count), n_oversamples=54, n_iter=3, random_state=0)[
        2
    ][:count]
    return _share(features, centre + np.nan_to_num(features - centre) @ axes.T @ axes)


def _column_means(features: np.ndarray) -> np.ndarray:
    return np.nansum(features, 0) / np.maximum(1, (~np.isnan(features)).sum(0, dtype=np.float32))


def _share(features: np.ndarray, predicted: np.ndarray) -> float:
    error, total = (
        float(np.nansum(np.square(features - guess), dtype=np.float64))
        for guess in (predicted, _column_means(features))
    )
    if total < 1e-6:
        raise Undefined("the items do not vary")
    return 1 - error / total


def reconstruction(fit: Fit | None) -> float:
    return float(_needed(fit).losses.mean())


def elbo(fit: Fit | None, encoded: Encoded) -> float:
    return -reconstruction(fit) - _needed(fit).constant - kl(encoded)


def log_likelihood(fit: Fit | None, encoded: Encoded, rng: np.random.Generator, likelihood_samples: int) -> float:
    """Items differ far more in their ELBO than in its gap to the likelihood, so only the gap comes from a few."""
    fit, few = _needed(fit), rng.permutation(len(encoded.mean))[:LIKELIHOOD_ITEMS]
    if encoded.kind != "gaussian" or encoded.poses.any():
        raise Undefined("needs Gaussian latents, and no pose")
    gaps = fit.log_likelihoods(few, likelihood_samples) + fit.losses[few] + fit.constant
    return elbo(fit, encoded) + float(gaps.mean()) + kl(encoded.take(few))
