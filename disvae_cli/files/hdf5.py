"""Opens HDF5 files for reading."""

from contextlib import suppress
from pathlib import Path

import h5py


def open_hdf5(path: Path) -> h5py.File:
    """With no lock, which a network disk may refuse. If this process has the file open, HDF5 wants its choice again."""
    for locking in (False, "best-effort", True):
        with suppress(OSError):
            return h5py.File(path, "r", locking=locking)
    return h5py.File(path, "r")
