"""HDF5 files with one row for each item, written a block of rows at a time."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from disvae_cli.store.hdf5_output import new_hdf5


def write_rows(
    path: Path, count: int, blocks: Iterable[Mapping[str, Any]], attributes: Mapping[str, Mapping[str, Any]]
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
                    file.create_dataset(name, (count, *rows.shape[1:]), rows.dtype)
                file[name][start : start + len(rows)] = rows
            start += len(rows)
            check_disk()
        for name, values in attributes.items():
            if name in file:
                file[name].attrs.update(values)
