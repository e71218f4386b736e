"""The HDF5 file that `disvae data export` writes, and that `--data` reads back."""

import math
from pathlib import Path

import h5py
import numpy as np

from disvae_cli.data.dataset import Dataset, Progress
from disvae_cli.store.hdf5_output import new_hdf5

FORMAT_VERSION = 1
CHUNK_BYTES = 1 << 20


def write_export(path: Path, dataset: Dataset, rows: np.ndarray, progress: Progress = None) -> None:
    shape = dataset.preprocessing.shape
    step = min(len(rows), max(1, CHUNK_BYTES // math.prod(shape)))
    with new_hdf5(path) as (file, check_disk):
        file.attrs.update(format="disvae-data", format_version=FORMAT_VERSION)
        images = file.create_dataset(
            "images", (len(rows), *shape), np.uint8, chunks=(step, *shape), compression="gzip", compression_opts=1
        )
        images.attrs.update(dataset.preprocessing.pixel_attributes())
        for start in range(0, len(rows), step):
            images[start : start + step] = dataset.items[rows[start : start + step]]
            check_disk()
            if progress:
                progress(min(start + step, len(rows)), len(rows))
        file["source_rows"] = rows
        if dataset.factors:
            file["factors"] = dataset.factors.values[rows]
            file["factors"].attrs.update(dataset.factors.attributes())
        if dataset.names:
            file.create_dataset("ids", data=dataset.ids(rows), dtype=h5py.string_dtype())
