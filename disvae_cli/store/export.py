"""The HDF5 file that `disvae data export` writes, and that `--data` reads back."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import numpy as np

from disvae_cli.config.errors import Progress
from disvae_cli.data.dataset import Dataset
from disvae_cli.files.hdf5_output import write_rows
from disvae_cli.records.forms.pictures import PictureForm

FORMAT_VERSION = 1
CHUNK_BYTES = 1 << 20


def write_export(path: Path, dataset: Dataset, rows: np.ndarray, progress: Progress = None) -> None:
    step = max(1, CHUNK_BYTES // math.prod(dataset.preprocessing.shape))

    def blocks() -> Iterator[dict[str, Any]]:
        for start in range(0, len(rows), step):
            part, factors = rows[start : start + step], dataset.factors
            named = {"ids": dataset.ids(part) if dataset.names else None, "factors": factors and factors.values[part]}
            yield {"images": dataset.items[part], "source_rows": part, **named}
            if progress:
                progress(start + len(part), len(rows))

    attributes: dict[str, Any] = {
        "/": {"format": "disvae-data", "format_version": FORMAT_VERSION},
        "images": cast(PictureForm, dataset.preprocessing).pixel_attributes(),
    }
    write_rows(
        path,
        len(rows),
        blocks(),
        attributes | ({"factors": dataset.factors.attributes()} if dataset.factors else {}),
        "images",
    )
