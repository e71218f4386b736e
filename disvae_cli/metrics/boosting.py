"""The classifier behind DCI: scikit-learn's default GradientBoostingClassifier, with splits found on histograms.

The trees of all classes grow together, so one sparse product gives every histogram of a level. Other fast boosters
weigh their splits by the loss's curvature, which gives different importances.
"""

import numpy as np
from scipy.sparse import csc_array

ROUNDS, DEPTH, RATE = 100, 3, 0.1
QUANTILES = 128
LEAVES = 2**DEPTH


def boost(codes: np.ndarray, classes: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Fit the first len(classes) rows of `codes`. Return each latent's importance, and a class for each other row."""
    labels, target, counts = np.unique(classes, return_inverse=True, return_counts=True)
    rows, trees = len(target), len(labels)
    grower = _Grower(_bin(codes, target), rows)
    truth = (target == np.arange(trees)[:, None]).astype(np.float32)  # C x rows
    logits = np.repeat(np.log(counts / rows).astype(np.float32)[:, None], len(codes), 1)  # C x N
    first_leaf = LEAVES * np.arange(trees)[:, None]
    for _ in range(ROUNDS):
        # The floor keeps products clear of subnormal numbers, which are slow.
        chances = np.exp(np.maximum(logits[:, :rows] - logits[:, :rows].max(0), -40))
        chances /= chances.sum(0)
        residuals = truth - chances
        leaves = grower.grow(residuals, rng) + first_leaf
        fitted = leaves[:, :rows].ravel()
        slope = np.bincount(fitted, residuals.ravel(), LEAVES * trees)
        curvature = np.bincount(fitted, (chances * (1 - chances)).ravel(), LEAVES * trees)
        newton = np.divide(slope, curvature, out=np.zeros_like(slope), where=curvature > 0)
        logits += (RATE * (trees - 1) / trees * newton).astype(np.float32).take(leaves, mode="clip")
    return grower.gains / (grower.gains.sum() or 1), labels[logits[:, rows:].argmax(0)]


def _bin(codes: np.ndarray, target: np.ndarray) -> np.ndarray:
    """D x N bins, cut at quantiles and at both ends of the stretch where each class is commonest."""
    rows = len(target)
    order = codes[:rows].argsort(0)
    ranks = np.empty_like(order)
    np.put_along_axis(ranks, order, np.arange(rows)[:, None], 0)
    cuts = [np.repeat((np.arange(1, QUANTILES) * rows // QUANTILES)[:, None], codes.shape[1], 1)]
    for label in range(target.max() + 1):
        members = np.sort(ranks[target == label], 0)
        lead = np.arange(len(members))[:, None] / len(members) - members / rows
        cuts += [
            np.take_along_axis(members, lead.argmin(0)[None], 0),
            np.take_along_axis(members, lead.argmax(0)[None], 0) + 1,
        ]
    above = np.concatenate(cuts).clip(1, rows - 1)
    ordered = np.take_along_axis(codes[:rows], order, 0)
    edges = (np.take_along_axis(ordered, above - 1, 0) + np.take_along_axis(ordered, above, 0)) / 2
    bins = np.stack([np.searchsorted(np.unique(cut), column) for cut, column in zip(edges.T, codes.T, strict=True)])
    return bins.astype(np.min_scalar_type(bins.max()))


class _Grower:
    """Grows one regression tree for each row of residuals, and adds up each latent's fall in squared error."""

    def __init__(self, bins: np.ndarray, rows: int) -> None:
        self.bins, self.rows = bins, rows
        self.latents, self.width = len(bins), int(bins.max()) + 1
        cells = (bins[:, :rows].T.astype(np.int32) * self.latents + np.arange(self.latents, dtype=np.int32)).ravel()
        starts = np.arange(0, cells.size + 1, self.latents, dtype=np.int32)
        self.one_hot = csc_array((np.ones(cells.size, np.float32), cells, starts), (self.width * self.latents, rows))
        self.root_counts = self._sums_up_to(np.ones((1, rows), np.float32))
        self.gains = np.zeros(self.latents)

    def _sums_up_to(self, weights: np.ndarray) -> np.ndarray:
        """M x rows weights to M x D x bins sums, over the rows in that bin or a lower one."""
        histograms = (self.one_hot @ weights.T).reshape(self.width, self.latents, -1)
        return np.cumsum(histograms.T, -1, out=np.empty(histograms.T.shape, np.float32))

    def grow(self, residuals: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The leaf that each row, fitted or not, reaches in each tree: C x N."""
        trees = len(residuals)
        sums = self._sums_up_to(residuals)[None]  # nodes x C x D x bins
        counts = np.broadcast_to(self.root_counts, sums.shape)
        node = np.zeros((trees, self.bins.shape[1]), np.uint8)
        for level in range(DEPTH):
            latent, last_bin = self._best_splits(sums, counts, rng)
            goes_right = node == np.arange(2**level, dtype=np.uint8)[:, None, None]
            goes_right &= self.bins[latent] > last_bin[..., None].astype(self.bins.dtype)
            node += goes_right.any(0).view(np.uint8) * np.uint8(2**level)
            if level < DEPTH - 1:
                weights = np.empty((2, *goes_right.shape[:2], self.rows), np.float32)
                weights[1] = goes_right[..., : self.rows]
                np.multiply(weights[1], residuals, out=weights[0])
                right_sums, right_counts = self._sums_up_to(weights.reshape(-1, self.rows)).reshape(2, *sums.shape)
                sums = np.concatenate([sums - right_sums, right_sums])
                counts = np.concatenate([counts - right_counts, right_counts])
        return node

    def _best_splits(self, sums: np.ndarray, counts: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        total = counts[..., :1, -1:]
        pairs = counts * (total - counts)
        pairs[pairs == 0] = np.inf  # an empty side is no split
        gains = np.square(sums - counts * (sums[..., -1:] / np.maximum(total, 1))) / pairs
        best = gains.max(-1) * total[..., 0]  # nodes x C x D
        # As in the reference, chance decides between equal latents, so that copies share their importance.
        latent = (best * rng.uniform(1, 1 + 1e-5, best.shape)).argmax(-1)
        chosen = (*np.indices(latent.shape, sparse=True), latent)
        self.gains += np.bincount(latent.ravel(), best[chosen].ravel(), self.latents)
        return latent, gains[chosen].argmax(-1)
