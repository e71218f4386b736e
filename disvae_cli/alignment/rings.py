"""Finds, without labels, the pairs of latents that hold a ring, and so are better seen as an angle and a radius."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from disvae_cli.alignment.rotation import entropy, live_latents

FEWEST_CODES, SECTORS = 256, 72
# A filled disc has an eighth of its points within half the median radius. A hollow one has fewer than this.
HOLLOW_SHARE = 0.04
# Between a ring and a core inside it, radii are at most this common, relative to the ring's.
MOAT_DEPTH, RADIUS_BINS = 0.7, 12
# Every arc of this many sectors (50 degrees) must hold this part of its even share. A few clusters leave one empty.
ARC, LEAST_FILL = 10, 0.25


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
        if gain > 0 and _goes_round(angle[_beyond_moat(radius)]):
            counts, edges = np.histogram(angle, SECTORS, (-np.pi, np.pi))
            emptiest = float(edges[(np.roll(counts, 1) + counts).argmin()])
            spread = float(np.sqrt(radius.var() + noise[[i, j]].mean()))
            found.append((gain, Ring((i, j), centre[[i, j]], emptiest, float(radius.mean()), spread)))
    rings: list[Ring] = []
    for _, ring in sorted(found, key=lambda pair: -pair[0]):
        if not any(set(ring.latents) & set(other.latents) for other in rings):
            rings.append(ring)
    return rings


def _beyond_moat(radius: np.ndarray) -> np.ndarray:
    """The points round a hole, or round a core that stands apart from them. None, if the middle is just filled in."""
    if np.mean(radius < 0.5 * np.median(radius)) < HOLLOW_SHARE:
        return radius >= 0
    counts, edges = np.histogram(radius, RADIUS_BINS, (0, np.quantile(radius, 0.99)))
    banks = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
    moats = np.flatnonzero((counts < MOAT_DEPTH * banks) & (banks - counts > 3 * np.sqrt(banks + counts)))
    return radius > (edges[moats[counts[moats].argmin()] + 1] if len(moats) else np.inf)


def _goes_round(angle: np.ndarray) -> bool:
    counts = np.histogram(angle, SECTORS, (-np.pi, np.pi))[0]
    arcs = np.convolve(np.tile(counts, 2), np.ones(ARC), "valid")
    return bool(arcs.min() > LEAST_FILL * len(angle) * ARC / SECTORS)
