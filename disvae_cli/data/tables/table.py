"""From a sheet to standardised rows."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from disvae_cli.config.data_options import DataOptions
from disvae_cli.config.errors import DisvaeError, examples
from disvae_cli.data.dataset import Dataset, Items
from disvae_cli.data.labels import factors_from_sheet
from disvae_cli.data.rows import hold_out, random_rows
from disvae_cli.data.tables.columns import Column, describe_column, find_sentinel
from disvae_cli.data.tables.roles import Roles, assign_roles
from disvae_cli.data.tables.sheet import Sheet
from disvae_cli.records.factors import MISSING_LABELS, text_factor
from disvae_cli.records.preprocessing import WILD, Preprocessing

FEWEST_TO_JUDGE = 20  # fewer rows than this may all be odd ones
SPARSE_SAMPLE_VALUES = 1 << 26  # a sparse matrix's scale comes from as many rows as hold this many cells
MOST_CLASSES = 256
ADVICE = "Correct it, or name it with --missing, or leave the column out with --ignore-columns or --factor-columns."


@dataclass(frozen=True)
class SparseRows:
    """Made dense and standardised a batch at a time."""

    matrix: Any
    centre: np.ndarray
    scale: np.ndarray

    def __len__(self) -> int:
        return self.matrix.shape[0]

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray:
        return (self.matrix[rows].toarray().astype(np.float32, copy=False) - self.centre) * self.scale


def load_table(
    source: str,
    sheet: Sheet,
    options: DataOptions,
    trained: Preprocessing | None,
    holdout: float,
    labels: Sequence[str] = (),
) -> tuple[Dataset, DataOptions]:
    """Also gives the options with only those column names that are left for a label file."""
    roles, fitted = assign_roles(sheet, options, trained, labels), hold_out(len(sheet), holdout)[0]
    classes = set() if trained else {sheet.require(name) for name in options.categorical}
    texts = (
        trained.texts
        if trained
        else tuple(_class_names(sheet, name) if name in classes else () for name in roles.inputs)
    )
    foreign: list[str] = []
    if (matrix := sheet.sparse(roles.inputs)) is None:
        values = np.empty((len(sheet), len(roles.inputs)), order="F")
        for at, (name, own) in enumerate(zip(roles.inputs, texts, strict=True)):
            values[:, at] = _cells(sheet, name, own, options, foreign)
        if foreign and not trained:
            raise DisvaeError(foreign[0] + ".")
    else:
        if not np.isfinite(matrix.data).all():
            raise DisvaeError(f"{sheet.path} is sparse, and holds NaN or infinity. Fill those cells, or make it dense.")
        values = matrix[fitted[random_rows(len(fitted), SPARSE_SAMPLE_VALUES // matrix.shape[1], 0)]].toarray(order="F")
        fitted = np.arange(len(values))
    form = trained or _fit_form(values, fitted, roles, options, classes, texts)

    # The model learns nothing of a column that was constant, so new data must not move it.
    centre, spread = np.array(form.centre), np.where(np.equal(form.least, form.most), np.inf, form.spread)
    standardised = np.empty(values.shape, np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        for part in np.array_split(np.arange(values.shape[1]), 1 + values.size // (1 << 22)):
            standardised[:, part] = ((values[:, part] - centre[part]) / spread[part]).clip(-1e30, 1e30)
    for at in np.flatnonzero(~np.isfinite(form.spread)).tolist():
        raise DisvaeError(
            f"{sheet.where(int(np.nanargmax(np.abs(values[:, at]))), roles.inputs[at])}: "
            "the number is too large to use."
        )
    if not trained:
        form = replace(form, has_gaps=not -WILD <= standardised.min() <= standardised.max() <= WILD)
    foreign += _other_units(values, standardised, form) if trained else []

    items: Items = standardised if matrix is None else SparseRows(matrix, centre.astype("f"), (1 / spread).astype("f"))
    fingerprint = hashlib.sha256()
    for array in (standardised,) if matrix is None else (matrix.data, matrix.indices, matrix.indptr):
        fingerprint.update(array.data)
    fingerprint.update(repr((form.centre, form.spread)).encode())
    factors = factors_from_sheet(sheet, roles.labels) if roles.labels else None
    names = _ids(sheet, roles.id_column) if roles.id_column else None
    dataset = Dataset(
        source, items, form, fingerprint.hexdigest(), factors, names, next(iter(foreign), None), sheet, roles.inputs
    )
    return dataset, roles.rest


def _class_names(sheet: Sheet, name: str) -> tuple[str, ...]:
    return text_factor(name, sheet.text(name))[0].levels if sheet.numbers(name) is None else ()


def _cells(sheet: Sheet, name: str, classes: tuple[str, ...], options: DataOptions, foreign: list[str]) -> np.ndarray:
    """A column's numbers; for text, the number of each cell's class."""
    if classes:
        index = {text: float(at) for at, text in enumerate(classes)} | dict.fromkeys(MISSING_LABELS, np.nan)
        if unseen := [text for text in dict.fromkeys(sheet.text(name)) if text not in index]:
            foreign.append(f"its column '{name}' has classes that training did not: {examples(unseen)}")
        return np.array([index.get(text, np.nan) for text in sheet.text(name)])
    if (numbers := sheet.numbers(name)) is None:
        row = sheet.first_text_row(name)
        raise DisvaeError(f"{sheet.where(row, name)}: '{sheet.text(name)[row][:80]}' is not a number. {ADVICE}")
    if np.isinf(numbers).any():
        raise DisvaeError(f"{sheet.where(int(np.isinf(numbers).argmax()), name)}: the value is infinite. {ADVICE}")
    if "none" not in options.missing and (sentinel := find_sentinel(numbers)) is not None:
        foreign.append(
            f"{sheet.where(int((numbers == sentinel).argmax()), name)}: {sentinel:g} looks like a mark for a missing "
            f"value. If it is one, pass --missing={sentinel:g}, and if it is a number, --missing none"
        )
    return numbers


def _fit_form(
    values: np.ndarray,
    fitted: np.ndarray,
    roles: Roles,
    options: DataOptions,
    classes: set[str],
    texts: tuple[tuple[str, ...], ...],
) -> Preprocessing:
    columns, kinds = [], []
    for name, numbers in zip(roles.inputs, values.T, strict=True):
        with np.errstate(over="ignore", invalid="ignore"):
            column = describe_column(numbers[fitted].astype(np.float64))
        if name in classes:
            column = column._replace(levels=tuple(np.unique(numbers[~np.isnan(numbers)]).tolist()) or (0.0,))
            if len(column.levels) > MOST_CLASSES:
                raise DisvaeError(
                    f"--categorical {name} has {len(column.levels):,} classes. The limit is {MOST_CLASSES}."
                )
        columns.append(column)
        kinds.append("category" if name in classes and column.least < column.most else "number")
    parts: dict[str, Any] = dict(zip(Column._fields, zip(*columns, strict=True), strict=True))
    return Preprocessing(
        (len(columns),),
        tuple(roles.inputs),
        id_column=roles.id_column,
        factor_columns=tuple(roles.labels),
        ignore_columns=tuple(roles.ignored),
        kinds=tuple(kinds),
        texts=texts,
        missing=options.missing,
        **parts,
    )


def _other_units(values: np.ndarray, standardised: np.ndarray, form: Preprocessing) -> list[str]:
    """Columns with many rows far outside the training range, or all in a speck of it; or counts that are none."""
    low, high = (np.subtract(ends, form.centre) / form.spread for ends in (form.least, form.most))
    margin = (high - low) * (0.5 if (enough := len(values) >= FEWEST_TO_JUDGE) else 10)
    beyond = (standardised < low - margin).sum(0) + (standardised > high + margin).sum(0)
    outside = beyond > (len(values) - np.isnan(standardised).sum(0)) / 3
    spans = np.fmax.reduce(standardised) - np.fmin.reduce(standardised)
    is_odd, kinds = outside | (enough & (spans > 0) & (spans < 0.02)), np.array(form.kinds)
    for at in np.flatnonzero(kinds == "count"):
        is_odd[at] = ((values[:, at] < 0) | (values[:, at] % 1 > 0)).any()  # a row's total may be anything
    for at in np.flatnonzero(np.isin(kinds, ("binary", "category"))):
        is_odd[at] = np.mean(~np.isin(values[:, at], form.levels[at]) & ~np.isnan(values[:, at])) > 1 / 3
    if not len(odd := np.flatnonzero(is_odd)):
        return []
    at, more = odd[0], f"; likewise {examples(form.columns[at] for at in odd[1:])}" if len(odd) > 1 else ""
    return [
        f"its column '{form.columns[at]}' runs from {np.nanmin(values[:, at]):.4g} to {np.nanmax(values[:, at]):.4g}, "
        f"and in training {'held counts ' * (form.kinds[at] == 'count')}from {form.least[at]:.4g} to "
        f"{form.most[at]:.4g}{more}"
    ]


def _ids(sheet: Sheet, name: str) -> list[str] | None:
    ids = sheet.text(name)
    if len(set(ids) - {""}) < len(ids):
        counts = Counter(ids)
        row = max(row for row, cell in enumerate(ids) if not cell or counts[cell] > 1)
        raise DisvaeError(
            f"{sheet.where(row, name)}: the id '{ids[row]}' is blank or repeated. "
            "Give each row its own id, or name this column in --factor-columns instead."
        )
    return ids
