"""Neighbour accuracy: whether the items that lie close together in the code have the same labels."""

import numpy as np

from disvae_cli.metrics.result import Result, Undefined, averaged
from disvae_cli.metrics.sample import Sample
from disvae_cli.records.codes import Encoded

NEIGHBOURS = 10
MOST_ITEMS, ITEMS_AT_ONCE = 2000, 50  # whose neighbours are sought, among all the rows
TIE_BREAK = 1e-9


def neighbours(sample: Sample, rng: np.random.Generator) -> Result:
    """For each label, the share of an item's ten nearest neighbours that are of its class."""
    rows = len(sample.codes)
    if rows <= NEIGHBOURS:
        raise Undefined(f"needs over {NEIGHBOURS} labelled rows")
    if not sample.active.any():
        raise Undefined("no latent is active")
    items = rng.permutation(rows)[:MOST_ITEMS]
    nearest = _nearest(Encoded(sample.codes, latents=sample.latents).only(sample.active), items, rng)
    shares = [np.mean(label.classes[nearest] == label.classes[items, None]) for label in sample.labels]
    return averaged("neighbours", np.array(shares))


def _nearest(encoded: Encoded, items: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Items x NEIGHBOURS rows, by the distance of `Encoded.squared_offsets`. Chance decides between equals."""
    is_straight = np.array([latent.period is None for latent in encoded.latents]) & ~encoded.class_latents
    straight = encoded.mean[:, is_straight] - encoded.mean[:, is_straight].mean(0)
    lengths = np.square(straight).sum(1)
    others = [Encoded(encoded.mean[:, [d]], latents=(encoded.latents[d],)) for d in np.flatnonzero(~is_straight)]
    nearest = []
    for start in range(0, len(items), ITEMS_AT_ONCE):
        some = items[start : start + ITEMS_AT_ONCE]
        # Some x rows. One product covers all the straight latents; an item's own length changes no order.
        distances = lengths + TIE_BREAK * rng.random(len(lengths)) - 2 * straight[some] @ straight.T
        for latent in others:
            distances += latent.squared_offsets(latent.mean[some, None])[..., 0]
        distances[np.arange(len(some)), some] = np.inf
        nearest.append(distances.argpartition(NEIGHBOURS - 1)[:, :NEIGHBOURS].copy())
    return np.concatenate(nearest)
