"""A user's own pairs of items, for the methods that learn from pairs."""

from pathlib import Path

import numpy as np

from disvae_cli.config.errors import DisvaeError, examples
from disvae_cli.data.dataset import Dataset
from disvae_cli.data.ids import match_ids
from disvae_cli.data.tables.sources import read_sheet


def read_pairs(path: str | Path, dataset: Dataset) -> np.ndarray:
    """P x 2 rows of `dataset`, from a file with two columns of ids. The header is optional."""
    sheet = read_sheet(path)
    if len(sheet.names) != 2:
        raise DisvaeError(f"{path} has {len(sheet.names)} columns. A file of pairs has two, each holding an id.")
    ids = dataset.ids(np.arange(len(dataset)))
    pairs = np.stack([match_ids(sheet.text(name), ids) for name in sheet.names], axis=1)
    if len(unknown := np.argwhere(pairs < 0)):
        row, name = unknown[0, 0], sheet.names[unknown[0, 1]]
        raise DisvaeError(
            f"{sheet.where(row, name)}: no item is called '{sheet.text(name)[row]}'. The items are {examples(ids)}"
        )
    header = match_ids(sheet.names, ids)
    return np.vstack([header, pairs]) if sheet.has_header and header.min() >= 0 else pairs
