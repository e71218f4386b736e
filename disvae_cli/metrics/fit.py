"""How well a model fits items: the scores that need more than codes."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

import numpy as np

from disvae_cli.metrics.result import Result, Undefined, ratio
from disvae_cli.metrics.sample import as_columns, standardised
from disvae_cli.records.codes import Encoded
from disvae_cli.records.label_statistics import ICA, PCA

LIKELIHOOD_ITEMS, FEWEST_SEEN = 256, 30
ICA_ROWS = 5000
# The shares of the variance decode about this many values, within these limits on the number of codes.
SHARE_VALUES, FEWEST_DECODED, MOST_DECODED = 1 << 22, 1200, 30_000


class Side(NamedTuple):
    codes: np.ndarray
    losses: np.ndarray
    factors: np.ndarray  # N x K numbers; NaN where a label is missing
    is_text: list[bool]


class Fit(Protocol):
    """A model and the items that it is scored on."""

    constant: float  # that the losses leave out
    codes: np.ndarray  # N x D
    width: int  # the number of values in an item

    @property
    def losses(self) -> np.ndarray:
        """Each item's reconstruction loss, from one sampled code."""

    @property
    def kls(self) -> np.ndarray:
        """Each item's KL from the model's own prior, or NaN."""

    @property
    def features(self) -> np.ndarray:
        """Of the first items, flattened."""

    @property
    def training_features(self) -> np.ndarray: ...

    def predicted(self, codes: np.ndarray, among: np.ndarray) -> np.ndarray:
        """The features that these codes decode to, with the covariates of the items `among`."""

    def log_likelihoods(self, among: np.ndarray, samples: int) -> np.ndarray | None: ...

    def sides(self, region: str | None) -> tuple[Side, Side]:
        """Some items outside a region, and some inside it."""


def _needed(fit: Fit | None) -> Fit:
    if fit is None:
        raise Undefined("needs the model: evaluate a run")
    return fit


def explained(fit: Fit | None) -> float:
    fit = _needed(fit)
    first = np.arange(len(fit.features))
    return _share(fit.features, fit.predicted(fit.codes[first], first))


def explained_pca(fit: Fit | None, active: np.ndarray) -> float:
    """Fitted to the training items, with as many components as there are active latents."""
    fit = _needed(fit)
    centre, axes = _principal_axes(fit.training_features, int(active.sum()))
    return _share(fit.features, centre + np.nan_to_num(fit.features - centre) @ axes.T @ axes)


def _principal_axes(training: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    from sklearn.utils.extmath import randomized_svd

    centre, count = _column_means(training), min(count, *training.shape)
    centred = np.nan_to_num(training - centre)
    _, _, axes = randomized_svd(centred, max(1, count), n_oversamples=54, n_iter=3, random_state=0)
    return centre, axes[:count]


def linear_baselines(training: np.ndarray, count: int, pieces: Iterable[np.ndarray]) -> dict[str, np.ndarray]:
    """The codes that PCA and FastICA, fitted to the training features, give to the features in `pieces`."""
    from sklearn.decomposition import FastICA

    from disvae_cli.metrics.linear import small_fits

    centre, axes = _principal_axes(training, count)

    def project(features: np.ndarray) -> np.ndarray:
        offsets = features - centre
        offsets[np.isnan(offsets)] = 0
        return (offsets @ axes.T).astype(np.float64)

    fitted = project(training[:ICA_ROWS])
    varies = fitted.std(0) > 1e-5 * fitted.std(0).max()  # the data may have fewer dimensions than the code
    if not varies.any():
        raise Undefined("the items do not vary")
    components = np.concatenate([project(piece)[:, varies] for piece in pieces])
    with small_fits():
        sources = FastICA(random_state=0).fit(fitted[:, varies]).transform(components)
    return {PCA: components, ICA: sources}


def variance_shares(fit: Fit, active: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """D: each latent's share of the variance that the code explains. For PCA they are the eigenvalues' shares.

    A latent's part is the squared change of a decoded item when that latent alone takes another item's value: Sobol's
    total effect. It needs no linear decoder and no order of the values. What latents do together counts for each.
    """
    latents = np.flatnonzero(active)
    budget = np.clip(SHARE_VALUES // fit.width, FEWEST_DECODED, MOST_DECODED)
    own = np.resize(rng.permutation(len(fit.codes)), max(64, budget // (len(latents) + 1)))
    other = rng.permutation(own)
    decoded, effects = fit.predicted(fit.codes[own], own), np.zeros(len(active))
    for latent in latents:
        swapped = fit.codes[own]
        swapped[:, latent] = fit.codes[other, latent]
        effects[latent] = np.nansum(np.square(fit.predicted(swapped, own) - decoded), dtype=np.float64)
    return ratio(effects, effects.sum(keepdims=True))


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


def withheld(fit: Fit | None, encoded: Encoded, region: str | None, rng: np.random.Generator) -> Result:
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
    x, _ = as_columns(np.concatenate([seen.codes, unseen.codes]), encoded.class_latents)
    x = standardised(x, x[:count])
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
