"""How well a model fits items: the scores that need more than codes."""

from typing import NamedTuple, Protocol

import numpy as np

from disvae_cli.metrics.result import Result, Undefined
from disvae_cli.metrics.sample import standardised
from disvae_cli.records.codes import Encoded

LIKELIHOOD_ITEMS, FEWEST_SEEN = 256, 30


class Side(NamedTuple):
    codes: np.ndarray
    losses: np.ndarray
    factors: np.ndarray  # N x K numbers; NaN where a label is missing
    is_text: list[bool]


class Fit(Protocol):
    """A model and the items that it is scored on."""

    constant: float  # that the losses leave out

    @property
    def losses(self) -> np.ndarray:
        """Each item's reconstruction loss, from one sampled code."""

    @property
    def kls(self) -> np.ndarray:
        """Each item's KL from the model's own prior, or NaN."""

    @property
    def features(self) -> np.ndarray:
        """Of the first items, flattened."""

    def training_features(self) -> np.ndarray: ...

    def predicted(self, count: int) -> np.ndarray: ...

    def log_likelihoods(self, among: np.ndarray, samples: int) -> np.ndarray | None: ...

    def sides(self, region: str | None) -> tuple[Side, Side]:
        """Some items outside a region, and some inside it."""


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
    centred = np.nan_to_num(training - centre)
    _, _, axes = randomized_svd(centred, max(1, count), n_oversamples=54, n_iter=3, random_state=0)
    axes = axes[:count]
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


def kl(fit: Fit | None, encoded: Encoded) -> float:
    """A learnt prior is known only to the model. Codes by themselves are measured against the standard normal."""
    if fit is not None and np.isfinite(fit.kls).all():
        return float(fit.kls.mean())
    if (per_latent := encoded.kl()) is None:
        raise Undefined("needs the posterior's variance (logvar)")
    return float(per_latent.sum())


def elbo(fit: Fit | None, encoded: Encoded) -> float:
    return -reconstruction(fit) - _needed(fit).constant - kl(fit, encoded)


def log_likelihood(fit: Fit | None, encoded: Encoded, rng: np.random.Generator, likelihood_samples: int) -> float:
    """Items differ far more in their ELBO than in its gap to the likelihood, so only the gap comes from a few."""
    fit, few = _needed(fit), rng.permutation(len(encoded.mean))[:LIKELIHOOD_ITEMS]
    estimates = None if encoded.poses.any() else fit.log_likelihoods(few, likelihood_samples)
    if estimates is None:
        raise Undefined("needs Gaussian or class latents, and no pose")
    return elbo(fit, encoded) + float(np.mean(estimates + fit.losses[few] + fit.constant + fit.kls[few]))


def withheld(fit: Fit | None, region: str | None, rng: np.random.Generator) -> Result:
    """R squared is against each factor's variance outside the region, since inside it a factor may be constant."""
    from sklearn.neural_network import MLPRegressor

    from disvae_cli.metrics.linear import small_fits

    seen, unseen = _needed(fit).sides(region)
    if len(seen.codes) < FEWEST_SEEN or not len(unseen.codes):
        raise Undefined(f"needs labelled items inside the region, and {FEWEST_SEEN} outside it")
    values, count = np.concatenate([seen.factors, unseen.factors]), len(seen.codes)
    columns = [
        (one[:, None] == np.unique(one)) * 1.0 if is_text else one[:, None]
        for one, is_text in zip(values.T, seen.is_text, strict=True)
    ]
    targets = [
        (one - one[:count].mean(0)) / one[:count].var(0).sum() ** 0.5 for one in columns if np.ptp(one[:count], 0).any()
    ]
    if not targets:
        raise Undefined("no factor varies outside the region")
    y, fitted = np.concatenate(targets, 1), 2 * count // 3
    x = standardised(np.concatenate([seen.codes, unseen.codes]), seen.codes)
    settings = {"batch_size": min(128, fitted // 8), "learning_rate_init": 3e-3, "max_iter": 60}
    with small_fits():
        reader = MLPRegressor(hidden_layer_sizes=(64, 64), random_state=int(rng.integers(1 << 31)), **settings)
        errors = np.square(reader.fit(x[:fitted], y[:fitted].squeeze()).predict(x).reshape(y.shape) - y).sum(1)
    return Result(
        {
            "withheld_reconstruction": float(unseen.losses.mean()),
            "seen_reconstruction": float(seen.losses.mean()),
            "withheld_r2": float(1 - errors[count:].mean() / len(targets)),
            "seen_r2": float(1 - errors[fitted:count].mean() / len(targets)),
        }
    )
