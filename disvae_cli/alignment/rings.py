"""Finds, without labels, the pairs of latents in which one factor lies as a closed ring or as an open horseshoe.

Either is straightened into its angle about a point, and keeps its radius as the second latent.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from disvae_cli.alignment.dependence import dependence
from disvae_cli.alignment.rotation import entropy, live_latents

FEWEST_CODES, SECTORS = 256, 72
# A filled disc has an eighth of its points within half the median radius. A hollow or notched one has fewer.
HOLLOW_SHARE, NOTCHED_SHARE = 0.04, 0.1
# Between a ring and a core inside it, radii are at most this common, relative to the ring's.
MOAT_DEPTH, RADIUS_BINS = 0.7, 12
# An arc of this many sectors (50 degrees) is filled if it holds this part of its even share.
ARC, LEAST_FILL = 10, 0.25
# A horseshoe must fill this share of the arcs, about one of these places, in deviations from the mean.
LEAST_TURN, PLACES = 0.7, np.mgrid[-1:1:9j, -1:1:9j].reshape(2, -1).T.astype(np.float32)
# Clusters that happen to lie round a point make a thick and lumpy shape. So a thin line need only be unbroken, while
# a thick one must be evenly filled: its emptiest stretch must hold this part of an average one's items.
THIN_SPREAD = 0.2  # the radius's deviation, over its mean
THIN_GAIN = 0.2  # the least that a thin loop counts for
THIN_EVENNESS, RING_EVENNESS, CURVE_EVENNESS = 0.15, 0.5, 0.6
CURVE_BINS, CURVE_TAIL = 10, 0.05
# A small gain can be chance, where the items are few or many centres are tried. It must then pass MARGIN / sqrt(items).
MARGIN, MANY_CODES = 1.5, 2000
LEAST_DEPENDENCE = 0.03  # in nats. Pairs with less are not searched.


class Ring(NamedTuple):
    latents: tuple[int, int]
    centre: np.ndarray
    emptiest: float  # the direction with the fewest items, where a cut parts the fewest neighbours
    radius: float
    spread: float  # of the radius, with the posteriors' noise
    gain: float  # the total correlation that polar coordinates remove
    is_closed: bool = True


def find_rings(means: np.ndarray, noise: np.ndarray) -> list[Ring]:
    """Rings among N x D means that share no latent, the clearest first. `noise` is each posterior variance's mean."""
    if len(means) < FEWEST_CODES:
        return []
    is_dependent = dependence(means) > LEAST_DEPENDENCE
    pairs = [pair for pair in combinations(live_latents(means).tolist(), 2) if is_dependent[pair]]
    found = [ring for pair in pairs for ring in _candidates(means, pair, float(noise[list(pair)].mean()))]
    rings: list[Ring] = []
    for ring in sorted(found, key=lambda ring: -ring.gain):
        least_gain = 0 if ring.is_closed and len(means) >= MANY_CODES else MARGIN / len(means) ** 0.5
        if ring.gain > least_gain and not any(set(ring.latents) & set(other.latents) for other in rings):
            rings.append(ring)
    return rings


def _candidates(means: np.ndarray, pair: tuple[int, int], noise: float) -> Iterator[Ring]:
    points = np.ascontiguousarray(means[:, pair].T, dtype=np.float32)

    def about(centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        across, up = points - centre[:, None]
        return np.arctan2(up, across), np.hypot(across, up)

    def ring(centre: np.ndarray, emptiest: float, is_closed: bool) -> Ring:
        # The last term is the Jacobian. The estimate is low (-0.07 for 2,048 Gaussian codes, where the truth is 0),
        # which is the margin against cutting by chance.
        angle, radius = about(centre)
        polar = entropy(np.stack([(angle - emptiest) % (2 * np.pi), radius])).sum() + np.log(radius + 1e-6).mean()
        gain, spread = float(entropy(points).sum() - polar), float(np.sqrt(radius.var() + noise))
        return Ring(pair, centre, emptiest, float(radius.mean()), spread, gain, is_closed)

    def closed(centre: np.ndarray) -> Ring:
        counts, edges = np.histogram(about(centre)[0], SECTORS, (-np.pi, np.pi))
        return ring(centre, float(edges[(np.roll(counts, 1) + counts).argmin()]), is_closed=True)

    angle, radius = about(centre := _circle_centre(points))
    if _is_thin(radius) and _arc_fills(angle).min() > THIN_EVENNESS:
        # Such a loop is a ring even where a crowded, straight side makes the old axes look the better ones.
        loop = closed(centre)
        yield loop._replace(gain=max(loop.gain, THIN_GAIN))
        return
    angle, radius = about(middle := points.mean(1))
    if _arc_fills(angle[_beyond_moat(radius)]).min() > RING_EVENNESS:
        yield closed(middle)
        return
    centres = middle + PLACES * points.std(1)
    for centre in centres[_is_hollow(np.hypot(points[0] - centres[:, :1], points[1] - centres[:, 1:]), NOTCHED_SHARE)]:
        angle, radius = about(centre)
        fills = _arc_fills(angle)
        if _is_thin(radius) and fills.min() > 0:  # a ring that is still forming, and has no clear opening
            continue
        filled = fills > LEAST_FILL
        if 1 > filled.mean() > LEAST_TURN and np.sum(filled != np.roll(filled, 1)) == 2:
            openings = (np.flatnonzero(~filled) + ARC / 2) * 2 * np.pi / SECTORS - np.pi
            opening = float(np.angle(np.exp(1j * openings).sum()))
            if _evenness((angle - opening) % (2 * np.pi)) > (LEAST_FILL if _is_thin(radius) else CURVE_EVENNESS):
                yield ring(centre, opening, is_closed=False)


def _circle_centre(points: np.ndarray) -> np.ndarray:
    """Of the least-squares circle through 2 x N points: |p|^2 = 2 c.p + constant."""
    design = np.column_stack([2 * points.T, np.ones(points.shape[1], points.dtype)])
    return np.linalg.lstsq(design, np.square(points).sum(0))[0][:2]


def _is_thin(radius: np.ndarray) -> bool:
    return bool(radius.std() < THIN_SPREAD * radius.mean())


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


def _arc_fills(angle: np.ndarray) -> np.ndarray:
    """For the arc that starts at each sector: its items, over those that an even spread would give it."""
    counts = np.histogram(angle, SECTORS, (-np.pi, np.pi))[0]
    in_arcs = np.convolve(np.r_[counts, counts[: ARC - 1]], np.ones(ARC), "valid")
    return in_arcs / (max(1, len(angle)) * ARC / SECTORS)


def _evenness(places: np.ndarray) -> float:
    """The items in the emptiest stretch of a curve, over those in an average one. Its two tails are left out."""
    low, high = np.quantile(places, [CURVE_TAIL, 1 - CURVE_TAIL])
    counts = np.histogram(places, CURVE_BINS, (low, high))[0]
    return float(counts.min() / counts.mean())
