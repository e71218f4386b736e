"""A table's named columns, from whichever source: data, labels, latents or pairs."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from disvae_cli.config.errors import DisvaeError, suggestion
from disvae_cli.data.read_errors import MOST_COLUMNS
from disvae_cli.data.tables.cells import NUMBERS, as_float, is_number, name_finder, plain_number, shown_mark, unguarded
from disvae_cli.data.tables.written import Written, quoted


class Sheet:
    """Wraps a data frame. A text file's reader also sets the attributes below."""

    lines: np.ndarray | None = None  # the number that a spreadsheet shows beside each row
    mark, mark_is_shown = ".", True  # the decimal one
    as_written: Callable[[list[int]], Any] | None = None  # some columns again, as text, so that 007 stays 007
    file_cells: Callable[[], Written] | None = None
    annotations: Sequence[str] = ()  # the columns that the file itself marks as no measurement

    def __init__(self, path: object, frame: Any, header: Sequence[str] | None, missing: Sequence[str] = ()) -> None:
        self.path, self._frame, self._missing = path, frame, set(missing)
        self.has_header = header is not None
        self._positions = dict(zip(column_names(path, header, frame.shape[1]), frame.columns, strict=True))
        self.names = tuple(self._positions)
        # The source's own index, which is no input. pandas and R save it as a first column with no name.
        self.row_names = self.names[:1] if header and not header[0] else ()
        self._texts: dict[int, list[str]] = {}
        self._missing_numbers = [as_float(cell, ".") for cell in missing if is_number(cell)]

    def __len__(self) -> int:
        return len(self._frame)

    def where(self, row: int, name: str) -> str:
        place = f"row {row}" if self.lines is None else f"line {self.lines[row]}"
        return f"{self.path}, {place}, column '{name}'"

    def require(self, name: str) -> str:
        """The column of this name, in any letter case."""
        if name in self._positions:
            return name
        if alike := name_finder(self.names)(name):
            return alike
        raise DisvaeError(f"{self.path} has no column '{name}'. {suggestion(name, self.names[:40])}")

    def stated_inputs(self) -> Sequence[str] | None:
        """Where the source itself says which columns are the data."""
        return None

    def text(self, name: str) -> list[str]:
        position = self._positions[self.require(name)]
        if position not in self._texts:
            words = [at for at, kind in self._frame.dtypes.items() if kind.kind not in "iuf" and at not in self._texts]
            wanted = sorted({position, *words})
            if self.as_written:
                frame = self.as_written(wanted)
            else:
                frame = self._frame[wanted].astype(object).where(lambda cells: cells.notna(), "")
            for at in wanted:
                cells = (unguarded(str(cell).strip()) for cell in frame[at].tolist())
                self._texts[at] = ["" if cell in self._missing else cell for cell in cells]
        return self._texts[position]

    def numbers(self, name: str) -> np.ndarray | None:
        """The column as float64, with NaN for missing cells; None if it is text."""
        column = self._frame[self._positions[self.require(name)]]
        if column.dtype.kind in "biuf":
            return self._without_missing(column.to_numpy(np.float64, na_value=np.nan))
        cells, spelled = self.text(name), {}
        for cell in dict.fromkeys(cells):
            if (plain := plain_number(cell)) is None:
                return None
            spelled[cell] = plain
        mark = self._decimal_mark(name, {cell: plain for cell, plain in spelled.items() if plain})
        values = {cell: as_float(plain, mark) for cell, plain in spelled.items()}
        return self._without_missing(np.array([values[cell] for cell in cells], np.float64))

    def sparse(self, names: Sequence[str]) -> Any:
        """These columns as a CSR matrix, if that is how they are held."""
        return None

    def written(self) -> Written:
        """The cells of its text file, or else as a CSV file would spell them."""
        if self.file_cells:
            return self.file_cells()
        cells = np.empty((1 + len(self), len(self.names)), object)
        for at, name in enumerate(self.names):
            cells[:, at] = [quoted(name), *self._spelt(name)]
        cells = cells if self.has_header else cells[1:]
        rows = np.arange(len(cells) - len(self), len(cells))
        return Written(cells, rows, {name: at for at, name in enumerate(self.names)})

    def _spelt(self, name: str) -> list[str]:
        column = self._frame[self._positions[name]]
        return [quoted(cell) for cell in column.astype(str).mask(column.isna(), "")]

    def first_text_row(self, name: str) -> int:
        """The row that makes a text column text."""
        return next(row for row, cell in enumerate(self.text(name)) if plain_number(cell) is None)

    def _without_missing(self, numbers: np.ndarray) -> np.ndarray:
        return np.where(np.isin(numbers, self._missing_numbers), np.nan, numbers) if self._missing_numbers else numbers

    def _decimal_mark(self, name: str, spelled: dict[str, str]) -> str:
        if mark := shown_mark(spelled.values()):
            return mark
        other_mark = "," if self.mark == "." else "."
        doubtful = next((cell for cell in spelled if other_mark in cell), None)
        if all(map(NUMBERS[self.mark].fullmatch, spelled.values())) and (self.mark_is_shown or doubtful is None):
            return self.mark
        cell = doubtful or next(iter(spelled))
        raise DisvaeError(
            f"{self.where(self.text(name).index(cell), name)}: cannot tell which mark is the decimal one in '{cell}'. "
            "Save the file with commas between cells, decimal points, and no thousands separators."
        )


def check_shape(path: object, shape: tuple[int, int]) -> None:
    if not all(shape) or shape[1] > MOST_COLUMNS:
        raise DisvaeError(f"{path} is {shape}. A table needs a row, and 1 to {MOST_COLUMNS:,} columns.")


def column_names(path: object, header: Sequence[str] | None, count: int) -> list[str]:
    names = [f"column_{at + 1}" for at in range(count)] if header is None else list(header)
    if names and not names[0]:
        names[0] = "index" if "id" in names else "id"  # pandas and R leave the row names' column unnamed
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise DisvaeError(f"{path} has more than one column named '{repeated[0]}'. Rename one.")
    return names


class MatrixSheet(Sheet):
    """An N x F array or sparse matrix of inputs, beside a data frame of whatever else is known of its rows."""

    def __init__(
        self, path: object, matrix: Any, header: Sequence[str] | None, about: Any = None, missing: Sequence[str] = ()
    ) -> None:
        import pandas as pd

        check_shape(path, matrix.shape)
        self._matrix = matrix.tocsr() if hasattr(matrix, "tocsr") else np.asarray(matrix)
        self._columns = {name: at for at, name in enumerate(column_names(path, header, matrix.shape[1]))}
        about = pd.DataFrame(index=range(matrix.shape[0])) if about is None else about
        about = about[[name for name in about if name not in self._columns]]
        super().__init__(path, about.set_axis(range(about.shape[1]), axis=1), list(about), missing)
        self.has_header, self.names = header is not None, (*self.names, *self._columns)

    def require(self, name: str) -> str:
        return name if name in self._columns else super().require(name)

    def stated_inputs(self) -> Sequence[str]:
        return list(self._columns)

    def numbers(self, name: str) -> np.ndarray | None:
        if (name := self.require(name)) not in self._columns:
            return super().numbers(name)
        return self._without_missing(self._column(name).astype(np.float64))

    def _column(self, name: str) -> np.ndarray:
        column = self._matrix[:, [self._columns[name]]]
        return np.ravel(column if isinstance(column, np.ndarray) else column.toarray())

    def _spelt(self, name: str) -> list[str]:
        if name not in self._columns:
            return super()._spelt(name)
        return [cell.removesuffix(".0") for cell in self._column(name).astype(str).tolist()]

    def text(self, name: str) -> list[str]:
        if self.require(name) not in self._columns:
            return super().text(name)
        return [f"{value:.17g}" for value in cast(np.ndarray, self.numbers(name))]

    def sparse(self, names: Sequence[str]) -> Any:
        if isinstance(self._matrix, np.ndarray) or not self._columns.keys() >= set(names):
            return None
        if list(names) == list(self._columns):
            return self._matrix
        return self._matrix[:, [self._columns[name] for name in names]]
