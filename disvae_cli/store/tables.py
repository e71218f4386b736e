"""CSV files that a spreadsheet opens without running any cell."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from disvae_cli.records.traversal import Traversal
from disvae_cli.store.atomic import replacing

Column = Iterable[str]
_FORMULA = re.compile(r"\s*[=+\-@]")


def text_cells(texts: Iterable[str]) -> list[str]:
    return ["'" + text if _FORMULA.match(text) else text for text in texts]


def number_columns(values: np.ndarray) -> list[Column]:
    """The columns of N x F numbers. Nine digits give a float32 back exactly."""
    spell = "{:.9g}" if values.dtype == np.float32 else "{:.12g}"
    return [map(spell.format, column) for column in values.T.tolist()]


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
    """Each block is some rows, given as columns from `text_cells` and `number_columns`."""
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
                yield [*names, *number_columns(values[:, None]), *number_columns(rows)]

    write_csv(path, ["item", "latent", "value", *traversal.preprocessing.columns], sweeps())
