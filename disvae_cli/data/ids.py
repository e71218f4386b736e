"""Matches the ids that people write to those of the items."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from disvae_cli.files.pictures import PICTURE_SUFFIX


def match_ids(keys: Sequence[str], ids: Sequence[str]) -> np.ndarray:
    """For each key, the row of the item that it names, or -1.

    cats/1.png may be 1.png or /data/Cats/01, but not dogs/1.png. A loose key must fit one item, which no other names.
    """
    exact = {_as_path(name): row for row, name in enumerate(ids)} | {name: row for row, name in enumerate(ids)}
    rows = np.array([exact.get(key, exact.get(_as_path(key), -1)) for key in keys], np.int64)
    if rows.min(initial=0) >= 0 or len(taken := set(rows.tolist()) - {-1}) == len(ids):
        return rows
    whole, ending = defaultdict(list), defaultdict(list)
    for row, tails in enumerate(map(_tails, ids)):
        whole[tails[0]].append(row)
        for tail in tails:
            ending[tail].append(row)
    for at in np.flatnonzero(rows < 0).tolist():
        tails = _tails(keys[at])
        fits = next((whole[tail] for tail in tails if tail in whole), ending[tails[0]])
        rows[at] = fits[0] if len(fits) == 1 and fits[0] not in taken else -1
    return rows


def _as_path(name: str) -> str:
    return posixpath.normpath(unicodedata.normalize("NFC", name).replace("\\", "/"))


def _tails(name: str) -> list[tuple[str, ...]]:
    """The path without ever more of its leading folders. Spreadsheets turn 007 into 7, and pandas 7 into 7.0."""
    *folders, file = PICTURE_SUFFIX.sub("", _as_path(name)).casefold().split("/")
    return [(*folders[start:], re.sub(r"^0*(\d+?)(\.0+)?$", r"\1", file)) for start in range(len(folders) + 1)]
