"""Tables: which columns are inputs, ids and labels, and the inputs' standardisation."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from disvae_cli.config.data_options import DataOptions
from disvae_cli.config.errors import DisvaeError, examples, notes
from disvae_cli.data.arrays.containers import StoredArray
from disvae_cli.data.dataset import Dataset
from disvae_cli.data.labels import factors_from_sheet
from disvae_cli.data.limits import MOST_COLUMNS
from disvae_cli.data.rows import hold_out
from disvae_cli.data.tables.sheet import Sheet
from disvae_cli.data.tables.sheet_layout import is_id_name
from disvae_cli.records.factors import MOST_WHOLE_LEVELS
from disvae_cli.records.preprocessing import Preprocessing

FEWEST_TO_JUDGE = 20  # fewer rows than this may all be odd ones
SUFFIXES = (".csv", ".tsv", ".tab", ".txt")
_QUANTITY = re.compile(r"[-+(]?[^\w\s]?\s?[-+]?\d[\d.,]*([eE][-+]?\d+)?\s?\D{0,4}")  # 1.5, $3, 12%, 4 kg, (2.5)


class ArraySheet(Sheet):
    """An N x F array, read as a table. It has a header only if it came from a data frame."""

    def __init__(self, array: StoredArray, header: Sequence[str] = ()) -> None:
        if not all(array.shape) or array.shape[1] > MOST_COLUMNS:
            raise DisvaeError(f"{array.name} is {array.shape}. A table needs a row, and 1 to {MOST_COLUMNS:,} columns.")
        self.path, self.has_header, self._values = array.name, bool(header), array.read()  # type: ignore[assignment]
        self._positions = {header[at] if header else f"column_{at + 1}": at for at in range(array.shape[1])}
        if len(self._positions) < array.shape[1]:
            raise DisvaeError(f"{array.name} has two columns of one name. Rename one.")
        self.names = tuple(self._positions)

    def __len__(self) -> int:
        return len(self._values)

    def where(self, row: int, name: str) -> str:
        return f"{self.path}, row {row}, {name}"

    def numbers(self, name: str) -> np.ndarray:
        return self._values[:, self._positions[name]].astype(np.float64)

    def text(self, name: str) -> list[str]:
        return [f"{value:.17g}" for value in self.numbers(name)]


def load_table(
    source: str, sheet: Sheet, options: DataOptions, trained: Preprocessing | None, holdout: float
) -> tuple[Dataset, DataOptions]:
    """Also gives the options with only those column names that are left for a label file."""
    own = {name.casefold(): name for name in sheet.names}

    def present(names: Sequence[str]) -> list[str]:
        return [own[name.casefold()] for name in names if name.casefold() in own]

    # A column that had a role in training keeps it, and may be absent from new data.
    before = trained or Preprocessing(())
    had_roles = {name.casefold() for name in (before.id_column or "", *before.factor_columns, *before.ignore_columns)}
    spare_id, spare_labels, spare_ignored = (
        tuple(name for name in given if name.casefold() not in own and name.casefold() not in had_roles)
        for given in ([options.id_column or ""], options.factor_columns, options.ignore_columns)
    )
    for name in () if options.factors else filter(None, (*spare_id, *spare_labels, *spare_ignored)):
        sheet.require(name)
    labels = present(options.factor_columns or before.factor_columns)
    ignored = present((*options.ignore_columns, *before.ignore_columns))
    labels = [name for name in labels if name not in present(options.ignore_columns)]
    taken = {*labels, *ignored, *present(before.columns)}
    id_column = own.get((options.id_column or before.id_column or "").casefold())
    id_column = id_column or _find_ids(sheet, [name for name in sheet.names if name not in taken])

    reserved = {*labels, *ignored, id_column}
    free = [name for name in sheet.names if name not in reserved]
    if trained:
        inputs = _trained_inputs(sheet, trained, free)
    else:
        is_input = {name: _is_input(sheet, name) for name in free}
        inputs = [name for name in free if is_input[name]]
        texts = [name for name in free if not is_input[name]]
        labels = labels or [name for name in texts if _looks_like_labels(sheet, name)]
        if dropped := [name for name in texts if name not in labels]:
            notes.warning(f"Left out columns of {sheet.path} that hold no numbers: {examples(dropped, 12)}")
    if not inputs:
        raise DisvaeError(f"{sheet.path} has no column of numbers to learn from. It has {examples(sheet.names)}")

    items, form = _standardise(sheet, inputs, trained, hold_out(len(sheet), holdout)[0])
    if not trained:
        form = replace(form, id_column=id_column, factor_columns=tuple(labels), ignore_columns=tuple(ignored))
    fingerprint = hashlib.sha256(items.data)
    fingerprint.update(repr((form.centre, form.spread)).encode())
    factors = factors_from_sheet(sheet, labels) if labels else None
    names = _ids(sheet, id_column) if id_column else None
    dataset = Dataset(
        source, items, form, fingerprint.hexdigest(), factors, names, foreign=_foreign(items, form) if trained else None
    )
    return dataset, replace(options, factor_columns=spare_labels, ignore_columns=spare_ignored)


def _find_ids(sheet: Sheet, names: Sequence[str]) -> str | None:
    """A column that is headed like an id, or a first column of text, provided that it never repeats."""
    for name in [*filter(is_id_name, names), *names[:1]]:
        numbers = sheet.numbers(name)
        if numbers is None:
            plausible = is_id_name(name) or not _holds_quantities(sheet, name)
        else:
            plausible = is_id_name(name) and bool((np.floor(numbers) == numbers).all())
        if plausible and len(set(sheet.text(name)) - {""}) == len(sheet):
            return name
    return None


def _ids(sheet: Sheet, name: str) -> list[str]:
    ids = sheet.text(name)
    if len(set(ids) - {""}) < len(ids):
        counts = Counter(ids)
        row = max(row for row, cell in enumerate(ids) if not cell or counts[cell] > 1)
        raise DisvaeError(
            f"{sheet.where(row, name)}: the id '{ids[row]}' is blank or repeated. "
            "Give each row its own id, or name this column in --factor-columns instead."
        )
    return ids


def _holds_quantities(sheet: Sheet, name: str) -> bool:
    cells = [cell for cell in sheet.text(name)[:1000] if cell]
    return sum(bool(_QUANTITY.fullmatch(cell)) for cell in cells) * 2 >= len(cells)


def _is_input(sheet: Sheet, name: str) -> bool:
    """A column of numbers with a stray word in it counts, so that it is refused and not quietly dropped."""
    numbers = sheet.numbers(name)
    return _holds_quantities(sheet, name) if numbers is None else not np.isnan(numbers).all() or not sheet.has_header


def _looks_like_labels(sheet: Sheet, name: str) -> bool:
    return 1 < len(set(sheet.text(name))) <= min(MOST_WHOLE_LEVELS, len(sheet) / 2)


def _trained_inputs(sheet: Sheet, trained: Preprocessing, free: list[str]) -> list[str]:
    """The model's columns by name, in any order. Where either side has no names, the `free` ones by position."""
    if sheet.has_header:
        own = {name.casefold(): name for name in sheet.names} | {name: name for name in sheet.names}
        missing = [name for name in trained.columns if name.casefold() not in own]
        if not missing:
            return [own.get(name) or own[name.casefold()] for name in trained.columns]
        if not all(re.fullmatch(r"column_\d+", name) for name in trained.columns):
            raise DisvaeError(
                f"{sheet.path} lacks {len(missing)} of the columns that the model was trained on: {examples(missing)}\n"
                f"It has {examples(sheet.names)}"
            )
    if len(free) != len(trained.columns):
        raise DisvaeError(f"{sheet.path} has {len(free)} columns, but the model was trained on {len(trained.columns)}.")
    return free


def _standardise(
    sheet: Sheet, inputs: Sequence[str], trained: Preprocessing | None, fitted: np.ndarray
) -> tuple[np.ndarray, Preprocessing]:
    items = np.empty((len(sheet), len(inputs)), np.float32)
    scales = []
    for at, name in enumerate(inputs):
        numbers = _finite_numbers(sheet, name)
        with np.errstate(over="ignore", invalid="ignore"):
            centre, spread = (trained.centre[at], trained.spread[at]) if trained else _moments(numbers[fitted])
            items[:, at] = standardised = ((numbers - centre) / spread).astype(np.float32)
        if not (np.isfinite(spread) and np.isfinite(standardised).all()):
            raise DisvaeError(f"{sheet.where(int(np.abs(numbers).argmax()), name)}: the number is too large to use.")
        scales.append((centre, spread, float(numbers[fitted].min()), float(numbers[fitted].max())))
    centres, spreads, least, most = zip(*scales, strict=True)
    form = trained or Preprocessing((len(inputs),), tuple(inputs), centres, spreads, least=least, most=most)
    items[:, np.equal(form.least, form.most)] = 0  # the model has learnt nothing about a column that was constant
    return items, form


def _foreign(items: np.ndarray, form: Preprocessing) -> str | None:
    """Names the columns in other units: with many rows far outside the training range, or all in a speck of it."""
    low, high = (np.subtract(ends, form.centre) / form.spread for ends in (form.least, form.most))
    beyond, enough = np.maximum(low - items, items - high), len(items) >= FEWEST_TO_JUDGE
    outside = (beyond > (high - low) * (0.5 if enough else 10)).mean(0) > 1 / 3
    spans = np.ptp(items, axis=0)
    odd = np.flatnonzero(outside | (enough & (spans > 0) & (spans < 0.02)))
    if not len(odd):
        return None
    at, more = odd[0], f"; likewise {examples(form.columns[at] for at in odd[1:])}" if len(odd) > 1 else ""
    least, most = np.quantile(items[:, at], [0, 1]) * form.spread[at] + form.centre[at]
    return (
        f"its column '{form.columns[at]}' runs from {least:.4g} to {most:.4g}, "
        f"and in training from {form.least[at]:.4g} to {form.most[at]:.4g}{more}"
    )


def _moments(numbers: np.ndarray) -> tuple[float, float]:
    """A constant column is left at zero, where dividing by its rounding errors would make noise of it."""
    if numbers.min() == numbers.max():
        return float(numbers[0]), 1.0
    return float(numbers.mean()), float(numbers.std()) or 1.0


def _finite_numbers(sheet: Sheet, name: str) -> np.ndarray:
    advice = "Correct it, or leave the column out with --ignore-columns or --factor-columns."
    if (numbers := sheet.numbers(name)) is None:
        row = sheet.first_text_row(name)
        raise DisvaeError(f"{sheet.where(row, name)}: '{sheet.text(name)[row][:80]}' is not a number. {advice}")
    if (bad := ~np.isfinite(numbers)).any():
        more = f", as are {bad.sum() - 1:,} more below it" if bad.sum() > 1 else ""
        raise DisvaeError(
            f"{sheet.where(int(bad.argmax()), name)}: the value is missing, NaN or infinite{more}. {advice}"
        )
    return numbers
