"""Finds, without labels, the pairs of latents that hold a ring or a horseshoe, and so are an angle and a radius."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from disvae_cli.alignment.rotation import entropy, live_latents

FEWEST_CODES, SECTORS = 256, 72
# A filled disc has an eighth of its points within half the median radius. A hollow or notched one has fewer.
HOLLOW_SHARE, NOTCHED_SHARE = 0.04, 0.1
# Between a ring and a core inside it, radii are at most this common, relative to the ring's.
MOAT_DEPTH, RADIUS_BINS = 0.7, 12
# Every arc of this many sectors (50 degrees) must hold this part of its even share. A few clusters leave one empty.
ARC, LEAST_FILL = 10, 0.25
# A horseshoe must fill this share of the arcs, about one of these places, in deviations from the mean.
LEAST_TURN, PLACES = 0.7, np.mgrid[-1:1:9j, -1:1:9j].reshape(2, -1).T.astype(np.float32)


class Ring(NamedTuple):
    latents: tuple[int, int]
    centre: np.ndarray
    emptiest: float  # the direction with the fewest items, where a cut parts the fewest neighbours
    radius: float
    spread: float  # of the radius, with the posteriors' noise
    gain: float  # the total correlation that polar coordinates remove


def find_rings(means: np.ndarray, noise: np.ndarray) -> list[Ring]:
    """Rings among N x D means that share no latent, the clearest first. `noise` is each posterior variance's mean."""
    pairs = combinations(live_latents(means).tolist(), 2) if len(means) >= FEWEST_CODES else ()
    found = [ring for pair in pairs for ring in _candidates(means, pair, float(noise[list(pair)].mean()))]
    rings: list[Ring] = []
    for ring in sorted(found, key=lambda ring: -ring.gain):
        if ring.gain > 0 and not any(set(ring.latents) & set(other.latents) for other in rings):
            rings.append(ring)
    return rings


def _candidates(means: np.ndarray, pair: tuple[int, int], noise: float) -> Iterator[Ring]:
    points = np.ascontiguousarray(means[:, pair].T, dtype=np.float32)

    def about(centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        across, up = points - centre[:, None]
        return np.arctan2(up, across), np.hypot(across, up)

    def ring(centre: np.ndarray, emptiest: float) -> Ring:
        # The last term is the Jacobian. The estimate is low (-0.07 for 2,048 Gaussian codes, where the truth is 0),
        # which is the margin against cutting by chance.
        angle, radius = about(centre)
        polar = entropy(np.stack([(angle - emptiest) % (2 * np.pi), radius])).sum() + np.log(radius + 1e-6).mean()
        gain, spread = float(entropy(points).sum() - polar), float(np.sqrt(radius.var() + noise))
        return Ring(pair, centre, emptiest, float(radius.mean()), spread, gain)

    angle, radius = about(middle := points.mean(1))
    if _filled_arcs(angle[_beyond_moat(radius)]).all():
        counts, edges = np.histogram(angle, SECTORS, (-np.pi, np.pi))
        yield ring(middle, float(edges[(np.roll(counts, 1) + counts).argmin()]))
        return
    centres = middle + PLACES * points.std(1)
    for centre in centres[_is_hollow(np.hypot(points[0] - centres[:, :1], points[1] - centres[:, 1:]), NOTCHED_SHARE)]:
        filled = _filled_arcs(about(centre)[0])
        if 1 > filled.mean() > LEAST_TURN and np.sum(filled != np.roll(filled, 1)) == 2:
            openings = (np.flatnonzero(~filled) + ARC / 2) * 2 * np.pi / SECTORS - np.pi
            yield ring(centre, float(np.angle(np.exp(1j * openings).sum())))


def _is_hollow(radius: np.ndarray, share: float = HOLLOW_SHARE) -> Any:
    return np.mean(radius < 0.5 * np.median(radius, -1, keepdims=True), -1) < share


def _beyond_moat(radius: np.ndarray) -> np.ndarray:
    """The points round a hole, or round a core that stands apart from them. None, if the middle is just filled in."""
    if _is_hollow(radius):
        return radius >= 0
    counts, edges = np.histogram(radius, RADIUS_BINS, (0, np.quantile(radius, 0.99)))
    banks = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
    moats = np.flatnonzero((counts < MOAT_DEPTH * banks) & (banks - counts > 3 * np.sqrt(banks + counts)))
    return radius > (edges[moats[counts[moats].argmin()] + 1] if len(moats) else np.inf)


def _filled_arcs(angle: np.ndarray) -> np.ndarray:
    """For the arc that starts at each sector."""
    counts = np.histogram(angle, SECTORS, (-np.pi, np.pi))[0]
    return (
        np.convolve(np.r_[counts, counts[: ARC - 1]], np.ones(ARC), "valid") > LEAST_FILL * len(angle) * ARC / SECTORS
    )
