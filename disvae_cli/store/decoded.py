"""Files of decoded items."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from disvae_cli.files.hdf5_output import write_rows
from disvae_cli.records.decoded import Decoded, to_bytes
from disvae_cli.records.preprocessing import Preprocessing
from disvae_cli.store.tables import Column, text_cells, unit_columns, write_csv

FORMAT, VERSION = "disvae-decoded", 1


def write_decoded(
    path: Path, form: Preprocessing, count: int, blocks: Iterator[Decoded], identity: Mapping[str, Any]
) -> None:
    """As CSV or HDF5. `identity` says which model decoded them."""
    first = next(blocks)
    blocks = chain([first], blocks)
    if path.suffix.lower() == ".csv":
        endings = [""] if first.inputs is None else ["", "_decoded"]
        header = [form.id_column or "id", *(name + ending for name in form.columns for ending in endings)]
        write_csv(path, header, (_csv_columns(block, form.spread) for block in blocks))
    else:
        about = {"format": FORMAT, "format_version": VERSION, **identity}
        attributes = {"/": about, "rows": {"names": list(form.columns)}, "images": form.pixel_attributes()}
        write_rows(path, count, map(_datasets, blocks), attributes)


def _csv_columns(block: Decoded, spreads: Sequence[float]) -> list[Column]:
    parts = [unit_columns(values, spreads) for values in (block.inputs, block.values) if values is not None]
    return [text_cells(block.ids), *(column for neighbours in zip(*parts, strict=True) for column in neighbours)]


def _datasets(block: Decoded) -> dict[str, Any]:
    if block.columns:
        return {"rows": block.values, "inputs": block.inputs, "ids": block.ids}
    inputs = None if block.inputs is None else to_bytes(block.inputs)
    own = None if block.preprocessing.pixel_scale.depth == "8-bit" else block.in_own_units.astype(np.float32)
    return {"images": to_bytes(block.values), "values": own, "inputs": inputs, "ids": block.ids}
