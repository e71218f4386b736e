"""The one reader for CSV and TSV files: tables, labels, latents and pairs."""

import csv
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from disvae_cli.config.errors import DisvaeError, notes, suggestion
from disvae_cli.data.limits import MOST_COLUMNS, MOST_TABLE_BYTES
from disvae_cli.data.tables.sheet_layout import COMMA_NUMBER, POINT_NUMBER, Layout, find_layout, is_number

HEAD_LINES, HEAD_CHARACTERS = 200, 4 << 20
MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?"})
_TRUTH = {"true": "1", "false": "0"}
_OTHER_MARK = {".": ",", ",": "."}
# Typeset minus signs, and the spaces and apostrophes that group thousands.
_MINUS = str.maketrans("\u2212\u2013", "--")
_GROUPING = re.compile(r"(?<=\d)[ '\u00a0\u2009\u2019\u202f](?=\d{3}(?!\d))")
_TOTAL = re.compile(r"((grand )?totals?|sum):?", re.I)
_FORMULA_GUARD = re.compile(r"^'(?=[=+\-@])")


class Sheet:
    """A table's named columns. Blank rows, and whatever stands above the header, are left out."""

    def __init__(self, path: Path, layout: Layout) -> None:
        self.path, self._layout = path, layout
        self.has_header = any(layout.header)
        frame = self._parse(na_values=[""], decimal=layout.likely_decimal)
        self._rows = np.flatnonzero(frame.notna().any(axis=1))
        if len(self._rows) > 1 and _TOTAL.fullmatch(str(frame.iat[self._rows[-1], 0]).strip()):
            notes.warning(f"{path}, line {self.line(-1)} is a row of totals, and is left out.")
            self._rows = self._rows[:-1]
        self._frame = frame.iloc[self._rows]
        self._texts: dict[int, list[str]] = {}
        used = self._frame.notna().any(axis=0).tolist()
        self._positions = self._name_columns([at for at, name in enumerate(layout.header) if name or used[at]])
        self.names = tuple(self._positions)

    def __len__(self) -> int:
        return len(self._rows)

    def line(self, row: int) -> int:
        """The number that a spreadsheet shows beside this row."""
        return self._layout.rows_above + int(self._rows[row]) + 1

    def where(self, row: int, name: str) -> str:
        return f"{self.path}, line {self.line(row)}, column '{name}'"

    def require(self, name: str) -> str:
        """The column of this name, in any letter case."""
        if name in self._positions:
            return name
        if len(alike := [own for own in self.names if own.casefold() == name.casefold()]) == 1:
            return alike[0]
        raise DisvaeError(f"{self.path} has no column '{name}'. {suggestion(name, self.names[:40])}")

    def text(self, name: str) -> list[str]:
        """The cells as they were written, so that 007 stays 007."""
        position = self._positions[self.require(name)]
        if position not in self._texts:
            kinds = self._frame.dtypes.items()
            wanted = {position} | {at for at, kind in kinds if kind.kind not in "iuf" and at not in self._texts}
            frame = self._parse(dtype=object, na_filter=False, usecols=sorted(wanted)).iloc[self._rows]
            for at in wanted:
                self._texts[at] = [_unguard(cell.strip()) for cell in frame[at].tolist()]
        return self._texts[position]

    def numbers(self, name: str) -> np.ndarray | None:
        """The column as float64, with NaN for blanks; None if it is text."""
        column = self._frame[self._positions[self.require(name)]]
        if column.dtype.kind in "biuf":
            return column.to_numpy(np.float64)
        cells = self.text(name)
        spelled = {}
        for cell in dict.fromkeys(cells):
            if (plain := _plain_number(cell)) is None:
                return None
            spelled[cell] = plain
        mark = self._decimal_mark(name, {cell: plain for cell, plain in spelled.items() if plain})
        grouping = _OTHER_MARK[mark]
        values = {
            cell: float(plain.replace(grouping, "").replace(",", ".") or "nan") for cell, plain in spelled.items()
        }
        return np.array([values[cell] for cell in cells], np.float64)

    def first_text_row(self, name: str) -> int:
        """The row that makes a text column text."""
        return next(row for row, cell in enumerate(self.text(name)) if _plain_number(cell) is None)

    def _decimal_mark(self, name: str, spelled: dict[str, str]) -> str:
        fits = {
            mark: all(map(pattern.fullmatch, spelled.values()))
            for mark, pattern in ((".", POINT_NUMBER), (",", COMMA_NUMBER))
        }
        likely = self._layout.likely_decimal
        doubtful = next((cell for cell in spelled if _OTHER_MARK[likely] in cell), None)
        if fits["."] != fits[","]:
            return "." if fits["."] else ","
        if fits["."] and (self._layout.decimal or doubtful is None):
            return likely
        cell = doubtful or next(iter(spelled))
        raise DisvaeError(
            f"{self.where(self.text(name).index(cell), name)}: cannot tell which mark is the decimal one in '{cell}'. "
            "Save the file with commas between cells, decimal points, and no thousands separators."
        )

    def _name_columns(self, positions: list[int]) -> dict[str, int]:
        names = [_unguard(self._layout.header[at]) for at in positions]
        for at, name in zip(positions[1:], names[1:], strict=True):
            if self.has_header and not name:
                row = int(self._frame[at].notna().argmax())
                raise DisvaeError(
                    f"{self.path}, line {self.line(row)}: cell {at + 1} has no name in the header on line "
                    f"{self._layout.rows_above}. Name that column, or quote cells that contain the separator."
                )
        if not self.has_header:
            names = [f"column_{at + 1}" for at in positions]
        elif not names[0]:
            names[0] = "index" if "id" in names else "id"  # pandas and R leave the row names' column unnamed
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise DisvaeError(f"{self.path} has more than one column named '{repeated[0]}'. Rename one.")
        return dict(zip(names, positions, strict=True))

    def _parse(self, **how: Any) -> Any:
        import pandas as pd

        layout = self._layout
        with _reading(self.path) as stream, warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # mixed columns are read again, as text
            for _ in islice(csv.reader(stream, delimiter=layout.separator, skipinitialspace=True), layout.rows_above):
                pass
            try:
                return pd.read_csv(
                    stream,
                    sep=layout.separator,
                    names=range(len(layout.header)),
                    index_col=False,
                    skipinitialspace=True,
                    skip_blank_lines=False,
                    keep_default_na=False,
                    **how,
                )
            except pd.errors.ParserError as error:
                if found := re.search(r"in line (\d+), saw (\d+)", str(error)):
                    line = int(found[1]) + layout.rows_above
                    cause = f"line {line} has {found[2]} cells, more than the header"
                else:
                    cause = "a quotation mark is never closed" if "EOF" in str(error) else "its rows differ in length"
                raise DisvaeError(f"Cannot read {self.path} as a table: {cause}.") from None


def read_sheet(path: str | Path) -> Sheet:
    path = Path(path)
    with _reading(path) as stream:
        if path.stat().st_size > MOST_TABLE_BYTES:
            raise DisvaeError(f"{path} is over the limit of {MOST_TABLE_BYTES >> 30} GB for a table. Save it as .npy.")
        head = stream.read(HEAD_CHARACTERS)
        if "\0" in head:
            raise DisvaeError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.")
        lines = head.split("\n", HEAD_LINES)
        whole = len(lines) <= HEAD_LINES and len(head) < HEAD_CHARACTERS
        layout = find_layout([line + "\n" for line in (lines if whole else lines[:-1] or lines)])
    if layout and len(layout.header) > MOST_COLUMNS:
        raise DisvaeError(f"{path} has {len(layout.header):,} columns. The limit is {MOST_COLUMNS:,}.")
    if layout is None or not len(sheet := Sheet(path, layout)):
        raise DisvaeError(f"{path} has no rows of data.")
    if not sheet.has_header:
        notes.info(f"{path} starts with numbers, so it is read as having no header: its columns are column_1 and on.")
    elif any(map(is_number, sheet.names)):
        notes.info(f"{path}, line {layout.rows_above} is read as the header, although it holds numbers.")
    return sheet


@contextmanager
def _reading(path: Path) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig") as stream:
            yield stream
    except UnicodeDecodeError:
        raise DisvaeError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except OSError as error:
        raise DisvaeError(f"Cannot read {path}: {error.strerror}.") from None
    except (csv.Error, OverflowError) as error:
        raise DisvaeError(f"Cannot read {path} as a table: {error}.") from None


def _unguard(cell: str) -> str:
    """Drop the apostrophe that stops a spreadsheet from running a cell as a formula."""
    return _FORMULA_GUARD.sub("", cell) if cell.startswith("'") else cell


def _plain_number(cell: str) -> str | None:
    """The cell in digits, sign and marks alone; "" if it says that the value is missing; None if it is text."""
    if (lower := cell.lower()) in MISSING:
        return ""
    plain = _TRUTH.get(lower) or _GROUPING.sub("", cell.translate(_MINUS))
    return plain if is_number(plain) else None
