"""Finds a table in the first rows of a text file: its separator, its header and its decimal mark."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

SEPARATORS = "\t;|,"  # a tie goes to the earlier one, as commas also occur in numbers and in prose

_ID_NAME = re.compile(r"(image|img|sample|row|item)?[ _]?(ids?|file[ _]?(name|path)?|path|name)|image|img|index", re.I)
_EXPONENT = r"(?:[eE][-+]?\d+)?"
POINT_NUMBER = re.compile(rf"[-+]?(?:(?:[1-9]\d{{0,2}}(?:,\d{{3}})+|\d+)(?:\.\d*)?|\.\d+){_EXPONENT}", re.ASCII)
COMMA_NUMBER = re.compile(rf"[-+]?(?:(?:[1-9]\d{{0,2}}(?:\.\d{{3}})+|\d+)(?:,\d*)?|,\d+){_EXPONENT}", re.ASCII)


@dataclass(frozen=True)
class Layout:
    separator: str
    header: list[str]  # padded with "" to the widest row; all "" where the file has no header
    rows_above: int  # the rows before the first row of data
    decimal: str | None  # "." or ",", where the file shows which

    @property
    def likely_decimal(self) -> str:
        """Spreadsheets put semicolons between cells where the decimal mark is a comma."""
        return self.decimal or ("," if self.separator == ";" else ".")


def is_id_name(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(name))


def is_number(cell: str) -> bool:
    return bool(POINT_NUMBER.fullmatch(cell) or COMMA_NUMBER.fullmatch(cell))


def find_layout(lines: list[str]) -> Layout | None:
    """None if every line is blank."""
    split = {separator: _split(lines, separator) for separator in SEPARATORS}
    agreement = {separator: _agreement(rows) for separator, rows in split.items()}
    separator = max(agreement, key=agreement.__getitem__)
    rows = split[separator]
    if not any(map(any, rows)):
        return None
    top = _header_row(rows)
    header = rows[top]
    if _is_data(header, next(filter(any, rows[top + 1 :]), [])):
        header, top = [], top - 1
    width = max(map(len, rows[max(top, 0) :]))
    return Layout(separator, header + [""] * (width - len(header)), top + 1, _decimal(rows[top + 1 :]))


def _split(lines: list[str], separator: str) -> list[list[str]]:
    return [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=separator, skipinitialspace=True)]


def _agreement(rows: list[list[str]]) -> int:
    """How many rows have the usual number of cells, if that is more than one."""
    widths = Counter(len(row) for row in rows if any(row))
    width, count = max(widths.items(), key=lambda entry: entry[::-1], default=(1, 0))
    return count if width > 1 else 0


def _header_row(rows: list[list[str]]) -> int:
    """The first row that reaches as far right as the data does. A title stops short."""
    reach = {at: max(n for n, cell in enumerate(row) if cell) for at, row in enumerate(rows) if any(row)}
    usual = sorted(reach.values())[len(reach) * 3 // 4]
    top = next(at for at in reach if reach[at] >= usual)
    if top - 1 in reach and any(map(is_number, rows[top])):
        return top - 1  # this is data already, under a header that is too short for it
    return top


def _is_data(first: list[str], second: list[str]) -> bool:
    """Whether the first row is no header. Numbers can head columns too, as years, wavelengths or pandas' 0, 1, 2."""
    numbers = [cell for cell in first if is_number(cell)]
    words = [cell for cell in first if cell and not is_number(cell)]
    if (
        not numbers
        or any(map(is_id_name, words))
        or (len(numbers) > 1 and numbers == list(map(str, range(len(numbers)))))
    ):
        return False
    if words and list(map(is_number, first)) != list(map(is_number, second)):
        return False
    return not (_is_series(first) and len(numbers) >= (2 if words else 4) and not _is_series(second))


def _is_series(row: list[str]) -> bool:
    values = [float(cell.replace(",", "")) for cell in row if POINT_NUMBER.fullmatch(cell)]
    steps = {f"{later - earlier:.6g}" for earlier, later in pairwise(values)}
    return len(steps) == 1 and values[1] > values[0] and (len(values) > 2 or steps == {"1"})


def _decimal(rows: list[list[str]]) -> str | None:
    """1,5 and 1,234.5 show the mark. 1,234 and 1.234 do not."""
    numbers = [cell for row in rows for cell in row[:200] if is_number(cell)]
    marks = {"." for cell in numbers if not COMMA_NUMBER.fullmatch(cell)}
    marks |= {"," for cell in numbers if not POINT_NUMBER.fullmatch(cell)}
    return marks.pop() if len(marks) == 1 else None
