"""Which of a file's first rows names the columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from disvae_cli.config.errors import DisvaeError, examples
from disvae_cli.data.tables.cells import NUMBERS, as_float, is_id_name, is_number, plain_number

Rows = list[list[str]]
COMMENTS = ("#", "!", "```")


def find_header(rows: Rows, said: str | None, known: Sequence[str], source: object) -> tuple[list[str], int]:
    """The names, or none, and the number of rows above the data. `known` are a model's columns."""
    filled = [at for at, row in enumerate(rows) if any(row)]
    body = [at for at in filled if not rows[at][0].startswith(COMMENTS)] or filled
    reach = {at: max(n for n, cell in enumerate(rows[at]) if cell) for at in body}
    usual = sorted(reach.values())[len(reach) * 3 // 4]
    top = next(at for at in body if reach[at] >= usual)  # a title stops short of the data's right edge
    first, below = rows[top], [rows[at] for at in body if at > top]
    if said == "no":
        return [], top
    above = _uncommented(rows[top - 1], len(first)) if top - 1 in filled else []
    if len(above) >= len(first) / 2 and not _is_header(first, below):
        return [""] * (len(above) == len(first) - 1 and bool(first[-1])) + above, top  # R does not name its row names
    is_header = said == "yes" or (bool(known) and set(known) <= set(first)) or _is_header(first, below)
    if is_header is None:
        raise DisvaeError(
            f"{source}, line {top + 1} holds numbers unlike those below it, so it may be a header or a row of data: "
            f"{examples(first)}. Say which with --header yes or --header no."
        )
    return (first, top + 1) if is_header else ([], top)


def _uncommented(row: list[str], width: int) -> list[str]:
    """NumPy writes its header as a comment. Any other comment is no header."""
    if not row[0].startswith(COMMENTS):
        return row
    names = row[1:] if len(row) > width else [row[0].removeprefix("#").strip() or "#", *row[1:]]
    return names if row[0].startswith("#") and len(names) == width else []


def _is_header(first: list[str], below: Rows) -> bool | None:
    """Numbers can head columns too: years, wavelengths, gene numbers or pandas' 0, 1, 2. None if it is unclear."""
    columns = [at for at, cell in enumerate(first) if is_number(cell)]
    words = [at for at, cell in enumerate(first) if plain_number(cell) is None]
    rest = np.array([[_value(row[at]) if at < len(row) else np.nan for at in range(len(first))] for row in below[:50]])
    rest = rest.reshape(-1, len(first))
    if not columns or any(is_id_name(first[at]) or np.isfinite(rest[:, at]).sum() > len(rest) / 2 for at in words):
        return True
    values, rest = np.array([_value(first[at]) for at in columns]), rest[:, columns]
    if len(values) > 1 and (values == np.arange(len(values))).all():
        return True
    if len(set(values)) < len(values) or not np.isfinite(rest).any(0).all():
        return False
    steps, others = np.diff(values), np.diff(rest)
    is_sorted = len(steps) > 0 and _one_way(steps) and np.mean(_one_way(others)) < 0.5
    is_even = len(steps) > 0 and np.allclose(steps, steps[0]) and not np.isclose(others, steps[0]).all(1).any()
    is_even = is_even and (len(values) >= 4 or (bool(words) and (len(values) > 2 or steps[0] == 1)))
    low, high = np.nanmin(rest, 0), np.nanmax(rest, 0)
    is_apart = len(rest) >= 5 and np.mean(np.maximum(low - values, values - high) > high - low) > 0.5
    is_round = len(values) >= 3 and not (values % 1).any() and np.mean(np.nan_to_num(rest % 1).any(1)) > 0.9
    has_corner = not first[0] and all(row[0] for row in below)
    if is_even or has_corner or (is_sorted and len(values) >= 10) or (is_apart and (is_round or is_sorted)):
        return True
    return None if is_apart or (is_round and len(rest) >= 5 and values.any() and len(values) >= 6) else False


def _one_way(steps: np.ndarray) -> Any:
    return (steps > 0).all(-1) | (steps < 0).all(-1)


def _value(cell: str) -> float:
    return as_float(cell, "." if NUMBERS["."].fullmatch(cell) else ",") if is_number(cell) else np.nan
