"""HDF5 files: read without trusting anything in them, and written so that a full disk does no harm."""

import io
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from disvae_cli.config.errors import DisvaeError
from disvae_cli.files.atomic import replacing

MAX_ENTRIES = 2000


def open_hdf5(path: Path) -> h5py.File:
    """With no lock, which a network disk may refuse. If this process has the file open, HDF5 wants its choice again."""
    for locking in (False, "best-effort", True):
        with suppress(OSError):
            return h5py.File(path, "r", locking=locking)
    return h5py.File(path, "r")


def check_format(path: Path, file: h5py.File, name: str, newest: int) -> None:
    if file.attrs["format"] != name:
        raise ValueError("another format")
    check_version(path, file, newest)


def check_version(path: Path, file: h5py.File, newest: int) -> int:
    if (version := int(file.attrs["format_version"])) > newest:
        raise DisvaeError(f"{path} has format version {version}, from a newer disvae. Upgrade to open it.")
    return version


def plain_arrays(file: h5py.File) -> dict[str, np.ndarray]:
    """Every dataset, provided that all are stored plainly in this file: together they cannot outgrow it."""
    arrays, groups = {}, [("", file)]
    room, seen = file.id.get_filesize(), 0
    for prefix, group in groups:  # which grows as groups are found
        for name in group:
            seen += 1
            if seen > MAX_ENTRIES or not isinstance(group.get(name, getlink=True), h5py.HardLink):
                raise ValueError("it holds links, or too many entries")
            if isinstance(entry := group[name], h5py.Group):
                groups.append((f"{prefix}{name}/", entry))
                continue
            room -= entry.nbytes
            if room < 0 or entry.chunks or entry.external or entry.is_virtual or entry.dtype.kind not in "fiubS":
                raise ValueError(f"'{prefix}{name}' is not a plain array")
            arrays[prefix + name] = entry[...]
    return arrays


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
