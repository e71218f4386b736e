"""The record that every reader returns."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from disvae_cli.config.errors import Progress
from disvae_cli.data.rows import in_blocks
from disvae_cli.data.tables.sheet import Sheet
from disvae_cli.records.factors import Factors
from disvae_cli.records.forms.form import Form


class Items(Protocol):
    """An array, a memory map or a renderer. Safe to index from several threads."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray:
        """Any rows, with repeats, to n x H x W x C uint8 (0 to 255) or n x F float32 (NaN if missing)."""


def extras_of(items: Items) -> dict[str, np.ndarray]:
    """The named arrays, each with a row for each item, that go into a batch beside the items."""
    return getattr(items, "extras", {})


@dataclass(frozen=True)
class Dataset:
    source: str  # the built-in name, or an absolute path
    items: Items
    preprocessing: Form
    fingerprint: str  # of the items' content and order: equal wherever the data is moved to
    factors: Factors | None = None
    names: Sequence[str] | None = None  # the items' ids, where they are not row numbers
    foreign: str | None = None  # why it is plainly not in the units that the model was trained on
    sheet: Sheet | None = None  # a table as it was read
    inputs: Sequence[str] = ()  # what that sheet calls the model's columns
    pictures: Items | None = None  # where the items are their features
    is_drawn: bool = False  # built in, and drawn as they are asked for

    def __len__(self) -> int:
        return len(self.items)

    @property
    def extras(self) -> dict[str, np.ndarray]:
        return extras_of(self.items)

    @property
    def displayed(self) -> Items:
        """What people look at."""
        return self.items if self.pictures is None else self.pictures

    def blocks(self, progress: Progress = None) -> Iterator[np.ndarray]:
        """All its rows, a few at a time."""
        return in_blocks(np.arange(len(self)), self.preprocessing.shape, progress)

    def keys(self, rows: np.ndarray) -> np.ndarray:
        """A number for each item, which is the same in any file and order: the CRC-32 of its values."""
        if self.is_drawn:  # drawing them all would take seconds, and they lie in no file
            return (rows + zlib.crc32(self.fingerprint.encode())).astype(np.uint32)
        keys: list[int] = []
        for block in in_blocks(rows, self.preprocessing.displayed.shape):
            items = np.ascontiguousarray(self.displayed[block])
            keys += [zlib.crc32(item) for item in items.reshape(len(block), -1)]
        return np.array(keys, np.uint32)

    def ids(self, rows: np.ndarray) -> list[str]:
        return [str(row) if self.names is None else self.names[row] for row in rows.tolist()]

    def captions(self, rows: np.ndarray) -> list[str]:
        """Ids for people to read. A row number counts from 0 and skips the header, so its line in the file is added."""
        if self.names is not None or self.sheet is None or self.sheet.lines is None:
            return self.ids(rows)
        return [f"{row} (line {self.sheet.lines[row]})" for row in rows.tolist()]
