"""Which of a file's first rows names the columns."""

from collections.abc import Sequence

import numpy as np

from disvae_cli.config.errors import DisvaeError, examples
from disvae_cli.data.tables.cells import NUMBERS, as_float, is_id_name, is_number, plain_number

Rows = list[list[str]]
COMMENTS = ("#", "!", "```")
ORANGE_TYPES = {"", "c", "continuous", "d", "discrete", "s", "string", "t", "time"}
ORANGE_ROLES = {"", "c", "class", "m", "meta", "i", "ignore", "w", "weight"}
FEWEST_ROWS, COMPARED_ROWS = 5, 50  # below a first row of numbers, to judge it by


def find_header(rows: Rows, said: str | None, known: Sequence[str], source: object) -> tuple[list[str], int]:
    """The names, or none, and the number of rows above the data. `known` are a model's columns."""
    filled = [at for at, row in enumerate(rows) if any(row)]
    body = [at for at in filled if not rows[at][0].startswith(COMMENTS)] or filled
    last_cell = {at: max(n for n, cell in enumerate(rows[at]) if cell) for at in body}
    right_edge = sorted(last_cell.values())[len(body) * 3 // 4]
    top = next(at for at in body if last_cell[at] >= right_edge)  # a title stops short of the data's right edge
    first, below = rows[top], [rows[at] for at in body if at > top]
    if said == "no":
        return [], top
    # A header may stop short too, or be a comment.
    above = _uncommented(rows[top - 1], len(first)) if top - 1 in filled else []
    if len(above) >= len(first) / 2 and not _is_header(first, below):
        has_row_names = len(above) == len(first) - 1 and first[-1]  # R does not name their column
        return (["", *above] if has_row_names else above), top
    is_stated = said == "yes" or (known and set(known) <= set(first))
    is_header = True if is_stated else _is_header(first, below)
    if is_header is None:
        raise DisvaeError(
            f"{source}, line {top + 1} holds numbers unlike those below it, so it may be a header or a row of data: "
            f"{examples(first)}. Say which with --header yes or --header no."
        )
    return (first, top + 1) if is_header else ([], top)


def orange_roles(below: Rows) -> list[str] | None:
    """Under its header, Orange writes a row of types and a row of roles. Gives the roles, blank for an input."""
    if len(below) < 3:
        return None
    types, roles, first = below[:3]
    are_types = all(cell in ORANGE_TYPES or " " in cell for cell in types)  # or the classes, with spaces between
    has_numbers = any(kind in ("c", "continuous") and is_number(cell) for kind, cell in zip(types, first, strict=False))
    return roles if are_types and has_numbers and set(roles) <= ORANGE_ROLES else None


def _uncommented(row: list[str], width: int) -> list[str]:
    """NumPy writes its header as a comment. Any other comment is no header."""
    if not row[0].startswith(COMMENTS):
        return row
    names = row[1:] if len(row) > width else [row[0].removeprefix("#").strip() or "#", *row[1:]]
    return names if row[0].startswith("#") and len(names) == width else []


def _is_header(first: list[str], below: Rows) -> bool | None:
    """None if it is unclear."""
    table = np.full((min(len(below), COMPARED_ROWS), len(first)), np.nan)  # NaN where a cell is no number
    for values, row in zip(table, below, strict=False):
        values[: len(row)] = [_value(cell) for cell in row[: len(first)]]
    numbers = [at for at, cell in enumerate(first) if is_number(cell)]
    words = [at for at, cell in enumerate(first) if plain_number(cell) is None]
    is_numeric = np.isfinite(table).sum(0) > len(table) / 2
    if not numbers or any(is_numeric[at] or is_id_name(first[at]) for at in words):
        return True
    has_blank_corner = not first[0] and all(row[0] for row in below)
    top = np.array([_value(first[at]) for at in numbers])
    return _numbers_are_names(top, table[:, numbers], bool(words), has_blank_corner)


def _numbers_are_names(top: np.ndarray, rest: np.ndarray, has_words: bool, has_blank_corner: bool) -> bool | None:
    """Years, wavelengths and gene numbers can head columns. `top` is F numbers, and `rest` the n x F below them."""
    count, has_enough_rows = len(top), len(rest) >= FEWEST_ROWS
    if count > 1 and (top == np.arange(count)).all():  # pandas' 0, 1, 2
        return True
    if len(set(top)) < count:  # names do not repeat
        return False
    if not np.isfinite(rest).any(0).all():  # some column has no numbers to compare with
        return False
    if has_blank_corner or _is_evenly_spaced(top, rest, has_words):
        return True

    # Three weaker signs. Each counts only where the rows below do not show it too.
    is_sorted = count > 1 and _is_monotonic(top) and np.mean(_is_monotonic(rest)) < 0.5
    share_with_fractions = np.mean((rest % 1 > 0).any(1))
    is_whole = count >= 3 and not (top % 1).any() and share_with_fractions > 0.9
    low, high = np.nanmin(rest, 0), np.nanmax(rest, 0)
    is_outside = np.maximum(low - top, top - high) > high - low  # by more than its column's whole range
    is_far = has_enough_rows and is_outside.mean() > 0.5

    if is_sorted and count >= 10:
        return True
    if is_far and (is_whole or is_sorted):
        return True
    is_suspect = is_far or (is_whole and count >= 6 and has_enough_rows)
    return None if is_suspect else False


def _is_evenly_spaced(top: np.ndarray, rest: np.ndarray, has_words: bool) -> bool:
    """Four such numbers are no accident. Beside a word, three will do, or two in a row: land, 2023, 2024."""
    if len(top) < 2:
        return False
    step = top[1] - top[0]
    is_enough = len(top) >= 4 or (has_words and (len(top) == 3 or step == 1))
    is_shared = np.isclose(np.diff(rest), step).all(1).any()
    return bool(is_enough and np.allclose(np.diff(top), step) and not is_shared)


def _is_monotonic(rows: np.ndarray) -> np.ndarray:
    steps = np.diff(rows)
    return np.logical_or((steps > 0).all(-1), (steps < 0).all(-1))


def _value(cell: str) -> float:
    if not is_number(cell):
        return np.nan
    return as_float(cell, "." if NUMBERS["."].fullmatch(cell) else ",")
