"""Which columns of a table are inputs, which one names the rows, and which are labels."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from disvae_cli.config.data_options import DataOptions
from disvae_cli.config.errors import DisvaeError, examples, notes
from disvae_cli.data.tables.cells import is_id_name, plain_number
from disvae_cli.data.tables.sheet import Sheet
from disvae_cli.records.factors import MOST_WHOLE_LEVELS
from disvae_cli.records.preprocessing import Preprocessing

_QUANTITY = re.compile(r"[-+(<>]?[^\w\s]?\s?[-+]?\d[\d.,]*([eE][-+]?\d+)?\s?\D{0,4}")  # 1.5, $3, 12%, 4 kg, <2
_LABEL_NAME = re.compile(r"(.*[\W_])?(labels?|class|target|cluster)|category|group|batch|outcome|species|y", re.I)
_DATE_NAME = re.compile(r"(.*[\W_])?(date|datetime|timestamp)([\W_].*)?", re.I)
_YEAR_NAME = re.compile(r"(.*[\W_])?(year|yr)", re.I)
_DATE = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}\b.*")
FEWEST_COUNTED = 20  # rows, for a column that counts them to be told from a sorted measurement


@dataclass(frozen=True)
class Roles:
    inputs: list[str]
    id_column: str | None
    labels: list[str]
    ignored: list[str]
    rest: DataOptions  # with only those column names that are left for a label file


def assign_roles(sheet: Sheet, options: DataOptions, trained: Preprocessing | None, told: Sequence[str]) -> Roles:
    """The user's word comes first, then a column's role in training, and then what it looks like."""
    own = {name.casefold(): name for name in sheet.names} | {name: name for name in sheet.names}
    before = trained or Preprocessing(())

    def present(names: Iterable[str | None]) -> list[str]:
        return [found for name in names if name and (found := own.get(name) or own.get(name.casefold()))]

    had_roles = {name.casefold() for name in (before.id_column or "", *before.factor_columns, *before.ignore_columns)}

    def absent(names: Iterable[str | None]) -> tuple[str, ...]:
        return tuple(name for name in names if name and name.casefold() not in own and name.casefold() not in had_roles)

    rest = replace(
        options, factor_columns=absent(options.factor_columns), ignore_columns=absent(options.ignore_columns)
    )
    for name in () if options.factors else absent([options.id_column, *rest.factor_columns, *rest.ignore_columns]):
        sheet.require(name)
    kept = set(
        present(before.columns) if trained else map(sheet.require, (*options.keep_columns, *options.categorical))
    )
    ignored = present((*options.ignore_columns, *before.ignore_columns))
    labels = [
        name
        for name in present(options.factor_columns or before.factor_columns)
        if name not in present(options.ignore_columns)
    ]
    extra = [name for name in present(told) if name not in labels and name not in kept]
    taken, stated = {*labels, *extra, *ignored}, set(sheet.stated_inputs() or ())
    open_names = [name for name in sheet.names if name not in taken and name not in kept and name not in stated]
    id_column = next(iter(present([options.id_column or before.id_column])), None) or _find_ids(sheet, open_names)
    free = [name for name in sheet.names if name not in taken and name != id_column]
    if trained and (named := _by_name(sheet, trained, present)):
        return Roles(named, id_column, labels + extra, ignored, rest)

    is_input = {name: name in kept or name in stated or (not stated and _is_input(sheet, name)) for name in free}
    inputs, others = [name for name in free if is_input[name]], [name for name in free if not is_input[name]]
    if trained:
        inputs = free if len(free) == len(trained.columns) else inputs
        if len(inputs) != len(trained.columns):
            raise DisvaeError(
                f"{sheet.path} has {len(inputs)} columns, but the model was trained on {len(trained.columns)}."
            )
        return Roles(inputs, id_column, labels + extra, ignored, rest)
    labels = labels or [name for name in others if _looks_like_labels(sheet, name)]
    if dropped := [name for name in others if name not in labels]:
        notes.warning(
            f"Left out of {sheet.path}, as text, ids or dates: {examples(dropped, 12)}. "
            "See --keep-columns and --categorical."
        )
    if not inputs:
        raise DisvaeError(f"{sheet.path} has no column of numbers to learn from. It has {examples(sheet.names)}")
    return Roles(inputs, id_column, labels + extra, ignored + dropped, rest)


def _by_name(sheet: Sheet, trained: Preprocessing, present: Callable[[Iterable[str]], list[str]]) -> list[str] | None:
    """The model's columns, in any order. None where either side has no names, so that they go by position."""
    found = present(trained.columns)
    if not sheet.has_header:
        return None
    if len(found) == len(trained.columns):
        return found
    if all(re.fullmatch(r"column_\d+", name) for name in trained.columns):
        return None
    missing = [name for name in trained.columns if not present([name])]
    raise DisvaeError(
        f"{sheet.path} lacks {len(missing)} of the columns that the model was trained on: {examples(missing)}\n"
        f"It has {examples(sheet.names)}"
    )


def _find_ids(sheet: Sheet, names: Sequence[str]) -> str | None:
    """A column that is headed like an id, or a first column of text, provided that it never repeats."""
    for name in [*filter(is_id_name, names), *names[:1]]:
        if (numbers := sheet.numbers(name)) is None:
            plausible = is_id_name(name) or not _holds_quantities(sheet, name)
        else:
            plausible = is_id_name(name) and not (numbers % 1).any()
        if plausible and len(set(sheet.text(name)) - {""}) == len(sheet):
            return name
    return None


def _is_input(sheet: Sheet, name: str) -> bool:
    """Numbers with a stray word or a unit count, so that they are refused and not quietly dropped."""
    if (numbers := sheet.numbers(name)) is None:
        is_stray = sum(plain_number(cell) is not None for cell in sheet.text(name)[:1000]) * 2 > min(1000, len(sheet))
        return (
            not is_id_name(name)
            and _holds_quantities(sheet, name)
            and (is_stray or not _looks_like_labels(sheet, name))
        )
    if not len(known := numbers[~np.isnan(numbers)]):
        return not sheet.has_header
    if _DATE_NAME.fullmatch(name) or name.casefold() == "target":
        return False
    if np.isinf(known).any() or (known % 1).any():
        return True
    counts_rows = len(known) >= FEWEST_COUNTED and np.mean(np.diff(known) == 1) > 0.9
    is_year = _YEAR_NAME.fullmatch(name) and known.min() >= 1800 and known.max() <= 2200
    is_date = (
        known.min() >= 19000101
        and known.max() <= 21001231
        and (known % 100 <= 31).all()
        and (known % 10000 <= 1231).all()
    )
    is_label = _LABEL_NAME.fullmatch(name) and not (name.casefold() == "y" and {"x", "X"} & set(sheet.names))
    return not (is_id_name(name) or counts_rows or is_year or is_date or (is_label and _looks_like_labels(sheet, name)))


def _holds_quantities(sheet: Sheet, name: str) -> bool:
    cells = [cell for cell in sheet.text(name)[:1000] if cell]
    others = sum(bool(_DATE.fullmatch(cell)) or not _QUANTITY.fullmatch(cell) for cell in cells)
    return others <= max(len(cells) / 10, min(2, len(cells) / 2))


def _looks_like_labels(sheet: Sheet, name: str) -> bool:
    if name.casefold() == "target" and sheet.numbers(name) is not None:
        return True
    return name not in ("id", "index") and 1 < len(set(sheet.text(name))) <= min(MOST_WHOLE_LEVELS, len(sheet) / 2)
