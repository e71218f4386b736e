"""CSV files that a spreadsheet opens without running any cell."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from disvae_cli.files.atomic import replacing
from disvae_cli.records.traversal import Traversal

Column = Iterable[str]
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")


def text_cells(texts: Iterable[str]) -> list[str]:
    return ["'" + text if _FORMULA.match(text) else text for text in texts]


def number_columns(values: np.ndarray) -> list[Column]:
    """The columns of N x D float32 codes. Nine digits give each back exactly."""
    return [map("{:.9g}".format, column) for column in values.T.tolist()]


def unit_columns(values: np.ndarray, spreads: Iterable[float]) -> list[Column]:
    """The columns of a decoded table, without the digits that are only float32 noise at each column's spread."""
    decimals = np.minimum(5 - np.floor(np.log10(list(spreads))), 300).astype(int)
    return [map("{:z.15g}".format, column.round(at).tolist()) for column, at in zip(values.T, decimals, strict=True)]


def distinct(names: Iterable[str]) -> list[str]:
    """The names, with a number added to any that repeats an earlier one in any letter case."""
    last: dict[str, int] = {}
    result = []
    for name in names:
        unique, key = name, name.casefold()
        while unique.casefold() in last:
            last[key] += 1
            unique = f"{name}_{last[key]}"
        last[unique.casefold()] = 1
        result.append(unique)
    return result


def write_csv(path: Path, header: Sequence[str], blocks: Iterable[Sequence[Column]]) -> None:
    """Each block is some rows, given as columns of cells from the functions above."""
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(text_cells(distinct(header)))
        for columns in blocks:
            writer.writerows(zip(*columns, strict=True))


def write_traversal(path: Path, traversal: Traversal) -> None:
    def sweeps() -> Iterator[list[Column]]:
        for item, decoded in zip(traversal.items, traversal.decoded, strict=True):
            for latent, values, rows in zip(traversal.latents, traversal.values, decoded, strict=True):
                names = [text_cells([name] * len(values)) for name in (item, latent.name)]
                yield [*names, *number_columns(values[:, None]), *unit_columns(rows, traversal.preprocessing.spread)]

    write_csv(path, ["item", "latent", "value", *traversal.preprocessing.columns], sweeps())
