"""Finds, without labels, the pairs of latents that are more nearly independent as an angle and a radius."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from disvae_cli.metrics.alignment import entropy, live_latents

FEWEST_CODES, SECTORS = 256, 72


class Ring(NamedTuple):
    latents: tuple[int, int]
    centre: np.ndarray
    emptiest: float  # the direction with the fewest items, where a cut parts the fewest neighbours
    radius: float
    spread: float  # of the radius, with the posteriors' noise


def find_rings(means: np.ndarray, noise: np.ndarray) -> list[Ring]:
    """Rings among N x D means that share no latent, the clearest first. `noise` is each posterior variance's mean."""
    if len(means) < FEWEST_CODES:
        return []
    centre, found = means.mean(0), []
    axes = np.ascontiguousarray((means - centre).T, dtype=np.float32)
    straight = entropy(axes)
    for i, j in combinations(live_latents(means).tolist(), 2):
        angle, radius = np.arctan2(axes[j], axes[i]), np.hypot(axes[i], axes[j])
        # The total correlation that polar coordinates remove; the last term is their Jacobian. The estimate is low
        # (-0.07 for 2,048 Gaussian codes, where the truth is 0), which is the margin against cutting by chance.
        gain = straight[i] + straight[j] - entropy(np.stack([angle, radius])).sum() - np.log(radius + 1e-6).mean()
        if gain > 0:
            counts, edges = np.histogram(angle, SECTORS, (-np.pi, np.pi))
            emptiest = float(edges[(np.roll(counts, 1) + counts).argmin()])
            spread = float(np.sqrt(radius.var() + noise[[i, j]].mean()))
            found.append((gain, Ring((i, j), centre[[i, j]], emptiest, float(radius.mean()), spread)))
    rings: list[Ring] = []
    for _, ring in sorted(found, key=lambda pair: -pair[0]):
        if not any(set(ring.latents) & set(other.latents) for other in rings):
            rings.append(ring)
    return rings
