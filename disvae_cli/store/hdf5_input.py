"""Reads disvae's own HDF5 files, trusting nothing in them."""

from pathlib import Path

import h5py
import numpy as np

from disvae_cli.config.errors import DisvaeError

MAX_DATASETS = 10_000


def check_version(path: Path, file: h5py.File, newest: int) -> None:
    if (version := int(file.attrs["format_version"])) > newest:
        raise DisvaeError(f"{path} has format version {version}, from a newer disvae. Upgrade to open it.")


def plain_arrays(file: h5py.File) -> dict[str, np.ndarray]:
    """Every dataset, provided that all are stored plainly in this file: together they cannot outgrow it."""
    links: dict[str, object] = {}
    file.visititems_links(links.__setitem__)
    if len(links) > MAX_DATASETS or not all(isinstance(link, h5py.HardLink) for link in links.values()):
        raise ValueError("it holds links, or too many entries")
    arrays, room = {}, file.id.get_filesize()
    for name in links:
        if isinstance(dataset := file[name], h5py.Dataset):
            room -= dataset.nbytes
            if room < 0 or dataset.chunks or dataset.external or dataset.is_virtual or dataset.dtype.kind not in "fiS":
                raise ValueError(f"'{name}' is not a plain array")
            arrays[name] = dataset[...]
    return arrays
