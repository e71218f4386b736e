"""The classifier behind DCI: scikit-learn's default GradientBoostingClassifier, with a faster search for splits.

The trees of all classes grow together, so one sparse product gives a level's histograms for a block of latents. They
find the best split roughly. Every threshold near it, and near the parent's split, is then tried exactly. Histograms
alone, or splits weighed by the loss's curvature as in other fast boosters, move DCI by more than 0.02.
So does searching only the latents that did well in earlier rounds.
"""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csc_array

ROUNDS, DEPTH, RATE = 100, 3, 0.1
QUANTILES = 128
LEAVES = 2**DEPTH
BLOCK = 12  # latents whose histograms are made together: few enough to stay in the processor's cache


class Booster:
    """Sorts and bins N x D codes once, for any number of classifiers. Each is fitted to the first `rows` of them.

    A split is a latent and a cut: the number of fitted rows, in that latent's order, that lie to its left.
    """

    def __init__(self, codes: np.ndarray, rows: int) -> None:
        self.rows, self.latents = rows, codes.shape[1]
        self.reach = -(-rows // QUANTILES)  # the rows in a bin
        columns = np.ascontiguousarray(codes.T)
        order = columns[:, :rows].argsort(1)
        ordered = np.take_along_axis(columns, order, 1)
        margin = ((0, 0), (self.reach, self.reach))
        self.order = np.pad(order, margin, constant_values=-1)
        self.can_cut_after = np.pad(np.diff(ordered, append=ordered[:, -1:]) > 0, margin)
        ends = np.ceil(np.arange(1, QUANTILES + 1) * rows / QUANTILES).astype(int) - 1
        self.cuts = np.stack([line.searchsorted(line[ends], "right") for line in ordered])  # D x bins
        thresholds = (ordered[:, :-1] + ordered[:, 1:]) / 2
        places = [line.searchsorted(column) for line, column in zip(thresholds, columns, strict=True)]
        self.places = np.stack(places).astype(np.min_scalar_type(rows))  # D x N: a row is right of cuts up to this
        bins = [cuts.searchsorted(at[:rows], "right") for cuts, at in zip(self.cuts, places, strict=True)]
        self.one_hots = [_one_hot(np.stack(bins[start : start + BLOCK], 1)) for start in range(0, len(bins), BLOCK)]
        self.root_counts = list(self._sums_up_to(np.ones((1, rows), np.float32)))

    def fit(self, classes: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """From the fitted rows' classes, each latent's importance and a class for each other row."""
        labels, target, counts = np.unique(classes, return_inverse=True, return_counts=True)
        rows, trees = self.rows, len(labels)
        truth = (target == np.arange(trees)[:, None]).astype(np.float32)  # C x rows
        logits = np.repeat(np.log(counts / rows).astype(np.float32)[:, None], self.places.shape[1], 1)  # C x N
        first_leaf = LEAVES * np.arange(trees)[:, None]
        importance = np.zeros(self.latents)
        for _ in range(ROUNDS):
            # The floor keeps products clear of subnormal numbers, which are slow.
            chances = np.exp(np.maximum(logits[:, :rows] - logits[:, :rows].max(0), -40))
            chances /= chances.sum(0)
            residuals = truth - chances
            leaves = self._grow(residuals, importance, rng) + first_leaf
            fitted = leaves[:, :rows].ravel()
            slope = np.bincount(fitted, residuals.ravel(), LEAVES * trees)
            curvature = np.bincount(fitted, (chances * (1 - chances)).ravel(), LEAVES * trees)
            newton = np.divide(slope, curvature, out=np.zeros_like(slope), where=curvature > 0)
            logits += (RATE * (trees - 1) / trees * newton).astype(np.float32).take(leaves, mode="clip")
        return importance / (importance.sum() or 1), labels[logits[:, rows:].argmax(0)]

    def _sums_up_to(self, weights: np.ndarray) -> Iterator[np.ndarray]:
        """M x rows weights to each block's M x latents x bins sums, over the rows in that bin or a lower one."""
        by_row = np.ascontiguousarray(weights.T)
        for one_hot in self.one_hots:
            histograms = (one_hot @ by_row).reshape(QUANTILES, -1, len(weights)).T
            yield np.cumsum(histograms, -1, out=np.empty(histograms.shape, np.float32))

    def _grow(self, residuals: np.ndarray, importance: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Grow a tree for each row of residuals, and add each latent's fall in squared error to `importance`.

        Returns the leaf that each row, fitted or not, reaches in each tree: C x N.
        """
        # For each block, what lies left of each bin's end: sum and count x nodes x C x latents x bins.
        blocks = [
            np.stack(np.broadcast_arrays(sums[None], counts))
            for sums, counts in zip(self._sums_up_to(residuals), self.root_counts, strict=True)
        ]
        node = np.zeros((len(residuals), self.places.shape[1]), np.uint8)
        parents = None
        for level in range(DEPTH):
            totals = blocks[0][..., 0, -1]
            latent, left = _roughly_best(blocks, totals, rng)
            latent, cut, gain = self._best_splits(latent, left, totals, parents, node, residuals)
            importance += np.bincount(latent.ravel(), gain.ravel(), self.latents)
            goes_right = node == np.arange(2**level, dtype=np.uint8)[:, None, None]
            goes_right &= self.places[latent] >= cut[..., None].astype(self.places.dtype)
            node += goes_right.any(0).view(np.uint8) * np.uint8(2**level)
            if level < DEPTH - 1:
                weights = np.empty((2, *latent.shape, self.rows), np.float32)
                weights[1] = goes_right[..., : self.rows]
                np.multiply(weights[1], residuals, out=weights[0])
                for at, sums in enumerate(self._sums_up_to(weights.reshape(-1, self.rows))):
                    right = sums.reshape(blocks[at].shape)
                    blocks[at] = np.concatenate([blocks[at] - right, right], 1)  # left children, then right ones
                parents = np.tile([latent, cut], (1, 2, 1))
        return node

    def _best_splits(
        self,
        latent: np.ndarray,
        left: np.ndarray,
        totals: np.ndarray,
        parents: np.ndarray | None,
        node: np.ndarray,
        residuals: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The latent, the cut and the gain for each node of each tree, from its roughly best latent's running sums."""
        edge = _gains(left, totals[..., None]).argmax(-1)
        nodes, trees = np.arange(latent.shape[0])[:, None], np.arange(latent.shape[1])[None]
        starts = [(latent, self.cuts[latent, edge], left[:, nodes, trees, edge])]
        if parents is not None:
            starts.append((parents[0], parents[1], totals * (nodes < len(nodes) // 2)))
        # nodes x C x 1 or 2 places to search round, with the node's sum and count to the left of each
        latents, centres, known = (np.stack(part, -1) for part in zip(*starts, strict=True))

        window = latents[..., None] * self.order.shape[1] + centres[..., None] + np.arange(2 * self.reach)
        rows, trees = self.order.take(window), trees[..., None, None]
        inside = (node.take(trees * node.shape[1] + rows, mode="clip") == nodes[..., None, None]) & (rows >= 0)
        running = np.stack([residuals.take(trees * self.rows + rows, mode="clip") * inside, inside]).cumsum(-1)
        running += (known - running[..., self.reach - 1])[..., None]
        exact = (_gains(running, totals[..., None, None]) * self.can_cut_after.take(window)).reshape(*latent.shape, -1)

        best = np.take_along_axis(window.reshape(exact.shape), exact.argmax(-1)[..., None], -1)[..., 0]
        latent, place = np.divmod(best, self.order.shape[1])
        gain = exact.max(-1)
        return latent, np.where(gain > 0, place - self.reach + 1, self.rows), gain


def _roughly_best(
    blocks: list[np.ndarray], totals: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """For each node of each tree, the latent with the best split at a bin's end, and its part of the blocks."""
    rough = np.concatenate([_gains(block, totals[..., None, None]).max(-1) for block in blocks], -1)
    # As in the reference, chance decides between equal latents, so that copies share their importance.
    latent = (rough * rng.uniform(1, 1 + 1e-5, rough.shape)).argmax(-1)
    left = np.empty((*totals.shape, QUANTILES), np.float32)
    for at in np.unique(latent // BLOCK):
        nodes, trees = np.nonzero(latent // BLOCK == at)
        left[:, nodes, trees] = blocks[at][:, nodes, trees, latent[nodes, trees] % BLOCK]
    return latent, left


def _one_hot(bins: np.ndarray) -> csc_array:
    """Rows x latents bin numbers, as a matrix with a column for each row and a 1 for each of its bins."""
    rows, latents = bins.shape
    cells = (bins * latents + np.arange(latents)).astype(np.int32).ravel()
    starts = np.arange(0, cells.size + 1, latents, dtype=np.int32)
    return csc_array((np.ones(cells.size, np.float32), cells, starts), (QUANTILES * latents, rows))


def _gains(left: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """The fall in squared error, from the sum and count on a split's left and those of the whole node."""
    (sums, counts), (total_sum, total_count) = left, totals
    pairs = counts * (total_count - counts)
    pairs[pairs == 0] = np.inf  # an empty side is no split
    return np.square(sums - counts * (total_sum / np.maximum(total_count, 1))) / pairs * total_count
