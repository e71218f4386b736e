"""Images in a file of raw bytes, which may be larger than memory."""

import mmap
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from disvae_cli.data.dataset import Items

# A smaller file is soon in memory anyway, and not worth a system call for each item.
ANNOUNCE_FROM_BYTES = 256 << 20


def mapped_items(path: Path, shape: tuple[int, ...]) -> Items:
    with path.open("rb") as file:
        memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    items = np.frombuffer(memory, np.uint8).reshape(-1, *shape)
    return _Announced(memory, items) if len(memory) >= ANNOUNCE_FROM_BYTES and hasattr(mmap, "MADV_WILLNEED") else items


@dataclass(frozen=True)
class _Announced:
    """Asks the system for a batch's items all at once.

    Left to page faults they load one by one, each with read-ahead that a random batch never uses.
    """

    memory: mmap.mmap
    items: np.ndarray

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray:
        size = self.items.strides[0]
        for start in (rows.astype(np.int64) * size).tolist():
            inside = start % mmap.PAGESIZE
            self.memory.madvise(mmap.MADV_WILLNEED, start - inside, size + inside)
        return self.items[rows]
