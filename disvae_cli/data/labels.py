"""Files of labels and of pairs, which are joined to items by file name or id, and never by position."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from disvae_cli.config.data_options import DataOptions
from disvae_cli.config.errors import DisvaeError, examples, notes, suggestion
from disvae_cli.data.dataset import Dataset
from disvae_cli.data.tables.cells import expand_patterns, is_id_name, is_number, name_finder
from disvae_cli.data.tables.sheet import Sheet
from disvae_cli.data.tables.sources import read_sheet
from disvae_cli.files.pictures import PICTURE_SUFFIX
from disvae_cli.records.factors import Factor, Factors, numeric_factor, text_factor

CELEBA_ATTRIBUTES = "list_attr_celeba.txt"


def factors_from_sheet(sheet: Sheet, names: Sequence[str]) -> Factors:
    return Factors.from_columns(_factor(sheet, sheet.require(name)) for name in names)


def _factor(sheet: Sheet, name: str) -> tuple[Factor, np.ndarray]:
    numbers = sheet.numbers(name)
    if numbers is not None:
        if np.isinf(numbers).any():
            raise DisvaeError(f"{sheet.where(int(np.isinf(numbers).argmax()), name)}: a label cannot be infinite.")
        return numeric_factor(name, numbers)
    cells = [unicodedata.normalize("NFC", cell) for cell in sheet.text(name)]
    spellings: dict[str, str] = {}
    for label in dict.fromkeys(cells):
        folded = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
        if (alike := spellings.setdefault(folded, label)) != label:
            notes.warning(f"{sheet.path}, column '{name}': '{alike}' and '{label}' count as different labels.")
            break
    if sum(map(is_number, cells)) > len(cells) / 2:
        row = sheet.first_text_row(name)
        notes.warning(f"{sheet.where(row, name)}: '{cells[row]}' is not a number, so the column is read as text.")
    return text_factor(name, cells)


def join_labels(path: str | Path, ids: Sequence[str], options: DataOptions) -> Factors:
    """The labels of the items called `ids`, in their order. An item that the file does not name gets NaN."""
    path = Path(path)
    if path.name == CELEBA_ATTRIBUTES:
        keys, factors = _read_celeba(path, options)
        rows = match_ids(keys, ids)
    else:
        sheet = read_sheet(path)
        key, rows = _key_column(sheet, ids, options)
        keys = sheet.text(key)
        factors = factors_from_sheet(sheet, _label_columns(sheet.names, key, path, options))
    found = np.flatnonzero(rows >= 0)
    if not len(found):
        raise DisvaeError(
            f"No row of {path} names an item. It has {examples(keys)}; the items are {examples(ids)}. "
            "Labels are joined by file name or id, so give it such a column, or choose one with --id-column."
        )
    values = np.full((len(ids), len(factors.columns)), np.nan)
    values[rows[found]] = factors.values[found]
    given, kept = factors.values[found], values[rows[found]]
    clash = ~np.isclose(given, kept, rtol=0, atol=0, equal_nan=True).all(axis=1)
    if clash.any():
        raise DisvaeError(f"{path} labels '{keys[found[clash.argmax()]]}' twice, differently. Keep one of its rows.")
    if len(spare := np.flatnonzero(rows < 0)):
        notes.warning(
            f"{len(spare):,} of {len(keys):,} rows of {path} match no item: {examples(keys[n] for n in spare)}"
        )
    if len(bare := np.setdiff1d(np.arange(len(ids)), rows)):
        notes.warning(f"{len(bare):,} of {len(ids):,} items have no row in {path}: {examples(ids[n] for n in bare)}")
    return Factors.from_columns(zip(factors.columns, values.T, strict=True))


def _key_column(sheet: Sheet, ids: Sequence[str], options: DataOptions) -> tuple[str, np.ndarray]:
    """The column that names the most items, with its matches."""
    if not sheet.has_header or PICTURE_SUFFIX.search(sheet.names[0]):
        raise DisvaeError(f"{sheet.path} has no header. Add a first row that names its columns, such as: id,label")
    candidates = [name for name in sheet.names if name.casefold() == (options.id_column or "").casefold()]
    if not candidates:
        candidates = [name for name in sheet.names if is_id_name(name) or sheet.numbers(name) is None]
        # A column of small numbers would match row numbers by accident, so it must at least never repeat.
        first = sheet.names[0]
        if len(set(sheet.text(first))) == len(sheet) and first not in candidates:
            candidates.append(first)
    if not candidates:
        raise DisvaeError(
            f"{sheet.path} has no column of ids, and labels are never joined by position. "
            f"Add a column 'id' that holds {examples(ids)}"
        )
    matches = {name: match_ids(sheet.text(name), ids) for name in candidates}
    best = max(matches, key=lambda name: len(set(matches[name].tolist()) - {-1}))
    return best, matches[best]


def choose_labels(names: Sequence[str], source: object, options: DataOptions) -> list[str]:
    """What --factor-columns and --ignore-columns leave of `names`."""
    find, options = name_finder(names), expand_patterns(options, names)

    def required(name: str) -> str:
        if (found := find(name)) is None:
            advice = suggestion(name, names) if names else "It has no labels: add some with --factors."
            raise DisvaeError(f"{source} has no column '{name}'. {advice}")
        return found

    chosen = list(map(required, options.factor_columns))
    ignored = set(map(required, options.ignore_columns))
    return chosen or [name for name in names if name not in ignored]


def _label_columns(names: Sequence[str], key: str | None, path: Path, options: DataOptions) -> list[str]:
    if not (labels := [name for name in choose_labels(names, path, options) if name != key]):
        raise DisvaeError(f"{path} has no labels beside its ids. Separate columns with commas, semicolons or tabs.")
    return labels


def _read_celeba(path: Path, options: DataOptions) -> tuple[list[str], Factors]:
    """A line with the count, a line of attribute names, then a file name and 1 or -1 for each attribute."""
    try:
        with path.open(encoding="utf-8-sig") as stream:
            stream.readline()
            names = stream.readline().split()
            table = np.loadtxt(stream, np.dtype([("file", object), ("has", np.int8, (len(names),))]), ndmin=1)
    except (OSError, ValueError) as error:
        raise DisvaeError(f"Cannot read {path} as CelebA's attribute list: {error}") from None
    return table["file"].tolist(), Factors.from_columns(
        (Factor(name, levels=("no", "yes")), table["has"][:, names.index(name)] > 0)
        for name in _label_columns(names, None, path, options)
    )


def read_pairs(path: str | Path, dataset: Dataset) -> np.ndarray:
    """P x 2 rows of `dataset`, from a file with two columns of ids. The header is optional."""
    sheet = read_sheet(path)
    if len(sheet.names) != 2:
        raise DisvaeError(f"{path} has {len(sheet.names)} columns. A file of pairs has two, each holding an id.")
    ids = dataset.ids(np.arange(len(dataset)))
    pairs = np.stack([match_ids(sheet.text(name), ids) for name in sheet.names], axis=1)
    if len(unknown := np.argwhere(pairs < 0)):
        row, name = int(unknown[0, 0]), sheet.names[unknown[0, 1]]
        raise DisvaeError(
            f"{sheet.where(row, name)}: no item is called '{sheet.text(name)[row]}'. The items are {examples(ids)}"
        )
    header = match_ids(sheet.names, ids)
    return np.vstack([header, pairs]) if sheet.has_header and header.min() >= 0 else pairs


def match_ids(keys: Sequence[str], ids: Sequence[str]) -> np.ndarray:
    """For each key, the row of the item that it names, or -1.

    cats/1.png may be 1.png or /data/Cats/01, but not dogs/1.png. A loose key must fit one item, which no other names.
    """
    exact = {_as_path(name): row for row, name in enumerate(ids)} | {name: row for row, name in enumerate(ids)}
    rows = np.array([exact.get(key, exact.get(_as_path(key), -1)) for key in keys], np.int64)
    if (rows >= 0).all():
        return rows
    taken = set(rows.tolist()) - {-1}
    if len(taken) == len(ids):
        return rows
    whole, ending = defaultdict(list), defaultdict(list)
    for row, tails in enumerate(map(_tails, ids)):
        whole[tails[0]].append(row)
        for tail in tails:
            ending[tail].append(row)
    for at in np.flatnonzero(rows < 0).tolist():
        tails = _tails(keys[at])
        fits = next((whole[tail] for tail in tails if tail in whole), ending[tails[0]])
        rows[at] = fits[0] if len(fits) == 1 and fits[0] not in taken else -1
    return rows


def _as_path(name: str) -> str:
    return posixpath.normpath(unicodedata.normalize("NFC", name).replace("\\", "/"))


def _tails(name: str) -> list[tuple[str, ...]]:
    """The path without ever more of its leading folders. Spreadsheets turn 007 into 7, and pandas 7 into 7.0."""
    *folders, file = PICTURE_SUFFIX.sub("", _as_path(name)).casefold().split("/")
    return [(*folders[start:], re.sub(r"^0*(\d+?)(\.0+)?$", r"\1", file)) for start in range(len(folders) + 1)]
