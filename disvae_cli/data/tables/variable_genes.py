"""The columns that vary most from row to row, for --variable-genes."""

from typing import Any

import numpy as np

from disvae_cli.data.rows import random_rows

MOST_RANKING_ROWS = 20_000


def most_variable(values: Any, rows: np.ndarray, count: int) -> np.ndarray:
    """The places of `count` columns of the N x F `values`, judged by these rows. Counts are ranked by deviance."""
    from scipy import sparse
    from sklearn.utils.sparsefuncs import mean_variance_axis

    sample = rows[random_rows(len(rows), MOST_RANKING_ROWS, 0)]
    matrix = sparse.csr_array(values[sample], dtype=np.float64)
    are_counts = (matrix.data >= 0).all() and (matrix.data % 1 == 0).all()
    variation = _deviances(matrix) if are_counts else mean_variance_axis(matrix, axis=0)[1]
    return np.argsort(-variation, kind="stable")[:count]


def _deviances(counts: Any) -> np.ndarray:
    """How badly each gene fits a constant share of every cell's total, under Poisson noise (Townes et al., 2019)."""
    from scipy.special import rel_entr

    totals, shares = counts.sum(1), counts.sum(0) / max(counts.sum(), 1)
    entries = counts.tocoo()  # a zero adds nothing
    expected = totals[entries.row] * shares[entries.col]
    return 2 * np.bincount(entries.col, rel_entr(entries.data, expected), counts.shape[1])
