"""Files of items: decoded ones, a table with its gaps filled, and an exported data set."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any, cast

import numpy as np

from disvae_cli.config.errors import Progress
from disvae_cli.data.dataset import Dataset
from disvae_cli.data.tables.cells import is_number, shown_mark
from disvae_cli.data.tables.table import given_column
from disvae_cli.data.tables.text_file import HEAD_LINES
from disvae_cli.data.tables.written import quoted
from disvae_cli.files.atomic import replacing
from disvae_cli.files.hdf5 import write_rows
from disvae_cli.records.decoded import Decoded, to_bytes
from disvae_cli.records.forms.pictures import PictureForm
from disvae_cli.records.forms.table import TableForm
from disvae_cli.store.tables import Column, text_cells, unit_column, unit_columns, write_csv

HEADER = {"format": "disvae-decoded", "format_version": 1}
EXPORT_HEADER = {"format": "disvae-data", "format_version": 1}
CHUNK_BYTES = 1 << 20


def write_decoded_rows(path: Path, count: int, blocks: Iterator[Decoded], identity: Mapping[str, Any]) -> None:
    """As CSV or HDF5. `identity` says which model decoded them."""
    first = next(blocks)
    form, blocks = cast(TableForm, first.preprocessing), chain([first], blocks)
    if path.suffix.lower() == ".csv":
        endings = [""] if first.inputs is None else ["", "_decoded"]
        header = [form.id_column or "id", *(name + ending for name in form.columns for ending in endings)]
        write_csv(path, header, (_csv_columns(block, form) for block in blocks))
        return
    datasets = ({"rows": one.values, "expected": one.expected, "inputs": one.inputs, "ids": one.ids} for one in blocks)
    about = {"names": list(form.columns), "classes": json.dumps(form.texts)}
    write_rows(path, count, datasets, {"/": {**HEADER, **identity}, "rows": about})


def write_decoded_images(path: Path, count: int, blocks: Iterator[Decoded], identity: Mapping[str, Any]) -> None:
    """As HDF5."""
    first = next(blocks)
    form = cast(PictureForm, first.preprocessing)

    def datasets(block: Decoded) -> dict[str, Any]:
        inputs = None if block.inputs is None else to_bytes(block.inputs)
        own = None if form.pixel_scale.depth == "8-bit" else block.in_own_units.astype(np.float32)
        return {"images": to_bytes(block.values), "values": own, "inputs": inputs, "ids": block.ids}

    attributes = {"/": {**HEADER, **identity}, "images": form.pixel_attributes()}
    write_rows(path, count, map(datasets, chain([first], blocks)), attributes)


def write_filled(path: Path, dataset: Dataset, rows: np.ndarray, blocks: Iterable[Decoded]) -> None:
    """The table's own text, with the empty cells of these rows filled.

    The user's cells get no guard against formulas, since other programs would read it as a part of the value.
    """
    assert dataset.sheet is not None
    written, form = dataset.sheet.written(), cast(TableForm, dataset.preprocessing)
    values, lines = np.concatenate([block.values for block in blocks]), written.rows[rows]
    for at, name in enumerate(dataset.inputs):
        given, empty = given_column(dataset, at)
        if not (gaps := empty[rows]).any():
            continue
        cells = written.cells[:, written.columns[name]]
        guesses = unit_column(values[gaps, at], form, at)
        if not form.texts[at]:
            examples = [(cell or "").strip(' "') for cell in cells[written.rows[:HEAD_LINES]]]
            mark = shown_mark(filter(is_number, examples)) or written.mark
            guesses = [guess.replace(".", mark) for guess in guesses]
        # A value that the column already has is spelt as it is there: TRUE or 01234.
        spellings = dict(zip(given.tolist(), cells[written.rows], strict=True))
        cells[lines[gaps]] = [
            spellings.get(value) or quoted(guess, written.separator)
            for value, guess in zip(values[gaps, at].tolist(), guesses, strict=True)
        ]
    with replacing(path) as scratch:
        scratch.write_bytes(written.text(rows).encode(written.encoding, "backslashreplace"))


def _csv_columns(block: Decoded, form: TableForm) -> list[Column]:
    parts = [unit_columns(values, form) for values in (block.inputs, block.values) if values is not None]
    return [text_cells(block.ids), *(column for neighbours in zip(*parts, strict=True) for column in neighbours)]


def write_export(path: Path, dataset: Dataset, rows: np.ndarray, progress: Progress = None) -> None:
    """The HDF5 file that `disvae data export` writes, and that `--data` reads back."""
    step = max(1, CHUNK_BYTES // math.prod(dataset.preprocessing.shape))

    def blocks() -> Iterator[dict[str, Any]]:
        for start in range(0, len(rows), step):
            part = rows[start : start + step]
            yield {
                "images": dataset.items[part],
                "source_rows": part,
                "ids": dataset.ids(part) if dataset.names else None,
                "factors": dataset.factors.values[part] if dataset.factors else None,
            }
            if progress:
                progress(start + len(part), len(rows))

    form = cast(PictureForm, dataset.preprocessing)
    attributes: dict[str, Any] = {"/": EXPORT_HEADER, "images": form.pixel_attributes()}
    if dataset.factors:
        attributes["factors"] = dataset.factors.attributes()
    write_rows(path, len(rows), blocks(), attributes, compressed="images")
