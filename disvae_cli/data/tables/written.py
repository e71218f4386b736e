"""A table's cells as its file spells them, so that it can be written back with only some of them changed."""

import re
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Written:
    cells: np.ndarray  # lines x cells of text, with its quotes and spaces; None beyond the end of a short line
    rows: np.ndarray  # where each row of data is, among the titles, header and comments
    columns: dict[str, int]
    separator: str = ","
    mark: str = "."  # the decimal one
    newline: str = "\r\n"
    encoding: str = "utf_8"
    is_transposed: bool = False  # the file's lines are the columns of `cells`

    def text(self, rows: np.ndarray) -> str:
        """The whole file if these are all its rows; otherwise its header, and these rows."""
        cells = self.cells
        if not np.array_equal(rows, np.arange(len(self.rows))):
            cells = cells[np.r_[: self.rows[0], self.rows[rows]]]
        lines = (cells.T if self.is_transposed else cells).tolist()
        for line in lines:
            while line and line[-1] is None:
                line.pop()
        return "".join(self.separator.join(cell or "" for cell in line) + self.newline for line in lines)


def split_cells(text: str, separator: str) -> np.ndarray:
    """Unlike the csv module, this keeps each cell's quotes and spaces."""
    between, padding = (" \t", "[ \t]*") if separator == " " else (separator, " *")
    pattern = rf'({padding}(?:"[^"]*")*[^{between}\r\n]*)(?:([{between}])|\r\n?|\n|\Z)'
    lines: list[list[str]] = [[]]
    for match in re.finditer(pattern, text):
        lines[-1].append(match[1])
        if not match[2]:
            lines.append([])
    lines.pop()
    if lines[-1] == [""]:  # the empty match at the end of the text
        lines.pop()
    cells = np.full((len(lines), max(map(len, lines))), None)
    for at, line in enumerate(lines):
        cells[at, : len(line)] = line
    return cells


def quoted(cell: str, separator: str = ",") -> str:
    needs_quotes = separator in cell or re.search(r'["\r\n]', cell)
    return '"' + cell.replace('"', '""') + '"' if needs_quotes else cell
