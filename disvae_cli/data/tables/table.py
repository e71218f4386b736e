"""From a sheet to standardised rows, and back to the cells that they came from."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, cast

import numpy as np

from disvae_cli.config.data_options import DataOptions
from disvae_cli.config.errors import DisvaeError, examples, notes
from disvae_cli.data.dataset import Dataset, Items
from disvae_cli.data.labels import factors_from_sheet
from disvae_cli.data.rows import hold_out, random_rows
from disvae_cli.data.tables.cells import expand_patterns, is_number
from disvae_cli.data.tables.columns import (
    Column,
    are_counts,
    describe_column,
    find_sentinel,
    is_doubtful_count,
    log_scales,
)
from disvae_cli.data.tables.roles import Roles, assign_roles
from disvae_cli.data.tables.sheet import Sheet
from disvae_cli.data.tables.variable_genes import most_variable
from disvae_cli.records.factors import MISSING_LABELS, text_factor
from disvae_cli.records.forms.table import TableForm

FEWEST_TO_JUDGE = 20  # fewer rows than this may all be odd ones
SPARSE_SAMPLE_VALUES = 1 << 26  # a sparse matrix's units are checked in as many rows as hold this many cells
LEAST_GROWTH = 0.2  # the correlation of a doubtful count with its row's total
MOST_CLASSES = 256
MANY_GENES = 5000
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
    trained: TableForm | None,
    holdout: float | None,
    labels: Sequence[str] = (),
) -> tuple[Dataset, DataOptions]:
    """Also gives the options with only those column names that are left for a label file."""
    former = (*trained.factor_columns, *trained.ignore_columns) if trained else ()  # new data need not have these
    options = expand_patterns(options, dict.fromkeys((*sheet.names, *former)))
    roles = assign_roles(sheet, options, trained, labels)
    if options.variable_genes and not trained:
        roles = _with_variable_genes(sheet, roles, options, hold_out(len(sheet), holdout)[0])
    classes = set() if trained else {sheet.require(name) for name in options.categorical}
    texts = trained.texts if trained else [_class_names(sheet, one) if one in classes else () for one in roles.inputs]
    foreign: list[str] = []
    values = matrix = sheet.sparse(roles.inputs)
    if matrix is None:
        values = np.empty((len(sheet), len(roles.inputs)), order="F")
        for at, (name, own) in enumerate(zip(roles.inputs, texts, strict=True)):
            values[:, at] = _cells(sheet, name, own, options, foreign)
        if foreign and not trained:
            raise DisvaeError(foreign[0] + ".")
    elif not np.isfinite(matrix.data).all():
        raise DisvaeError(f"{sheet.path} is sparse, and holds NaN or infinity. Fill those cells, or make it dense.")

    form = trained or _fit_form(values, hold_out(len(sheet), holdout)[0], roles, options, classes, tuple(texts))
    if not np.isfinite(form.spread).all():
        name = roles.inputs[np.isfinite(form.spread).argmin()]
        row = int(np.nanargmax(np.abs(cast(np.ndarray, sheet.numbers(name)))))
        raise DisvaeError(f"{sheet.where(row, name)}: the number is too large to use.")
    items: Items
    if matrix is None:
        items = standardised = _standardised(values, form)
        # The model learns nothing of a column that was constant, so its cells are no part of the data's identity.
        varies = np.less(form.least, form.most)
        content = [standardised if varies.all() else standardised * varies]
    else:
        items = SparseRows(matrix, np.array(form.centre, "f"), np.reciprocal(form.spread).astype("f"))
        content = [matrix.data, matrix.indices, matrix.indptr]
        values = matrix[random_rows(len(sheet), SPARSE_SAMPLE_VALUES // matrix.shape[1], 0)].toarray(order="F")
        standardised = _standardised(values, form)
    if trained:
        foreign += _other_units(values, standardised, form)
    else:
        form = replace(form, has_gaps=bool(np.isnan(standardised.min())))
        if len(roles.inputs) > MANY_GENES and (form.has_counts or matrix is not None) and not options.variable_genes:
            notes.info("If these columns are genes, --variable-genes 2000 learns only those that vary most.")

    fingerprint = hashlib.sha256()
    for array in content:
        fingerprint.update(array.data)
    fingerprint.update(repr((form.centre, form.spread)).encode())
    factors = factors_from_sheet(sheet, roles.labels) if roles.labels else None
    names = _ids(sheet, roles.id_column) if roles.id_column else None
    cause = foreign[0] if foreign else None
    return Dataset(source, items, form, fingerprint.hexdigest(), factors, names, cause, sheet, roles.inputs), roles.rest


def _with_variable_genes(sheet: Sheet, roles: Roles, options: DataOptions, fitted: np.ndarray) -> Roles:
    """The rows `fitted` choose the genes. Inputs that the user named stay beside them."""
    named = set(map(sheet.require, (*options.keep_columns, *options.categorical)))
    genes = [name for name in roles.inputs if name not in named]
    if len(genes) <= (count := options.variable_genes or 0):
        return roles
    if (values := sheet.sparse(genes)) is None:
        values = np.column_stack([_cells(sheet, name, (), options, []) for name in genes])
    others = set(genes) - {genes[at] for at in most_variable(values, fitted, count)}
    notes.info(f"Keeping the {count:,} most variable of {len(genes):,} columns.")
    # Without a header, new data's columns go by position, so the run must know which ones to pass over.
    ignored = roles.ignored if sheet.has_header else roles.ignored + sorted(others)
    return replace(roles, inputs=[name for name in roles.inputs if name not in others], ignored=ignored)


def _standardised(values: np.ndarray, form: TableForm) -> np.ndarray:
    """Some columns at a time, which keeps the copies in float64 small."""
    centre, spread = np.array(form.centre), np.array(form.spread)
    standardised = np.empty(values.shape, np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        for part in np.array_split(np.arange(values.shape[1]), 1 + values.size // (1 << 22)):
            standardised[:, part] = ((values[:, part] - centre[part]) / spread[part]).clip(-1e30, 1e30)
    return standardised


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
        advice = "That row holds units or types, not data: delete it." if _is_subheading(sheet, name, row) else ADVICE
        raise DisvaeError(f"{sheet.where(row, name)}: '{sheet.text(name)[row][:80]}' is not a number. {advice}")
    if np.isinf(numbers).any():
        raise DisvaeError(f"{sheet.where(int(np.isinf(numbers).argmax()), name)}: the value is infinite. {ADVICE}")
    if "none" not in options.missing and (sentinel := find_sentinel(numbers)) is not None:
        foreign.append(
            f"{sheet.where(int((numbers == sentinel).argmax()), name)}: {sentinel:g} looks like a mark for a missing "
            f"value. If it is one, pass --missing={sentinel:g}, and if it is a number, --missing none"
        )
    return numbers


def _is_subheading(sheet: Sheet, name: str, row: int) -> bool:
    """Whether this is the first row, with words where the last row has numbers."""
    columns = [sheet.text(one) for one in (name, *sheet.names[:10])]
    return row == 0 and is_number(columns[0][-1]) and not any(is_number(cells[0]) for cells in columns)


def _fit_form(
    values: Any,
    fitted: np.ndarray,
    roles: Roles,
    options: DataOptions,
    classes: set[str],
    texts: tuple[tuple[str, ...], ...],
) -> TableForm:
    """The rows `fitted` set the scale. A categorical column's classes come from all the rows."""
    with np.errstate(over="ignore", invalid="ignore"):
        columns = list(_described(values, fitted))
    kinds = ["number"] * len(columns)
    if are_counts(columns):
        for at in _count_columns(values, fitted, columns):
            kinds[at] = "count"
    for at in [at for at, name in enumerate(roles.inputs) if name in classes]:
        cells = _dense(values[:, [at]])
        levels = tuple(np.unique(cells[~np.isnan(cells)]).tolist()) or (0.0,)
        if len(levels) > MOST_CLASSES:
            raise DisvaeError(
                f"--categorical {roles.inputs[at]} has {len(levels):,} classes. The limit is {MOST_CLASSES}."
            )
        columns[at] = columns[at]._replace(levels=levels)
        kinds[at] = "category" if columns[at].least < columns[at].most else "number"
    stored = ("centre", "spread", "least", "most", "whole", "levels")
    parts: dict[str, Any] = {name: tuple(getattr(column, name) for column in columns) for name in stored}
    return TableForm(
        (len(columns),),
        tuple(roles.inputs),
        id_column=roles.id_column,
        factor_columns=tuple(roles.labels),
        ignore_columns=tuple(roles.ignored),
        kinds=tuple(kinds),
        texts=texts,
        log_scales=tuple(log_scales(columns)),
        missing=options.missing,
        **parts,
    )


def _described(values: Any, rows: np.ndarray) -> Iterator[Column]:
    if isinstance(values, np.ndarray):
        yield from (describe_column(numbers[rows]) for numbers in values.T)
        return
    by_column = values[rows].tocsc()
    by_column.eliminate_zeros()
    for start, end in pairwise(by_column.indptr.tolist()):
        yield describe_column(by_column.data[start:end], zeros=len(rows) - (end - start))


def _count_columns(values: Any, rows: np.ndarray, columns: list[Column]) -> list[int]:
    """In a table of counts. Each count grows with its row's total, and an age or a sex beside them does not."""
    countable = [at for at, column in enumerate(columns) if column.is_countable]
    doubtful = [at for at in countable if is_doubtful_count(columns[at])]
    plain = sorted(set(countable) - set(doubtful))
    if not doubtful or not plain:
        return countable
    rows = rows[random_rows(len(rows), SPARSE_SAMPLE_VALUES // len(columns), 0)]
    cells = np.nan_to_num(_dense(values[rows]))
    totals = np.log1p(cells[:, plain].sum(1))
    if totals.std() < 0.05:  # the rows were brought to one total, which then shows nothing
        return countable
    with np.errstate(invalid="ignore", divide="ignore"):
        unrelated = {at for at in doubtful if np.corrcoef(np.log1p(cells[:, at]), totals)[0, 1] < LEAST_GROWTH}
    return [at for at in countable if at not in unrelated]


def _dense(values: Any) -> np.ndarray:
    return values if isinstance(values, np.ndarray) else values.toarray()


def _other_units(values: np.ndarray, standardised: np.ndarray, form: TableForm) -> list[str]:
    """Columns with many rows far outside the training range, or all in a speck of it; or counts that are none."""
    low, high = (np.subtract(ends, form.centre) / form.spread for ends in (form.least, form.most))
    enough = len(values) >= FEWEST_TO_JUDGE
    margin = (high - low) * (0.5 if enough else 10)
    beyond = (standardised < low - margin).sum(0) + (standardised > high + margin).sum(0)
    outside = beyond > (len(values) - np.isnan(standardised).sum(0)) / 3
    spans = np.fmax.reduce(standardised) - np.fmin.reduce(standardised)
    is_speck = enough & (spans > 0) & (spans < 0.02) & np.array([not scale for scale in form.log_scales])
    is_odd = (outside | is_speck) & (low < high)
    kinds = np.array(form.kinds)
    for at in np.flatnonzero(kinds == "count"):
        is_odd[at] = ((values[:, at] < 0) | (values[:, at] % 1 > 0)).any()  # a row's total may be anything
    for at in np.flatnonzero(np.isin(kinds, ("binary", "category"))):
        is_odd[at] = np.mean(~np.isin(values[:, at], form.levels[at]) & ~np.isnan(values[:, at])) > 1 / 3
    if not len(odd := np.flatnonzero(is_odd)):
        return []
    at = odd[0]
    held = "held counts " if form.kinds[at] == "count" else ""
    more = f"; likewise {examples(form.columns[at] for at in odd[1:])}" if len(odd) > 1 else ""
    return [
        f"its column '{form.columns[at]}' runs from {np.nanmin(values[:, at]):.4g} to {np.nanmax(values[:, at]):.4g}, "
        f"and in training {held}from {form.least[at]:.4g} to {form.most[at]:.4g}{more}"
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


def given_column(dataset: Dataset, at: int) -> tuple[np.ndarray, np.ndarray]:
    """An input's exact float64 values, and which cells are empty. Text is numbered; a class new to the model is NaN."""
    assert dataset.sheet is not None
    name, classes = dataset.inputs[at], cast(TableForm, dataset.preprocessing).texts[at]
    if not classes:
        numbers = np.asarray(dataset.sheet.numbers(name))
        return numbers, np.isnan(numbers)
    cells = dataset.sheet.text(name)
    numbered = {text: float(number) for number, text in enumerate(classes)}
    values = np.array([numbered.get(cell, np.nan) for cell in cells])
    return values, np.array([cell in MISSING_LABELS for cell in cells])


def given_rows(dataset: Dataset, rows: np.ndarray) -> Callable[[slice], tuple[np.ndarray, np.ndarray]]:
    """Gives the same two things for any part of these rows, n x F. A sparse table is never dense as a whole."""
    assert dataset.sheet is not None
    if (matrix := dataset.sheet.sparse(dataset.inputs)) is not None:
        return lambda part: (matrix[rows[part]].toarray().astype(np.float64), np.array(False))
    shape = len(rows), len(dataset.inputs)
    values, empty = np.empty(shape, order="F"), np.empty(shape, bool, order="F")
    for at in range(shape[1]):
        values[:, at], empty[:, at] = (column[rows] for column in given_column(dataset, at))
    return lambda part: (values[part], empty[part])
