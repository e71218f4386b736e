"""What a cell holds, and what a column's name says of it."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from disvae_cli.config.data_options import DataOptions

MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-", "?", "."})
COLUMN_OPTIONS = ("ignore_columns", "factor_columns", "categorical", "keep_columns")
_EXPONENT = r"(?:[eE][-+]?\d+)?"
# By decimal mark. The other mark may group thousands.
NUMBERS = {
    mark: re.compile(
        rf"[-+]?(?:(?:[1-9]\d{{0,2}}(?:[{other}]\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+){_EXPONENT}", re.ASCII
    )
    for mark, other in (".,", ",.")
}
_TRUTH = {"true": "1", "false": "0"}
# Typeset minus signs, and the spaces and apostrophes that group thousands.
_MINUS = str.maketrans("\u2212\u2013", "--")
_GROUPING = re.compile(r"(?<=\d)[ '\u00a0\u2009\u2019\u202f](?=\d{3}(?!\d))")
_ID_NAME = re.compile(
    r"(?i:(image|img|sample|row|item)?[ _]?(file[ _]?(name|path)?|path|name)|image|img|index|idx|unnamed: \d+|#"
    r"|(.*[^a-z])?(ids?|uuid|barcode)|(sample|patient|subject|participant|row|case|record)[ _.]?(id|no\.?|nr|number)?)"
    r"|.*[a-z](ID|Id)"
)


def is_id_name(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(name))


def is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in NUMBERS.values())


def plain_number(cell: str) -> str | None:
    """The cell in digits, sign and marks alone; "" if it says that the value is missing; None if it is text."""
    if (lower := cell.lower()) in MISSING:
        return ""
    plain = _TRUTH.get(lower) or _GROUPING.sub("", cell.translate(_MINUS))
    return plain if is_number(plain) else None


def as_float(plain: str, mark: str) -> float:
    return float(plain.replace("," if mark == "." else ".", "").replace(",", ".") or "nan")


def shown_mark(numbers: Iterable[str]) -> str | None:
    """The decimal mark, if the numbers show one. 1,5 and 1,234.5 do; 1,234 and 1.234 do not."""
    numbers = list(numbers)
    fits = [mark for mark, pattern in NUMBERS.items() if all(map(pattern.fullmatch, numbers))]
    return fits[0] if len(fits) == 1 else None


def unguarded(cell: str) -> str:
    """Drop the apostrophe that stops a spreadsheet from running a cell as a formula."""
    return cell[1:] if cell[:2] in ("'=", "'+", "'-", "'@") else cell


def distinct(names: Iterable[str], key: Callable[[str], str] = str.casefold) -> list[str]:
    """The names, with a number added to any that repeats an earlier one: by default, in any letter case."""
    last: dict[str, int] = {}
    result = []
    for name in names:
        unique = name
        while key(unique) in last:
            last[key(name)] += 1
            unique = f"{name}_{last[key(name)]}"
        last[key(unique)] = 1
        result.append(unique)
    return result


def distinct_columns(names: Iterable[object]) -> list[str]:
    """Letter case counts: dl and Dl are two genes."""
    return distinct(map(str, names), key=str)


def name_finder(names: Collection[str]) -> Callable[[str], str | None]:
    """Finds a name as it is spelt, or else in another letter case if only one fits."""
    exact, folded = set(names), Counter(name.casefold() for name in names)
    alike = {name.casefold(): name for name in names if folded[name.casefold()] == 1}
    return lambda name: name if name in exact else alike.get(name.casefold())


def expand_patterns(options: DataOptions, names: Collection[str]) -> DataOptions:
    """Each pattern, such as Metadata_*, gives way to the names that it fits. One that fits none is left as it is.

    A column that one option names in full is not taken by another's pattern. Among patterns, the earlier option wins.
    """
    find = name_finder(names)
    given = {option: getattr(options, option) for option in COLUMN_OPTIONS}
    taken = {find(word) for words in (*given.values(), [options.id_column or ""]) for word in words}
    expanded: dict[str, Any] = {}
    for option, words in given.items():
        columns = []
        for word in words:
            fits = [] if find(word) else [name for name in names if fnmatchcase(name, word)]
            columns += [name for name in fits if name not in taken] if fits else [word]
            taken.update(fits)
        expanded[option] = tuple(columns)
    return replace(options, **expanded)
