"""A delimited text file, as a sheet."""

import csv
import gzip
import io
import math
import re
import warnings
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from disvae_cli.config.data_options import DataOptions
from disvae_cli.config.errors import DisvaeError, notes
from disvae_cli.data.read_errors import MOST_COLUMNS, MOST_TABLE_BYTES, reading
from disvae_cli.data.tables.cells import is_number, shown_mark, unguarded
from disvae_cli.data.tables.header import COMMENTS, find_header, orange_roles
from disvae_cli.data.tables.sheet import Sheet
from disvae_cli.data.tables.written import Written, split_cells

ENCODINGS = ["utf_8", "utf_16", "cp1252"]
SEPARATORS = ["\t", ";", "|", ",", " "]
HEAD_LINES, DIALECT_LINES, DIALECT_CHARACTERS = 200, 30, 20_000
PIECE_BYTES = 1 << 20
_TOTAL = re.compile(r"((grand )?totals?|sum):?", re.I)


def read_text(path: Path) -> tuple[str, str]:
    """The text, and its encoding."""
    from charset_normalizer import from_bytes

    matches = from_bytes(_read_bytes(path), cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    preference = {encoding: rank for rank, encoding in enumerate(ENCODINGS)}
    best = min(matches, key=lambda match: preference.get(match.encoding, 0), default=None)
    if best is None or "\0" in str(best):
        raise DisvaeError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as 'CSV UTF-8'.")
    return str(best), "utf_8_sig" if best.bom and best.encoding == "utf_8" else best.encoding


def _read_bytes(path: Path) -> bytes:
    """A piece at a time: a gzipped file's size is not known, and `read(limit)` would reserve the whole limit."""
    content = io.BytesIO()
    with reading(path, "a table"), gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
        size = path.stat().st_size
        while piece := stream.read(PIECE_BYTES):
            content.write(piece)
            if max(size, content.tell()) > MOST_TABLE_BYTES:
                limit = f"{MOST_TABLE_BYTES >> 30} GB"
                raise DisvaeError(f"{path} is over the limit of {limit} for a table. Save it as .npy.")
    return content.getvalue()


def parse_text(
    path: Path, text: str, encoding: str, options: DataOptions, known: Sequence[str], separator: str | None = None
) -> Sheet:
    import pandas as pd

    stream = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8")
    lines = list(islice(stream, HEAD_LINES))
    separator = separator or _separator(lines)
    with reading(path, "a table"):
        split = csv.reader(
            (line.strip() if separator == " " else line for line in lines), delimiter=separator, skipinitialspace=True
        )
        rows = [[cell.strip() for cell in row] for row in split]
    if not any(map(any, rows)):
        raise DisvaeError(f"{path} has no rows of data.")
    header, above = find_header(rows, options.header, known, path)
    header_line, annotations = above, []
    if header and (roles := orange_roles(rows[above:])) is not None:
        annotations = [unguarded(name) for name, role in zip(header, roles, strict=False) if role]
        above += 2
    if (width := max(map(len, [header, *rows[above:]]))) > MOST_COLUMNS:
        raise DisvaeError(f"{path} has {width:,} columns. The limit is {MOST_COLUMNS:,}.")
    shown = shown_mark(filter(is_number, (cell for row in rows[above:] for cell in row[:200])))
    mark = shown or ("," if separator == ";" else ".")  # spreadsheets use semicolons where the mark is a comma

    def parse(**how: Any) -> Any:
        stream.seek(0)
        list(islice(csv.reader(stream, delimiter=separator, skipinitialspace=True), above))
        dialect = {
            "sep": r"\s+" if separator == " " else separator,
            "skipinitialspace": True,
            "skip_blank_lines": False,
        }
        try:
            with warnings.catch_warnings(action="ignore"):  # of mixed columns, which are read again as text
                return pd.read_csv(stream, names=range(width), index_col=False, keep_default_na=False, **dialect, **how)
        except (pd.errors.ParserError, OverflowError) as error:
            if found := re.search(r"in line (\d+), saw (\d+)", str(error)):
                cause = f"line {int(found[1]) + above} has {found[2]} cells, more than the header"
            else:
                cause = "a quotation mark is never closed" if "EOF" in str(error) else "its rows differ in length"
            raise DisvaeError(f"Cannot read {path} as a table: {cause}.") from None

    frame = parse(na_values=[""], decimal=mark)
    kept = _data_rows(frame, path, above)
    if not len(kept):
        raise DisvaeError(f"{path} has no rows of data.")
    frame = frame.iloc[kept]
    header = [*map(unguarded, header), *[""] * (width - len(header))]
    used = frame.notna().any().to_numpy()
    positions = [at for at, name in enumerate(header) if name or used[at]]
    corner = next((at for at, name in enumerate(header) if name), 0)  # blank cells, as above a Raman map's x and y
    if len(index := [at for at in positions if at < corner]) > 1:
        for at in index:
            header[at] = f"index_{at + 1}"
            annotations.append(header[at])
    names = [header[at] for at in positions] if any(header) else None
    if names is None:
        notes.info(f"{path} is read as having no header, so its columns are column_1 and on. See --header.")
    elif unnamed := [at for at in positions[1:] if not header[at]]:
        line = above + kept[frame[unnamed[0]].notna().argmax()] + 1
        raise DisvaeError(
            f"{path}, line {line}: cell {unnamed[0] + 1} has no name in the header on line {header_line}. "
            "Name that column, or quote cells that contain the separator."
        )
    sheet = Sheet(path, frame[positions], names, options.missing)
    sheet.lines, sheet.annotations = above + kept + 1, annotations
    sheet.mark, sheet.mark_is_shown = mark, bool(shown)
    sheet.as_written = lambda some: parse(dtype=object, na_filter=False, usecols=some).iloc[kept]

    def file_cells() -> Written:
        stream.seek(0)
        whole = stream.buffer.read().decode()
        newline = next((end for end in ("\r\n", "\n", "\r") if end in whole), "\n")
        columns = dict(zip(sheet.names, positions, strict=True))
        return Written(split_cells(whole, separator), above + kept, columns, separator, mark, newline, encoding)

    sheet.file_cells = file_cells
    return sheet


def _separator(lines: list[str]) -> str:
    from clevercsv import Detector

    body = [line for line in lines if line.strip() and not line.startswith(COMMENTS)][:DIALECT_LINES]
    sample = "".join(line[: DIALECT_CHARACTERS // len(body)].strip(" \n") + "\n" for line in body)
    found = Detector().detect(sample, delimiters=SEPARATORS) if body else None
    return found.delimiter if found and found.delimiter in SEPARATORS else ","


def _data_rows(frame: Any, path: Path, above: int) -> np.ndarray:
    """Without blank rows, comments, a first row of dashes that stand for units, and a last row of totals."""
    counts = frame.notna().sum(axis=1).to_numpy()
    first = frame[0]
    is_data = counts > 0
    if first.dtype.kind == "O" and frame.shape[1] > 1:
        is_comment = first.astype(str).str.startswith(COMMENTS).to_numpy(bool) & (counts == 1)
        is_data &= ~is_comment
    rows = np.flatnonzero(is_data)
    if len(rows) > 1 and frame.shape[1] > 1 and set(frame.iloc[rows[0]].dropna()) == {"-"}:
        notes.warning(f"{path}, line {above + rows[0] + 1} holds only dashes, and is left out.")
        rows = rows[1:]
    if len(rows) > 1 and _TOTAL.fullmatch(str(first.iat[rows[-1]]).strip()):
        notes.warning(f"{path}, line {above + rows[-1] + 1} is a row of totals, and is left out.")
        return rows[:-1]
    return rows
