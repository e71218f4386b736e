"""Finds, without labels, a set of latents in which the items fall into well-parted groups."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from disvae_cli.alignment.dependence import dependence

FEWEST_CODES, MOST_CODES = 200, 1000
LEAST_DEPENDENCE = 0.08  # in nats, for two latents to share a factor
MOST_PAIRS, MOST_SETS = 10, 24  # of latents that are searched
FEWEST_CLUSTERS, MOST_CLUSTERS = 3, 12  # two lie on a line, which one latent already is
SMALLEST_SHARE, FEWEST_MEMBERS = 0.02, 10  # of a cluster
LEAST_CLUSTERED = 0.85  # the share of the items that must lie in a cluster, and be nearest to its centre
LEAST_EXPLAINED = 0.65  # the share of the latents' variance that must lie between the clusters


class Clusters(NamedTuple):
    latents: list[int]
    centres: np.ndarray  # K x those latents, the largest cluster first
    explained: float  # the variance between the clusters, summed over the latents


def find_clusters(draws: np.ndarray) -> list[Clusters]:
    """Those among N x D draws from the posteriors, the clearest first. Two of them may share latents."""
    if len(draws) < FEWEST_CODES:
        return []
    draws = draws[:MOST_CODES]
    found = [_clusters(draws, latents) for latents in _dependent_sets(dependence(draws))]
    return sorted(filter(None, found), key=lambda clusters: -clusters.explained)


def nearest_centre(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return np.square(points[:, None] - centres).sum(2).argmin(1)


def _dependent_sets(information: np.ndarray) -> list[list[int]]:
    """Sets in which every latent depends on another. Two factors would make a grid, whose latents are independent."""
    links = information > LEAST_DEPENDENCE
    linked = np.flatnonzero(links.any(0)).tolist()
    sets = [[first, second] for first, second in combinations(linked, 2) if links[first, second]]
    sets = sorted(sets, key=lambda pair: -information[*pair])[:MOST_PAIRS]
    # Each pair grows by the latent that depends on it most, for as long as there is one.
    for latents in sets:
        pull = (information * links)[latents].sum(0)
        pull[latents] = 0
        grown = sorted([*latents, int(pull.argmax())])
        if pull.any() and grown not in sets and len(sets) < MOST_SETS:
            sets.append(grown)
    return sets


def _clusters(draws: np.ndarray, latents: list[int]) -> Clusters | None:
    from sklearn.cluster import HDBSCAN

    points = draws[:, latents]
    smallest = max(FEWEST_MEMBERS, int(SMALLEST_SHARE * len(points)))
    labels = HDBSCAN(min_cluster_size=smallest, min_samples=FEWEST_MEMBERS, copy=True).fit_predict(points)
    if not FEWEST_CLUSTERS <= labels.max() + 1 <= MOST_CLUSTERS:
        return None
    centres = np.array([points[labels == label].mean(0) for label in range(labels.max() + 1)])
    nearest = nearest_centre(points, centres)
    explained = points.var(0).sum() - np.square(points - centres[nearest]).sum(1).mean()
    if np.mean(nearest == labels) < LEAST_CLUSTERED or explained < LEAST_EXPLAINED * points.var(0).sum():
        return None
    sizes = np.bincount(nearest, minlength=len(centres))
    return Clusters(latents, centres[np.argsort(-sizes, kind="stable")], float(explained))
