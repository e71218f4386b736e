"""Every kind of table, as a sheet: text, workbooks, Parquet, single-cell files, and what Python hands over."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from disvae_cli.config.data_options import DataOptions
from disvae_cli.config.errors import DisvaeError, notes, suggestion
from disvae_cli.data.read_errors import MOST_COLUMNS, reading
from disvae_cli.data.tables.cells import distinct_columns, is_id_name
from disvae_cli.data.tables.sheet import MatrixSheet, Sheet, check_shape
from disvae_cli.data.tables.single_cell import CODES_KEY, MTX_SUFFIXES, from_anndata, read_h5ad, read_mtx
from disvae_cli.data.tables.text_file import parse_text, read_text
from disvae_cli.data.tables.written import Written

TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
KEYED_SUFFIXES = (*WORKBOOK_SUFFIXES, ".h5ad", *MTX_SUFFIXES)  # --key chooses a part of these
SUFFIXES = (*TEXT_SUFFIXES, ".parquet", *KEYED_SUFFIXES)


def is_table_file(path: Path) -> bool:
    name = path.name.lower()
    return name.endswith(SUFFIXES) or name.removesuffix(".gz").endswith(TEXT_SUFFIXES)


def read_sheet(path: str | Path, options: DataOptions | None = None, known: Sequence[str] = ()) -> Sheet:
    """Uses the options key, header and missing. `known` are a model's columns, which settle a doubtful header."""
    path, options = Path(path), options or DataOptions()
    if not path.is_file():
        raise DisvaeError(f"Cannot read {path}: there is no such file.")
    suffix = path.suffix.lower()
    if suffix in WORKBOOK_SUFFIXES:
        return parse_text(path, _workbook_as_csv(path, options.key), "utf_8", options, known, ",")
    if suffix == ".h5ad":
        return _h5ad(path, options)
    if path.name.lower().endswith(MTX_SUFFIXES):
        return read_mtx(path, options)
    if suffix != ".parquet":
        return parse_text(path, *read_text(path), options, known)
    if find_spec("pyarrow") is None:
        raise DisvaeError(f"Reading {path} needs the parquet extra. Install it with: pip install pyarrow")
    import pandas as pd

    with reading(path, "a Parquet file"):
        return _from_frame(path, pd.read_parquet(path), options)


def sheet_in_memory(given: Any, options: DataOptions) -> Sheet | None:
    """A data frame, an AnnData or a sparse matrix; None for anything else."""
    if hasattr(given, "obs_names"):
        return from_anndata("The AnnData", given, options)
    if hasattr(given, "tocsr"):
        return MatrixSheet("The matrix", given, None)
    if hasattr(given, "columns"):
        return _from_frame("The data frame", given if hasattr(given, "iloc") else given.to_pandas(), options)
    return None


def transposed(sheet: Sheet, options: DataOptions) -> Sheet:
    """A first column of text, or of ids, becomes the header, and the header becomes the ids."""
    import pandas as pd

    first, *others = sheet.names
    has_names = sheet.stated_inputs() is None and (is_id_name(first) or sheet.numbers(first) is None)
    items = others if has_names else list(sheet.names)
    if len(sheet) > MOST_COLUMNS or not items:
        raise DisvaeError(
            f"{sheet.path} would have {len(sheet):,} columns and {len(items)} rows. Leave out --transpose."
        )
    columns = [sheet.text(name) if (numbers := sheet.numbers(name)) is None else numbers for name in items]
    frame = pd.DataFrame(columns)
    header = distinct_columns(sheet.text(first)) if has_names else None
    if sheet.has_header:
        frame.insert(0, -1, items)
        header = ["", *(header or (f"column_{at + 1}" for at in range(len(sheet))))]
    turned = Sheet(sheet.path, frame, header, options.missing)

    def file_cells() -> Written:
        own = sheet.written()
        rows = np.array([own.columns[name] for name in items])
        columns = dict(zip(turned.names[-len(sheet) :], own.rows.tolist(), strict=True))
        return replace(own, cells=own.cells.T, rows=rows, columns=columns, is_transposed=True)

    turned.file_cells = file_cells
    return turned


def _from_frame(source: object, frame: Any, options: DataOptions) -> Sheet:
    """The levels of its index become the first columns."""
    import pandas as pd

    header = list(map(str, frame.columns))
    check_shape(source, frame.shape)
    index = frame.index.to_frame(index=False)
    levels = ["" if name is None else str(name) for name in frame.index.names]
    if levels == [""] and frame.index.dtype.kind in "iu":  # mere row numbers
        index, levels = index.iloc[:, :0], []
    levels = [name if name not in header else "" for name in levels]
    levels[1:] = [name or f"level_{at}" for at, name in enumerate(levels[1:], 1)]
    columns = pd.concat([index, frame.reset_index(drop=True)], axis=1, ignore_index=True)
    sheet = Sheet(source, columns, [*levels, *header], options.missing)
    sheet.row_names = sheet.names[: len(levels)]
    return sheet


def _h5ad(path: Path, options: DataOptions) -> Sheet:
    with reading(path, "an h5ad file"):
        cells = read_h5ad(path)
        if cells.X is None and CODES_KEY in cells.obsm:  # from `disvae encode`: its obs is like a CSV file of codes
            return _from_frame(path, cells.obs, options)
        return from_anndata(path, cells, options)


def _workbook_as_csv(path: Path, key: str | None) -> str:
    import pandas as pd
    from python_calamine import SheetVisibleEnum

    with reading(path, "a workbook"), pd.ExcelFile(path, engine="calamine") as file:
        names = list(map(str, file.sheet_names))
        if key not in (None, *names):
            raise DisvaeError(f"{path} has no sheet '{key}'. {suggestion(str(key), names)}")
        hidden = {one.name for one in file.book.sheets_metadata if one.visible != SheetVisibleEnum.Visible}
        chosen = key or min(names, key=lambda name: name in hidden)  # the first visible one
        if key is None and len(names) > 1:
            notes.info(f"Reading the sheet '{chosen}' of {path}. Choose another with --key.")
        cells = pd.read_excel(file, chosen, header=None, dtype=object, na_filter=False).to_numpy(copy=True)
        if path.suffix.lower() != ".ods":  # calamine does not read its merged cells
            _fill_merged(cells, file.book.get_sheet_by_name(chosen, load_merged_cells=True).merged_cell_ranges)
        return pd.DataFrame(cells, dtype=object).to_csv(header=False, index=False)


def _fill_merged(cells: np.ndarray, ranges: Sequence[tuple[tuple[int, int], tuple[int, int]]]) -> None:
    """A merged cell is stored at its top left. It is spread across only in a row of data, and not in a title."""
    for (top, left), (bottom, right) in ranges:
        if top < cells.shape[0] and left < cells.shape[1]:
            row = [cell for cell in cells[top] if cell != ""]
            is_data = len(row) > 1 and any(isinstance(cell, int | float) for cell in row)
            last = right if is_data else left
            cells[top : bottom + 1, left : last + 1] = cells[top, left]
