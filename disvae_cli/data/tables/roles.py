"""Which columns of a table are inputs, which one names the rows, and which are labels."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from disvae_cli.config.data_options import DataOptions
from disvae_cli.config.errors import DisvaeError, examples, notes
from disvae_cli.data.tables.cells import distinct, is_id_name, is_number, name_finder, plain_number
from disvae_cli.data.tables.sheet import Sheet
from disvae_cli.records.factors import MOST_WHOLE_LEVELS
from disvae_cli.records.forms.table import TableForm

_QUANTITY = re.compile(r"[-+(<>]?[^\w\s]?\s?[-+]?\d[\d.,]*([eE][-+]?\d+)?\s?\D{0,4}")  # 1.5, $3, 12%, 4 kg, <2
_LABEL_NAME = re.compile(
    r"(.*[\W_])?(labels?|class|target|cluster)|category|group|batch|outcome|species|y"
    r"|diagnosis|cell[ _.]?type|leiden|louvain|plate|well|site|donor|replicate",
    re.I,
)
# CellProfiler's records of where a measurement came from.
_METADATA_NAME = re.compile(
    r"(.*_)?(Metadata_.+|(Image|Object|Table)_?Number|Parent_(Cells|Nuclei)|Location_(Center|MaxIntensity).*)"
)
_PLACE = r"(pos|position|coord|location|stage|centroid|cent(er|re)|bbox|boundingbox(min|max)imum)"
_POSITION_NAME = re.compile(rf"#?[xyz]([\W_]?{_PLACE})?|(.*[\W_])?{_PLACE}[\W_]?[xyz]( .*)?|(centroid|bbox)-\d", re.I)
_TIME_NAME = re.compile(r"date|(.*[\W_])?(datetime|timestamp)([\W_].*)?", re.I)
_DATE_NAME = re.compile(r"(.*[\W_])?(?<!\bto[\W_])(?<!_to_)date([\W_].*)?", re.I)  # but not sales_to_date
_YEAR_NAME = re.compile(r"(.*[\W_])?(year|yr)", re.I)
_DATE = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}\b.*")
YEARS = (1800, 2200)
# Dates as numbers: years, days since 1900 or 1970, YYMMDD or YYYYMM, and YYYYMMDD or seconds since 1970.
DATE_RANGES = (YEARS, (10_000, 80_000), (100_101, 991_231), (18_000_101, np.inf))
EXAMINED_ROWS = 1000  # of a column of text
FEWEST_COUNTED = 20  # rows, for a column that counts them to be told from a sorted measurement
FEWEST_ALIKE = 12  # inputs, for a few columns of another kind to stand out
MOST_SERIES_CLASSES = 60  # the most in the UCR archive


@dataclass(frozen=True)
class Roles:
    inputs: list[str]
    id_column: str | None
    labels: list[str]
    ignored: list[str]
    rest: DataOptions  # with only those column names that are left for a label file


def assign_roles(sheet: Sheet, options: DataOptions, trained: TableForm | None, supervising: Sequence[str]) -> Roles:
    """The user's word comes first, then a column's role in training, and then what it looks like."""
    before = trained or TableForm(())
    find = name_finder(sheet.names)

    def present(names: Iterable[str | None]) -> list[str]:
        return [found for name in names if name and (found := find(name))]

    rest = _for_label_file(sheet, options, before)
    named_inputs = [*options.keep_columns, *options.categorical]
    kept = set(present(trained.columns) if trained else map(sheet.require, named_inputs))
    ignored = present((*options.ignore_columns, *before.ignore_columns))
    refused = present(options.ignore_columns)
    labels = [name for name in present(options.factor_columns or before.factor_columns) if name not in refused]
    supervised = [name for name in present(supervising) if name not in labels and name not in kept]
    taken = {*labels, *supervised, *ignored}
    free = [name for name in sheet.names if name not in taken]

    stated = set(sheet.stated_inputs() or ())
    sure_inputs = kept | stated
    id_column = find(options.id_column or before.id_column or "")
    id_column = id_column or _find_ids(sheet, [name for name in free if name not in sure_inputs])
    free = [name for name in free if name != id_column]
    if trained and (named := _by_name(sheet, trained)):
        return Roles(named, id_column, labels + supervised, ignored, rest)

    inputs = [name for name in free if name in sure_inputs or (not stated and _is_input(sheet, name))]
    if trained:
        return Roles(_by_position(sheet, trained, free, inputs), id_column, labels + supervised, ignored, rest)
    apart = [] if stated else [name for name in _unlike_the_rest(sheet, inputs) if name not in kept]
    inputs = [name for name in inputs if name not in apart]
    chosen = set(inputs)
    others = [name for name in free if name not in chosen]
    labels = labels or [name for name in others if name in apart or _looks_like_labels(sheet, name)]
    if guessed := [name for name in apart if name in labels]:
        notes.warning(
            f"Taken as labels, since they are unlike the other columns of {sheet.path}: {examples(guessed, 12)}. "
            "Name labels with --factor-columns, and inputs with --keep-columns."
        )
    if dropped := [name for name in others if name not in labels]:
        reason = "since only its matrix is learnt" if stated else "as text, ids, dates or metadata"
        notes.warning(
            f"Left out of {sheet.path}, {reason}: {examples(dropped, 12)}. "
            "See --factor-columns, --keep-columns and --categorical."
        )
    if not inputs:
        raise DisvaeError(f"{sheet.path} has no column of numbers to learn from. It has {examples(sheet.names)}")
    return Roles(inputs, id_column, labels + supervised, ignored + dropped, rest)


def _for_label_file(sheet: Sheet, options: DataOptions, before: TableForm) -> DataOptions:
    """The options with only the column names that are not the table's. Without a label file, those are mistakes."""
    find = name_finder(sheet.names)
    had_roles = {name.casefold() for name in (before.id_column or "", *before.factor_columns, *before.ignore_columns)}

    def absent(names: Iterable[str | None]) -> tuple[str, ...]:
        return tuple(name for name in names if name and not find(name) and name.casefold() not in had_roles)

    if not options.factors:
        for name in absent([options.id_column, *options.factor_columns, *options.ignore_columns]):
            sheet.require(name)
    return replace(
        options, factor_columns=absent(options.factor_columns), ignore_columns=absent(options.ignore_columns)
    )


def _by_name(sheet: Sheet, trained: TableForm) -> list[str] | None:
    """The model's columns, in any order. None where either side has no names, so that they go by position."""
    if not sheet.has_header:
        return None
    # Older runs stored the genes dl and Dl as dl and Dl_2.
    spellings = dict(zip(distinct(sheet.names), sheet.names, strict=True)) | {name: name for name in sheet.names}
    find = name_finder(sheet.names)
    found = {name: spellings.get(name) or find(name) or "" for name in trained.columns}
    uses = Counter(found.values())  # in another letter case, one column could stand for two of the model's
    missing = [name for name, own in found.items() if not own or (own != name and uses[own] > 1)]
    if not missing:
        return list(found.values())
    if all(re.fullmatch(r"column_\d+", name) for name in trained.columns):
        return None
    raise DisvaeError(
        f"{sheet.path} lacks {len(missing)} of the columns that the model was trained on: {examples(missing)}\n"
        f"It has {examples(sheet.names)}"
    )


def _by_position(sheet: Sheet, trained: TableForm, free: list[str], likely: list[str]) -> list[str]:
    """Every column that has no other role, or else those that look like inputs, if there are as many as the model's."""
    inputs = free if len(free) == len(trained.columns) else likely
    if len(inputs) != len(trained.columns):
        raise DisvaeError(
            f"{sheet.path} has {len(inputs)} columns, but the model was trained on {len(trained.columns)}."
        )
    return inputs


def _find_ids(sheet: Sheet, names: Sequence[str]) -> str | None:
    """The index, a column that is headed like an id, or a first column of text, provided that it never repeats."""
    index = [name for name in sheet.row_names if name in names]
    for name in [*index, *filter(is_id_name, names), *names[:1]]:
        if name in index:
            plausible = True
        elif (numbers := sheet.numbers(name)) is None:
            plausible = is_id_name(name) or not _holds_quantities(sheet, name)
        else:
            plausible = is_id_name(name) and _are_whole(numbers)
        if plausible and len(set(sheet.text(name)) - {""}) == len(sheet):
            return name
    return None


def _is_input(sheet: Sheet, name: str) -> bool:
    if name in sheet.row_names or name in sheet.annotations or _METADATA_NAME.fullmatch(name):
        return False
    if (numbers := sheet.numbers(name)) is None:
        return _is_spoilt_input(sheet, name)
    known = numbers[~np.isnan(numbers)]
    if not len(known):
        return not sheet.has_header
    if name.casefold() == "target" or _is_date(name, known):
        return False
    if not _are_whole(known):
        return True
    counts_rows = len(known) >= FEWEST_COUNTED and np.mean(np.diff(known) == 1) > 0.9
    is_coordinate = name.casefold() == "y" and ("x" in sheet.names or "X" in sheet.names)
    is_label = _LABEL_NAME.fullmatch(name) and not is_coordinate and _looks_like_labels(sheet, name)
    return not (is_id_name(name) or counts_rows or is_label)


def _unlike_the_rest(sheet: Sheet, inputs: list[str]) -> list[str]:
    """A class at one end of a series, words in a header of wavelengths, or positions among many measurements."""
    wavelengths = tuple(filter(is_number, inputs))
    if not sheet.has_header:
        odd = _classes_beside_a_series(sheet, inputs)
    elif TableForm((), wavelengths).axis() is not None:
        odd = [name for name in inputs if not is_number(name)]
    else:
        odd = list(filter(_POSITION_NAME.fullmatch, inputs))
    return odd if len(inputs) - len(odd) >= max(FEWEST_ALIKE, 4 * len(odd)) else []


def _classes_beside_a_series(sheet: Sheet, inputs: list[str]) -> list[str]:
    """A first or last column that numbers a few classes from -1, 0 or 1, where most columns hold fractions."""

    def values(name: str) -> np.ndarray:
        numbers = sheet.numbers(name)
        return np.array([0.5]) if numbers is None else np.unique(numbers[~np.isnan(numbers)])

    ends = []
    for name in inputs[:1] + inputs[-1:]:
        levels = values(name)
        if 1 < len(levels) <= min(MOST_SERIES_CLASSES, len(sheet) / 2) and _are_whole(levels) and abs(levels[0]) <= 1:
            ends.append(name)
    return ends if ends and np.mean([_are_whole(values(name)) for name in inputs]) < 0.25 else []


def _is_spoilt_input(sheet: Sheet, name: str) -> bool:
    """Numbers with a stray word or a unit count as an input, so that they are refused and not quietly dropped."""
    if is_id_name(name) or not _holds_quantities(sheet, name):
        return False
    is_plain = [plain_number(cell) is not None for cell in sheet.text(name)[:EXAMINED_ROWS]]
    return sum(is_plain) > len(is_plain) / 2 or not _looks_like_labels(sheet, name)


def _is_date(name: str, known: np.ndarray) -> bool:
    def lie_within(low: float, high: float) -> bool:
        return bool(low <= known.min() and known.max() <= high)

    if _TIME_NAME.fullmatch(name):
        return True
    if _DATE_NAME.fullmatch(name) and any(lie_within(*ends) for ends in DATE_RANGES):
        return True
    is_year = _YEAR_NAME.fullmatch(name) and lie_within(*YEARS)
    is_day = lie_within(1900_01_01, 2100_12_31) and (known % 100).max() <= 31 and (known % 10000).max() <= 12_31
    return bool(is_year or is_day) and _are_whole(known)


def _are_whole(numbers: np.ndarray) -> bool:
    return bool(np.isfinite(numbers).all() and not (numbers % 1).any())


def _holds_quantities(sheet: Sheet, name: str) -> bool:
    """Whether all but a tenth of its cells, or all but two, are numbers with or without a unit."""
    cells = [cell for cell in sheet.text(name)[:EXAMINED_ROWS] if cell]
    others = [cell for cell in cells if _DATE.fullmatch(cell) or not _QUANTITY.fullmatch(cell)]
    return len(others) <= max(len(cells) / 10, min(2, len(cells) / 2))


def _looks_like_labels(sheet: Sheet, name: str) -> bool:
    if (name.casefold() == "target" or name in sheet.annotations) and sheet.numbers(name) is not None:
        return True
    if name in ("id", "index"):
        return False
    return 1 < len(set(sheet.text(name))) <= min(MOST_WHOLE_LEVELS, len(sheet) / 2)
