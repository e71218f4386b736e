"""Reads HDF5 files, trusting nothing in them."""

from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np

from disvae_cli.config.errors import DisvaeError


def open_hdf5(path: Path) -> h5py.File:
    """With no lock, which a network disk may refuse. If this process has the file open, HDF5 wants its choice again."""
    for locking in (False, "best-effort", True):
        with suppress(OSError):
            return h5py.File(path, "r", locking=locking)
    return h5py.File(path, "r")


MAX_ENTRIES = 2000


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
    arrays, room, groups, seen = {}, file.id.get_filesize(), [("", file)], 0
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
