"""A new HDF5 file that is safe on a full disk."""

import io
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from disvae_cli.files.atomic import replacing


class _FullDiskFile(io.FileIO):
    """Keeps a failed write from HDF5, which cannot close the file after one, and crashes the process at exit.

    HDF5 reads back what it wrote and follows the addresses there, so what the disk refused is served from memory.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path, "w+")
        self.failure: OSError | None = None
        self._refused: list[tuple[int, bytes]] = []  # offset and content, oldest first

    def write(self, content: Any, /) -> int:
        rest = whole = memoryview(content).cast("B")
        try:
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error
        if rest:
            self._refused.append((self.tell(), bytes(rest)))
        return len(whole)

    def readinto(self, buffer: Any, /) -> int:
        target, start = memoryview(buffer).cast("B"), self.tell()
        found = super().readinto(target) or 0
        target[found:] = bytes(len(target) - found)  # h5py would leave these as it found them in memory
        for offset, content in self._refused:
            low, high = max(start, offset), min(start + len(target), offset + len(content))
            if low < high:
                target[low - start : high - start] = content[low - offset : high - offset]
        return len(target)

    def truncate(self, size: int | None = None, /) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = error
            return 0

    def check(self) -> None:
        if self.failure:
            raise self.failure


@contextmanager
def new_hdf5(path: Path, **settings: Any) -> Iterator[tuple[h5py.File, Callable[[], None]]]:
    """Yield a file that replaces `path` once whole, and a check that stops a long write early on a full disk."""
    with replacing(path) as scratch, _FullDiskFile(scratch) as stream:
        try:
            with h5py.File(stream, "w", **settings) as file:
                yield file, stream.check
        finally:
            stream.check()


def write_rows(
    path: Path,
    count: int,
    blocks: Iterable[Mapping[str, Any]],
    attributes: Mapping[str, Mapping[str, Any]],
    compressed: str = "",
) -> None:
    """A block maps dataset names to arrays, to lists of text, or to None. The attributes of "/" are the file's."""
    with new_hdf5(path) as (file, check_disk):
        start = 0
        for block in blocks:
            for name, part in block.items():
                if part is None:
                    continue
                rows = np.array(part, h5py.string_dtype()) if isinstance(part, list) else part
                if name not in file:
                    packing = {"chunks": rows.shape, "compression": 1} if name == compressed else {}
                    file.create_dataset(name, (count, *rows.shape[1:]), rows.dtype, **packing)
                file[name][start : start + len(rows)] = rows
            start += len(rows)
            check_disk()
        for name, values in attributes.items():
            if name in file:
                file[name].attrs.update(values)
