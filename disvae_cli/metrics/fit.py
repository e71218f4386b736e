"""How well a model fits items: the scores that need more than codes."""

from typing import Protocol

import numpy as np

from disvae_cli.metrics.result import Undefined
from disvae_cli.metrics.unlabelled import kl
from disvae_cli.records.codes import Encoded

LIKELIHOOD_ITEMS, EXPLAINED_ITEMS = 256, 2048


class Fit(Protocol):
    """A model and the items that it is scored on."""

    constant: float  # that the losses leave out

    @property
    def losses(self) -> np.ndarray:
        """Each item's reconstruction loss, from one sampled code."""

    def explained(self, count: int) -> float: ...

    def log_likelihoods(self, among: np.ndarray, samples: int) -> np.ndarray: ...


def _needed(fit: Fit | None) -> Fit:
    if fit is None:
        raise Undefined("needs the model: evaluate a run")
    return fit


def explained(fit: Fit | None) -> float:
    return _needed(fit).explained(EXPLAINED_ITEMS)


def reconstruction(fit: Fit | None) -> float:
    return float(_needed(fit).losses.mean())


def elbo(fit: Fit | None, encoded: Encoded) -> float:
    return -reconstruction(fit) - _needed(fit).constant - kl(encoded)


def log_likelihood(fit: Fit | None, encoded: Encoded, rng: np.random.Generator, likelihood_samples: int) -> float:
    """Items differ far more in their ELBO than in its gap to the likelihood, so only the gap comes from a few."""
    fit, few = _needed(fit), rng.permutation(len(encoded.mean))[:LIKELIHOOD_ITEMS]
    if encoded.kind != "gaussian":
        raise Undefined("needs Gaussian latents")
    gaps = fit.log_likelihoods(few, likelihood_samples) + fit.losses[few] + fit.constant
    return elbo(fit, encoded) + float(gaps.mean()) + kl(encoded.take(few))
