"""Finds, without labels, the pairs of latents in which one factor lies as a ring, a horseshoe or some clusters.

Each becomes an angle about a point. A ring or a horseshoe keeps its radius as the second latent; clusters need none.
"""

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
FINE_PLACES = np.mgrid[-1:1:41j, -1:1:41j].reshape(2, -1).T.astype(np.float32)
FEWEST_CLUSTERS, MOST_CLUSTERS, DEPENDENCE_BINS, LEAST_DEPENDENCE, NEIGHBOURHOOD, TIGHT = 3, 12, 10, 0.15, 0.15, 0.02


class Ring(NamedTuple):
    latents: tuple[int, int]
    centre: np.ndarray
    emptiest: float  # the direction with the fewest items, where a cut parts the fewest neighbours
    radius: float
    spread: float  # of the radius, with the posteriors' noise
    gain: float  # the total correlation that polar coordinates remove
    clusters: int = 0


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
    if clusters := _clusters(points, noise):
        # From the best place, even the closest two clusters lie far apart in angle, and none is near.
        offsets = clusters.centres[None] - (places := middle + 1.5 * FINE_PLACES * points.std(1))[:, None]
        angles, radii = np.sort(np.arctan2(offsets[..., 1], offsets[..., 0])), np.linalg.norm(offsets, axis=2)
        gaps = np.diff(angles, append=angles[:, :1] + 2 * np.pi)
        best = int((gaps.min(1) * np.minimum(radii.min(1), radii.mean(1) / 2)).argmax())
        widest = gaps[best].argmax()
        found = ring(places[best], float(angles[best, widest] + gaps[best, widest] / 2))
        yield found._replace(gain=clusters.dependence, clusters=len(clusters.centres))


class Clusters(NamedTuple):
    centres: np.ndarray  # K x 2
    dependence: float  # the information that the two latents share, in nats


def _clusters(points: np.ndarray, noise: float) -> Clusters | None:
    """Those of one factor: well apart, and not a grid, as two factors would be."""
    noisy = points + np.sqrt(noise) * np.random.default_rng(0).standard_normal(points.shape)
    ranks = noisy.argsort().argsort()
    joint = np.histogram2d(ranks[0], ranks[1], DEPENDENCE_BINS)[0] / points.shape[1]
    dependence = float((joint * np.log(np.maximum(joint * joint.size, 1e-9))).sum()) - joint.size / (
        2 * points.shape[1]
    )
    if dependence < LEAST_DEPENDENCE:
        return None
    from sklearn.cluster import DBSCAN

    labels = DBSCAN(eps=NEIGHBOURHOOD * float(points.std(1).mean()), min_samples=points.shape[1] // 100).fit_predict(
        points.T
    )
    groups = [points[:, labels == label] for label in range(labels.max() + 1)]
    if not FEWEST_CLUSTERS <= len(groups) <= MOST_CLUSTERS or np.mean(labels < 0) > 0.05:
        return None
    # Whatever else varies inside the clusters would be lost with the radius.
    if max(group.var(1).sum() for group in groups) > 2 * noise + TIGHT * points.var(1).sum():
        return None
    return Clusters(np.array([group.mean(1) for group in groups]), dependence)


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
