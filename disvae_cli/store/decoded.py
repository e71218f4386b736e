"""Files of decoded items."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from disvae_cli.data.dataset import Dataset
from disvae_cli.data.tables.cells import is_number
from disvae_cli.files.hdf5_output import write_rows
from disvae_cli.records.decoded import Decoded, to_bytes
from disvae_cli.records.factors import MISSING_LABELS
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
        write_csv(path, header, (_csv_columns(block) for block in blocks))
    else:
        about = {"format": FORMAT, "format_version": VERSION, **identity}
        attributes = {
            "/": about,
            "rows": {"names": list(form.columns), "classes": json.dumps(form.texts)},
            "images": form.pixel_attributes(),
        }
        write_rows(path, count, map(_datasets, blocks), attributes)


def write_filled(path: Path, dataset: Dataset, blocks: Iterable[Decoded]) -> None:
    """Every column that was read, in its order. A cell that was there keeps its text, or its exact number."""
    sheet, form = dataset.sheet, dataset.preprocessing
    assert sheet is not None
    guesses = dict(zip(dataset.inputs, unit_columns(np.concatenate([one.values for one in blocks]), form), strict=True))

    def column(name: str) -> Column:
        numbers = sheet.numbers(name)
        if name not in guesses:
            return [cell if is_number(cell) else text_cells([cell])[0] for cell in sheet.text(name)]
        if numbers is None:
            given = ["" if cell in MISSING_LABELS else cell for cell in text_cells(sheet.text(name))]
        else:
            given = ["" if math.isnan(value) else repr(value).removesuffix(".0") for value in numbers.tolist()]
        return [cell or guess for cell, guess in zip(given, guesses[name], strict=True)]

    write_csv(path, sheet.names if sheet.has_header else (), [list(map(column, sheet.names))])


def _csv_columns(block: Decoded) -> list[Column]:
    parts = [unit_columns(values, block.preprocessing) for values in (block.inputs, block.values) if values is not None]
    return [text_cells(block.ids), *(column for neighbours in zip(*parts, strict=True) for column in neighbours)]


def _datasets(block: Decoded) -> dict[str, Any]:
    if block.columns:
        return {"rows": block.values, "expected": block.expected, "inputs": block.inputs, "ids": block.ids}
    inputs = None if block.inputs is None else to_bytes(block.inputs)
    own = None if block.preprocessing.pixel_scale.depth == "8-bit" else block.in_own_units.astype(np.float32)
    return {"images": to_bytes(block.values), "values": own, "inputs": inputs, "ids": block.ids}
