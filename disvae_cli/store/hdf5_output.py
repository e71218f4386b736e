"""A new HDF5 file that is safe on a full disk."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py

from disvae_cli.store.atomic import replacing


class _Patient(io.FileIO):
    """Keeps a failed write from HDF5, which cannot close the file after one, and crashes the process at exit."""

    failure: OSError | None = None

    def write(self, content: Any, /) -> int:
        rest = whole = memoryview(content).cast("B")
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error
        return len(whole)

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
    with replacing(path) as scratch, _Patient(scratch, "w+") as stream:
        try:
            with h5py.File(stream, "w", **settings) as file:
                yield file, stream.check
        finally:
            stream.check()
