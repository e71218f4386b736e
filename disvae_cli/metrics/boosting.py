"""The classifier behind DCI: scikit-learn's default GradientBoostingClassifier, with a faster search for splits.

The trees of all classes grow together, so one sparse product gives every histogram of a level. The histograms find
the best split roughly. Every threshold near it, and near the parent's split, is then tried exactly. Histograms alone,
or splits weighed by the loss's curvature as in other fast boosters, move DCI by more than 0.02.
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
    grower = _Grower(codes, rows)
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


class _Grower:
    """Grows one regression tree for each row of residuals, and adds up each latent's fall in squared error.

    A split is a latent and a cut: the number of fitted rows, in that latent's order, that lie to its left.
    """

    def __init__(self, codes: np.ndarray, rows: int) -> None:
        self.rows, self.latents = rows, codes.shape[1]
        self.reach = -(-rows // QUANTILES)
        order = codes[:rows].T.argsort(1)
        ordered = np.take_along_axis(codes[:rows].T, order, 1)
        margin = ((0, 0), (self.reach, self.reach))
        self.order = np.pad(order, margin, constant_values=-1)
        self.can_cut_after = np.pad(np.diff(ordered, append=ordered[:, -1:]) > 0, margin)
        ends = np.ceil(np.arange(1, QUANTILES + 1) * rows / QUANTILES).astype(int) - 1
        self.cuts = np.stack([line.searchsorted(line[ends], "right") for line in ordered])  # D x bins
        thresholds = (ordered[:, :-1] + ordered[:, 1:]) / 2
        places = [line.searchsorted(latent) for line, latent in zip(thresholds, codes.T, strict=True)]
        self.places = np.stack(places).astype(np.min_scalar_type(rows))  # D x N: a row is right of cuts up to this
        bins = np.stack([cuts.searchsorted(at[:rows], "right") for cuts, at in zip(self.cuts, places, strict=True)], 1)
        cells = (bins * self.latents + np.arange(self.latents)).astype(np.int32).ravel()
        starts = np.arange(0, cells.size + 1, self.latents, dtype=np.int32)
        self.one_hot = csc_array((np.ones(cells.size, np.float32), cells, starts), (QUANTILES * self.latents, rows))
        self.root_counts = self._sums_up_to(np.ones((1, rows), np.float32))
        self.gains = np.zeros(self.latents)

    def _sums_up_to(self, weights: np.ndarray) -> np.ndarray:
        """M x rows weights to M x D x bins sums, over the rows in that bin or a lower one."""
        histograms = (self.one_hot @ weights.T).reshape(QUANTILES, self.latents, -1)
        return np.cumsum(histograms.T, -1, out=np.empty(histograms.T.shape, np.float32))

    def grow(self, residuals: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The leaf that each row, fitted or not, reaches in each tree: C x N."""
        sums = self._sums_up_to(residuals)[None]
        left = np.stack([sums, np.broadcast_to(self.root_counts, sums.shape)])  # sum and count x nodes x C x D x bins
        node = np.zeros((len(residuals), self.places.shape[1]), np.uint8)
        parents = None
        for level in range(DEPTH):
            latent, cut = self._best_splits(left, parents, node, residuals, rng)
            goes_right = node == np.arange(2**level, dtype=np.uint8)[:, None, None]
            goes_right &= self.places[latent] >= cut[..., None].astype(self.places.dtype)
            node += goes_right.any(0).view(np.uint8) * np.uint8(2**level)
            if level < DEPTH - 1:
                weights = np.empty((2, *latent.shape, self.rows), np.float32)
                weights[1] = goes_right[..., : self.rows]
                np.multiply(weights[1], residuals, out=weights[0])
                right = self._sums_up_to(weights.reshape(-1, self.rows)).reshape(left.shape)
                left = np.concatenate([left - right, right], 1)  # all left children, then all right ones
                parents = np.tile([latent, cut], (1, 2, 1))
        return node

    def _best_splits(
        self,
        left: np.ndarray,
        parents: np.ndarray | None,
        node: np.ndarray,
        residuals: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The latent and the cut for each node of each tree."""
        totals = left[..., 0, -1]
        rough = _gains(left, totals[..., None, None])
        # As in the reference, chance decides between equal latents, so that copies share their importance.
        latent = (rough.max(-1) * rng.uniform(1, 1 + 1e-5, rough.shape[:-1])).argmax(-1)
        nodes, trees = np.indices(latent.shape, sparse=True)
        edge = rough[nodes, trees, latent].argmax(-1)
        starts = [(latent, self.cuts[latent, edge], left[:, nodes, trees, latent, edge])]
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
        self.gains += np.bincount(latent.ravel(), gain.ravel(), self.latents)
        return latent, np.where(gain > 0, place - self.reach + 1, self.rows)


def _gains(left: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """The fall in squared error, from the sum and count on a split's left and those of the whole node."""
    (sums, counts), (total_sum, total_count) = left, totals
    pairs = counts * (total_count - counts)
    pairs[pairs == 0] = np.inf  # an empty side is no split
    return np.square(sums - counts * (total_sum / np.maximum(total_count, 1))) / pairs * total_count
