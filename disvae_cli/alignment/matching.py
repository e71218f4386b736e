"""How well the latents of one model return in others, whatever their order, sign, warping or cut."""

from itertools import combinations

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import connected_components
from scipy.stats import rankdata

from disvae_cli.records.codes import Encoded
from disvae_cli.records.stability import RECURS

LEAST_MIXING = 0.03  # the squared correlation of a latent with another's match, for the two to be of one group


def agreement(first: Encoded, second: Encoded) -> np.ndarray:
    """D1 x D2, from 0 to 1: the share of either latent's variance that the other explains, whichever is less."""
    return np.minimum(_explained(first, second), _explained(second, first).T).clip(0, 1)


def latent_stability(own: Encoded, others: list[Encoded]) -> np.ndarray:
    """Each latent's median agreement with its match in the other models. Without a match, the agreement is 0."""
    return np.median([_matched(own, other)[1] for other in others], 0)


def typicality(models: list[Encoded]) -> np.ndarray:
    """Each model's mean agreement with the others. A latent that only one of two models has counts as 0."""
    pairs = np.zeros((len(models), len(models)))
    for a, b in combinations(range(len(models)), 2):
        latents = max(1, models[a].mean.shape[1], models[b].mean.shape[1])
        pairs[a, b] = pairs[b, a] = _matched(models[a], models[b])[1].sum() / latents
    return pairs.sum(1) / (len(models) - 1)


def recurring_groups(own: Encoded, others: list[Encoded], stability: np.ndarray) -> list[np.ndarray]:
    """Sets of latents that the other models hold too, but mixed with each other."""
    jointly = np.median([_explained_jointly(own, other) for other in others], 0)
    mixed = np.flatnonzero((stability < RECURS) & (jointly >= RECURS))
    mixing = np.mean([_mixing(own, other) for other in others], 0)[np.ix_(mixed, mixed)]
    count, labels = connected_components(mixing >= LEAST_MIXING, directed=False)
    groups = [mixed[labels == label] for label in range(count)]
    return [group for group in groups if len(group) > 1]


def _matched(own: Encoded, other: Encoded) -> tuple[np.ndarray, np.ndarray]:
    """By the Hungarian method: each latent's match, or -1, and its agreement with it."""
    agreements = agreement(own, other)
    latents, partners = linear_sum_assignment(agreements, maximize=True)
    matches, figures = np.full(len(agreements), -1), np.zeros(len(agreements))
    matches[latents], figures[latents] = partners, agreements[latents, partners]
    return matches, figures


def _explained(source: Encoded, target: Encoded) -> np.ndarray:
    """D1 x D2 correlation ratios, estimated from neighbours as by Chatterjee (2021). The items are in a random order.

    Sort the items by a source latent. Half the mean squared step of a target from one item to the next is the variance
    that no function of the source explains. For unrelated latents that is all of it, however few the items are.
    """
    ratios = np.zeros((source.mean.shape[1], target.mean.shape[1]))
    orders = np.argsort(source.mean.T, kind="stable")  # D1 x N
    for column in range(target.mean.shape[1]):
        steps = [np.diff(form[orders], axis=1) for form in _forms(target, column)]  # each D1 x (N - 1) x K
        ratios[:, column] = 1 - np.min([np.square(step).sum(2).mean(1) / 2 for step in steps], 0)
    return ratios


def _forms(codes: Encoded, column: int) -> list[np.ndarray]:
    """Ways to write a latent as N x K numbers, each with a total variance of 1."""
    latent, values = codes.latents[column], codes.mean[:, column].astype(np.float64)
    if latent.kind == "class":
        return [_standardised(values[:, None] == np.unique(values))]
    # Ranks undo any warping. Values do better for clusters, inside which the order is noise.
    forms = [values.clip(*np.percentile(values, [1, 99]))[:, None], rankdata(values)[:, None]]
    if latent.period:
        angles = 2 * np.pi * values / latent.period
        forms.insert(0, np.column_stack([np.cos(angles), np.sin(angles)]))
    # A constant would seem to be perfectly explained.
    return [_standardised(form) for form in forms if np.ptp(form, axis=0).any()]


def _standardised(form: np.ndarray) -> np.ndarray:
    return (form - form.mean(0)) / np.sqrt(form.var(0, ddof=1).sum())


def _explained_jointly(own: Encoded, other: Encoded) -> np.ndarray:
    """For each latent, the adjusted R squared of a linear regression on all the latents of the other model."""
    items = len(own.mean)
    forms = [form for column in range(other.mean.shape[1]) for form in _forms(other, column)]
    inputs = np.column_stack([np.ones(items), other.mean, *forms])

    def adjusted(target: np.ndarray) -> float:
        weights, _, rank, _ = np.linalg.lstsq(inputs, target)
        return 1 - np.square(target - inputs @ weights).sum() / (items - rank) if items > rank else 0.0

    return np.array([max(map(adjusted, _forms(own, column))) for column in range(own.mean.shape[1])])


def _mixing(own: Encoded, other: Encoded) -> np.ndarray:
    """D x D: the squared correlation of each latent with the match of each latent."""
    matches, count = _matched(own, other)[0], own.mean.shape[1]
    squares = np.zeros((count, count))
    correlations = np.atleast_2d(np.corrcoef(own.mean.T, other.mean.T))[:count, count:]
    squares[:, matches >= 0] = correlations[:, matches[matches >= 0]] ** 2
    return squares
