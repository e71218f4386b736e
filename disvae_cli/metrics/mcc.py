"""The mean correlation coefficient (Khemakhem et al., 2020)."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from disvae_cli.metrics.result import Result, averaged
from disvae_cli.metrics.sample import Sample


def mcc(sample: Sample) -> Result:
    """Each factor gets a latent of its own, by the Hungarian method. A factor that is left without one scores 0."""
    strength = np.abs(sample.correlation)
    factors, latents = linear_sum_assignment(strength, maximize=True)
    matched = np.zeros(len(sample.labels))
    matched[factors] = strength[factors, latents]
    return averaged("mcc", matched, mcc_correlation=sample.correlation)
