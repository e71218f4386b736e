"""Finds the rows of a table that lie far from all the others."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from disvae_cli.data.rows import in_blocks

FAR = 4  # times the distance from the centre within which nine tenths of the rows lie
SMALLEST_GROUP, NEAR = 5, 0.35  # so many far rows, within this share of their distance of each other, are a group
FEW, FEW_SHARE, MOST_COMPARED = 5, 0.02, 1000  # more strays than this are the data's own heavy tails


class FarRows(NamedTuple):
    strays: np.ndarray  # junk, such as the spectra of an empty cell; the farthest first
    grouped: np.ndarray  # a rare kind of row, which is data


def far_rows(features_of: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, width: int) -> FarRows:
    """`features_of` gives standardised features, with NaN for what is missing."""
    blocks = in_blocks(rows, (width,))
    distances = np.concatenate([np.linalg.norm(np.nan_to_num(features_of(block)), axis=1) for block in blocks])
    usual = max(np.quantile(distances, 0.9), np.sqrt(width) / 4)  # most rows of a very sparse table are alike
    far = np.flatnonzero(distances > FAR * usual)
    far = far[np.argsort(-distances[far])][:MOST_COMPARED]
    if not len(far):
        return FarRows(far, far)

    from sklearn.metrics.pairwise import euclidean_distances

    between = euclidean_distances(np.nan_to_num(features_of(rows[far])))
    is_grouped = (between < NEAR * distances[far, None]).sum(1) >= SMALLEST_GROUP
    strays = far[~is_grouped]
    if len(strays) > max(FEW, FEW_SHARE * len(rows)):
        strays = strays[:0]
    return FarRows(rows[strays], rows[far[is_grouped]])
