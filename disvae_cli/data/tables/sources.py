"""Every kind of table, as a sheet: text, workbooks, Parquet, h5ad, and what Python hands over."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from disvae_cli.config.data_options import DataOptions
from disvae_cli.config.errors import DisvaeError, notes, suggestion
from disvae_cli.data.damage import reading
from disvae_cli.data.limits import MOST_COLUMNS
from disvae_cli.data.tables.cells import distinct, is_id_name
from disvae_cli.data.tables.sheet import MatrixSheet, Sheet
from disvae_cli.data.tables.text_file import parse_text, read_text
from disvae_cli.data.tables.written import Written

TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
SUFFIXES = (*TEXT_SUFFIXES, *WORKBOOK_SUFFIXES, ".parquet", ".h5ad")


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
        matrix = given.layers[options.key.removeprefix("layers/")] if options.key else given.X
        about = given.obs.assign(id=list(given.obs_names))
        return MatrixSheet("The AnnData", matrix, distinct(given.var_names), about, options.missing)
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
    frame, header = pd.DataFrame(columns), distinct(sheet.text(first)) if has_names else None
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
    header = list(map(str, frame.columns))
    if not all(frame.shape) or frame.shape[1] > MOST_COLUMNS:
        raise DisvaeError(f"{source} is {frame.shape}. A table needs a row, and 1 to {MOST_COLUMNS:,} columns.")
    columns = frame.set_axis(range(frame.shape[1]), axis=1)
    if frame.index.name or frame.index.dtype.kind not in "iu":
        columns, header = columns.copy(), ["", *header]
        columns.insert(0, -1, list(map(str, frame.index)))
    return Sheet(source, columns.reset_index(drop=True), header, options.missing)


def _workbook_as_csv(path: Path, key: str | None) -> str:
    import pandas as pd

    with reading(path, "a workbook"), pd.ExcelFile(path, engine="calamine") as book:
        names = list(map(str, book.sheet_names))
        if key not in (None, *names):
            raise DisvaeError(f"{path} has no sheet '{key}'. {suggestion(str(key), names)}")
        if key is None and len(names) > 1:
            notes.info(f"Reading the sheet '{names[0]}' of {path}. Choose another with --key.")
        cells = pd.read_excel(book, key or names[0], header=None, dtype=object, na_filter=False)
        return cells.to_csv(header=False, index=False)


def _h5ad(path: Path, options: DataOptions) -> Sheet:
    """By the format's published layout, since the anndata package holds pandas back."""
    import pandas as pd
    from scipy import sparse

    from disvae_cli.files.hdf5 import open_hdf5

    def column(node: Any) -> Any:
        if node.attrs["encoding-type"] == "categorical":
            return pd.Categorical.from_codes(node["codes"][:], column(node["categories"]))
        if node.attrs["encoding-type"].startswith("nullable"):
            return pd.Series(column(node["values"])).mask(node["mask"][:])
        return node.asstr()[:] if node.dtype.kind in "OS" else node[:]

    with reading(path, "an h5ad file"), open_hdf5(path) as file:
        if (key := options.key or "X") not in file:
            raise DisvaeError(f"{path} has no matrix '{key}'. Give --key X, raw/X or layers/NAME.")
        node, obs, var = file[key], file["obs"], file["raw/var" if key.startswith("raw/") else "var"]
        if (kind := node.attrs["encoding-type"]) == "array":
            matrix = node[:]
        else:
            parts = node["data"][:], node["indices"][:], node["indptr"][:]
            matrix = (sparse.csr_array if kind == "csr_matrix" else sparse.csc_array)(parts, tuple(node.attrs["shape"]))
            matrix.check_format()
        about = {name: column(obs[name]) for name in obs.attrs["column-order"]} | {
            "id": column(obs[obs.attrs["_index"]])
        }
        return MatrixSheet(
            path, matrix, distinct(column(var[var.attrs["_index"]])), pd.DataFrame(about), options.missing
        )
