"""Which items, and whose labels, a run has seen. It is known by item, so it holds in any file and any order."""

from dataclasses import dataclass

import numpy as np

from disvae_cli.data.dataset import Dataset
from disvae_cli.data.rows import hold_out
from disvae_cli.records.checkpoint import Arrays
from disvae_cli.runs.run import Run

MOST_SEARCHED = 200_000  # rows of other data, for items that are new


@dataclass(frozen=True)
class Seen:
    fingerprint: str  # of the run's own data
    items: np.ndarray  # the sorted keys of those that it, or the run that it started from, was trained on
    labels: np.ndarray  # likewise of those whose labels guided either
    held_out: np.ndarray  # rows of its own data

    def arrays(self) -> Arrays:
        return {"items": self.items, "labels": self.labels, "held_out": self.held_out}

    def new_rows(self, dataset: Dataset, most: int) -> np.ndarray:
        """Up to `most` rows whose items training never saw, in a random order."""
        if dataset.fingerprint == self.fingerprint:
            return np.random.default_rng(0).permutation(self.held_out)[:most]
        return self._search(dataset, most, is_seen=False)

    def trained_rows(self, dataset: Dataset, most: int) -> np.ndarray:
        return self._search(dataset, most, is_seen=True)

    def label_seen(self, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
        return np.isin(dataset.keys(rows), self.labels) if len(self.labels) else np.zeros(len(rows), bool)

    def _search(self, dataset: Dataset, most: int, is_seen: bool) -> np.ndarray:
        order, found = np.random.default_rng(0).permutation(len(dataset))[:MOST_SEARCHED], np.arange(0)
        for start in range(0, len(order), most):
            rows = order[start : start + most]
            found = np.r_[found, rows[_among(dataset.keys(rows), self.items) == is_seen]]
            if len(found) >= most:
                break
        return found[:most]


def seen_in_training(dataset: Dataset, trained: np.ndarray, held: np.ndarray, labelled: np.ndarray) -> Seen:
    """Given the rows of each sort. A held-out item stays one even if the data has a copy of it."""
    keys = dataset.keys(trained)
    items = np.sort(keys[~_among(keys, np.sort(dataset.keys(held)))])
    return Seen(dataset.fingerprint, items, np.unique(dataset.keys(labelled)), held)


def continued(seen: Seen, earlier: Run, dataset: Dataset) -> Seen:
    """For a run that starts from the weights of an earlier one. If it is unknown what that saw, it saw everything."""
    every_row = np.arange(len(dataset))
    guided = every_row if earlier.has_seen_labels else every_row[:0]
    before = seen_by(earlier, dataset) or seen_in_training(dataset, every_row, every_row[:0], guided)
    still_new = ~_among(dataset.keys(seen.held_out), before.items)
    items, labels = np.union1d(seen.items, before.items), np.union1d(seen.labels, before.labels)
    return Seen(seen.fingerprint, items, labels, seen.held_out[still_new])


def seen_by(run: Run, dataset: Dataset) -> Seen | None:
    """A checkpoint of version 1 or 2 does not say, so its data is needed. None if that is not at hand."""
    if "seen" in run.arrays:
        return Seen(run.fingerprint, **run.arrays["seen"])
    own = dataset if dataset.fingerprint == run.fingerprint else run.own_dataset()
    if own is None or own.fingerprint != run.fingerprint:
        return None
    trained, held = hold_out(len(own), run.config.holdout)
    return seen_in_training(own, trained, held, run.arrays.get("guide", {}).get("seen", np.arange(0)))


def _among(keys: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    if not len(ordered):
        return np.zeros(len(keys), bool)
    return ordered[np.searchsorted(ordered, keys).clip(max=len(ordered) - 1)] == keys
