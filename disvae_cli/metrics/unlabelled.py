"""Measures that need no labels."""

import numpy as np

from disvae_cli.config.scores import KL_SPLIT_DRAWS
from disvae_cli.metrics.result import Result, Undefined, need_two
from disvae_cli.metrics.sample import on_a_line
from disvae_cli.records.codes import ACTIVE_VARIANCE, Encoded


def active_latents(active: np.ndarray) -> int:
    return int(active.sum())


def active_units(encoded: Encoded) -> int:
    return int((encoded.variance() > ACTIVE_VARIANCE).sum())


def gaussian_tc(encoded: Encoded) -> float:
    if encoded.class_latents.any():
        raise Undefined("a class latent has no order, so no Gaussian fits it")
    codes = on_a_line(encoded)
    codes = codes[:, np.ptp(codes, axis=0) > 0]
    need_two(codes.shape[1], "latents that vary")
    variances = np.linalg.eigvalsh(np.corrcoef(codes.T))
    if variances[0] < 1e-12:
        raise Undefined("infinite, because one latent is a linear mix of the others")
    return max(0.0, float(-np.log(variances).sum() / 2))


def kl(encoded: Encoded) -> float:
    if (per_latent := encoded.kl()) is None:
        raise Undefined("needs the posterior's variance (logvar)")
    return float(per_latent.sum())


def kl_split(encoded: Encoded, rng: np.random.Generator) -> Result:
    """Chen et al.'s three parts of the KL, from posterior samples weighed under the mixture of all N posteriors."""
    if any(latent.family != "gaussian" for latent in encoded.latents):
        raise Undefined("needs Gaussian latents with the standard normal prior")
    if encoded.logvar is None:
        raise Undefined("needs the posterior's variance (logvar)")
    total = kl(encoded)
    mean, logvar = (
        np.ascontiguousarray(part.T[~encoded.poses], np.float32) for part in (encoded.mean, encoded.logvar)
    )  # D x N
    latents, rows = mean.shape
    owners = np.resize(rng.permutation(rows), KL_SPLIT_DRAWS)
    noise = rng.standard_normal((KL_SPLIT_DRAWS, latents), np.float32)
    draws = mean.T[owners] + np.exp(logvar.T[owners] / 2) * noise
    # Each log-density leaves out the same constant, which cancels below.
    scale, offset = np.exp(-logvar / 2) * np.float32(np.sqrt(0.5)), -logvar / 2
    own = joint = marginals = 0.0
    density = np.empty_like(mean)
    for owner, draw in zip(owners, draws, strict=True):
        np.subtract(mean, draw[:, None], out=density)
        density *= scale
        np.subtract(offset, np.square(density, out=density), out=density)
        together = density.sum(0)
        own += float(together[owner])
        joint += float(_log_mean_exp(together))
        marginals += float(_log_mean_exp(density).sum())
    information, correlation = (own - joint) / KL_SPLIT_DRAWS, (joint - marginals) / KL_SPLIT_DRAWS
    parts = {"kl_mutual_information": information, "kl_total_correlation": correlation}
    return Result(parts | {"kl_dimensionwise": total - information - correlation})


def _log_mean_exp(values: np.ndarray) -> np.ndarray:
    """Along the last axis, overwriting `values`. The floor keeps clear of subnormal numbers, which are slow."""
    top = values.max(-1, keepdims=True)
    values -= top
    return top[..., 0] + np.log(np.exp(np.maximum(values, -60, out=values), out=values).mean(-1))
