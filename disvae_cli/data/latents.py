"""Latents files from any model: HDF5, npz, npy or CSV."""

import math
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tokenize import TokenError
from typing import Any, get_args

import h5py
import numpy as np

from disvae_cli.config.data_options import DataOptions
from disvae_cli.config.errors import DisvaeError, notes, suggestion
from disvae_cli.data.labels import examples, factors_from_sheet, is_id_name, join_labels
from disvae_cli.data.sheet import Sheet, read_sheet
from disvae_cli.records.codes import Encoded, LatentKind
from disvae_cli.records.factors import Factor, Factors, numeric_factor, text_factor

MOST_LATENTS = 4096
MOST_ARRAY_BYTES = 2 << 30
LARGEST_CODE, LARGEST_LOGVAR = 1e18, 80  # so that squares and variances fit in float32
# What other tools call each part, in order of preference.
_CODE_NAMES = ("mean", "means", "mu", "z_mean", "codes", "latents", "z", "representations", "embeddings")
_LOGVAR_NAMES = ("logvar", "log_var", "z_logvar", "z_log_var")
_FACTOR_NAMES = ("factors", "labels", "latents_classes", "y")
_CODE_COLUMNS = ("z", "mean", "mu", "z_mean", "latent", "code", "dim")

_Reader = Callable[[str], tuple[np.ndarray, Mapping[str, Any]]]  # a name, to its array and attributes


@dataclass(frozen=True)
class Latents:
    encoded: Encoded
    ids: Sequence[str]  # row numbers, where the file has none
    factors: Factors | None


def read_latents(path: str | Path, options: DataOptions | None = None) -> Latents:
    """Uses the options key, factors, id_column, factor_columns and ignore_columns."""
    path, options = Path(path), options or DataOptions()
    if not path.is_file():
        raise DisvaeError(f"{path} is not a file. Give a latents file: HDF5, npz, npy or CSV.")
    is_table = path.suffix.lower() in (".csv", ".tsv", ".txt")
    latents = _from_sheet(read_sheet(path), options) if is_table else _from_arrays(path, options)
    if options.factors:
        return replace(latents, factors=join_labels(options.factors, latents.ids, options))
    return latents


def checked_codes(mean: Any, logvar: Any, kind: Any, where: object) -> Encoded:
    """Bring arrays from anywhere to N x D finite float32, or say what is wrong with them."""
    if kind not in get_args(LatentKind):
        raise DisvaeError(f"{where}: there is no kind of latent '{kind}'. {suggestion(kind, get_args(LatentKind))}")
    mean = _finite_matrix(mean, "code", where)
    if logvar is not None:
        logvar = _finite_matrix(logvar, "logvar", where)
        if logvar.shape != mean.shape:
            raise DisvaeError(f"{where}: the codes have shape {mean.shape}, but logvar has {logvar.shape}.")
        if logvar.max() > LARGEST_LOGVAR:
            raise DisvaeError(f"{where}: logvar reaches {logvar.max():g}. It must be the variance's logarithm.")
    return Encoded(mean, logvar, kind)


def _finite_matrix(given: Any, what: str, where: object) -> np.ndarray:
    try:
        array = np.asarray(given)
    except ValueError:
        raise DisvaeError(f"{where}: the rows differ in length.") from None
    array = array[:, None] if array.ndim == 1 else array
    if array.ndim != 2 or array.dtype.kind not in "biuf" or not array.size:
        raise DisvaeError(f"{where}: expected N x D numbers for the {what}, not {array.dtype} of shape {array.shape}.")
    if array.shape[1] > MOST_LATENTS:
        raise DisvaeError(
            f"{where}: there are {array.shape[1]:,} latents, and the limit is {MOST_LATENTS:,}. Is each item a row?"
        )
    with np.errstate(over="ignore", invalid="ignore"):
        array = array.astype(np.float32, copy=False)
    if not (usable := np.abs(array) < LARGEST_CODE).all():
        row, latent = np.argwhere(~usable)[0]
        raise DisvaeError(
            f"{where}: the {what} in row {row}, latent {latent} is {array[row, latent]:g}. Drop that row."
        )
    return array


def factors_from_array(given: Any) -> Factors:
    """Labels handed over from Python: an N x K array, or a mapping or data frame of named columns."""
    if isinstance(given, Factors):
        return given
    if hasattr(given, "keys") and getattr(given, "ndim", 2) == 2:
        columns = {str(name): np.asarray(values) for name, values in given.items()}
    else:
        array = np.atleast_1d(given if hasattr(given, "dtype") else np.array(given, object))
        columns = {f"factor_{k}": values for k, values in enumerate(np.atleast_2d(array.T))}
    if len({values.shape for values in columns.values()}) != 1 or any(v.ndim != 1 for v in columns.values()):
        raise DisvaeError("The factors must be an N x K array, or named columns of equal length.")
    return Factors.from_columns(_column(name, values) for name, values in columns.items())


def _column(name: str, values: np.ndarray) -> tuple[Factor, np.ndarray]:
    try:
        numbers = values.astype(np.float64)
    except (TypeError, ValueError):
        return text_factor(name, ["" if text in ("None", "nan", "<NA>") else text for text in _texts(values)])
    if np.isinf(numbers).any():
        raise DisvaeError(f"The factor '{name}' is infinite in row {np.isinf(numbers).argmax()}.")
    return numeric_factor(name, numbers)


def _texts(values: np.ndarray) -> list[str]:
    return [v.decode(errors="backslashreplace") if isinstance(v, bytes) else str(v) for v in values.ravel().tolist()]


def _from_arrays(path: Path, options: DataOptions) -> Latents:
    try:
        if h5py.is_hdf5(path):
            with h5py.File(path, "r", locking=False) as file:
                return _assemble(path, list(file), lambda name: _read_dataset(path, file, name), options)
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                names = [name.removesuffix(".npy") for name in archive.namelist()]
                return _assemble(path, names, lambda name: (_read_member(path, archive, name), {}), options)
        if path.suffix.lower() == ".npy":
            return _assemble(path, ["mean"], lambda _: (np.array(np.lib.format.open_memmap(path, "r")), {}), options)
    except (OSError, EOFError, ValueError, KeyError, TypeError, RuntimeError, OverflowError, SyntaxError,
            TokenError, zipfile.BadZipFile, zlib.error) as error:  # fmt: skip
        raise DisvaeError(f"Cannot read {path} as a latents file: {error}") from None
    raise DisvaeError(f"{path} is not a checkpoint or a latents file (HDF5, npz, npy or CSV), or is damaged.")


def _read_dataset(path: Path, file: h5py.File, name: str) -> tuple[np.ndarray, Mapping[str, Any]]:
    node = file
    for part in name.strip("/").split("/"):
        link = node.get(part, getlink=True) if isinstance(node, h5py.Group) else None
        if link is None:
            raise DisvaeError(f"{path} has no array '{name}'. {suggestion(name, list(file)[:40])}")
        if not isinstance(link, h5py.HardLink):
            raise DisvaeError(f"'{name}' in {path} is a link, which is not followed. Store the array itself.")
        node = node[part]
    if not isinstance(node, h5py.Dataset):
        raise DisvaeError(f"'{name}' in {path} is not an array. Name one with --key GROUP/NAME.")
    if node.is_virtual or node.external:
        raise DisvaeError(
            f"'{name}' in {path} is a link to other files, which is not followed. Store the array itself."
        )
    _check_size(path, name, node.shape, node.dtype)
    return np.asarray(node[()]), dict(node.attrs)


def _read_member(path: Path, archive: zipfile.ZipFile, name: str) -> np.ndarray:
    if f"{name}.npy" not in archive.namelist():
        raise DisvaeError(f"{path} has no array '{name}'. It holds {examples(archive.namelist())}")
    npy = np.lib.format
    with archive.open(f"{name}.npy") as stream:
        read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read_header(stream)
        if dtype.hasobject:
            raise DisvaeError(f"'{name}' in {path} is pickled, and is never loaded. Save it as numbers or as str.")
        _check_size(path, name, shape, dtype)
        stream.seek(0)
        return npy.read_array(stream, allow_pickle=False)


def _check_size(path: Path, name: str, shape: tuple[int, ...], dtype: np.dtype) -> None:
    if math.prod(shape) * max(dtype.itemsize, 4) > MOST_ARRAY_BYTES:
        raise DisvaeError(f"'{name}' in {path} is over the limit of {MOST_ARRAY_BYTES >> 30} GB. Save fewer rows.")


def _assemble(path: Path, names: list[str], read: _Reader, options: DataOptions) -> Latents:
    def find(candidates: Iterable[str]) -> str | None:
        return next((name for wanted in candidates for name in names if name.lower() == wanted), None)

    def check_rows(name: str, array: np.ndarray) -> None:
        if array.shape[:1] != (rows,):
            raise DisvaeError(
                f"{path}: '{key}' has shape {encoded.mean.shape} and '{name}' has {array.shape}. "
                "Both must have one row for each item."
            )

    key = options.key or find(_CODE_NAMES) or (names[0] if len(names) == 1 else None)
    if key is None:
        raise DisvaeError(
            f"{path} has no array 'mean'. It holds {examples(names) or 'nothing'}. Name the codes with --key, "
            "or, if this is data, score a run on it: disvae evaluate RUN --data FILE"
        )
    mean, attributes = read(key)
    logvar = read(name)[0] if (name := find(_LOGVAR_NAMES)) else None
    encoded = checked_codes(mean, logvar, "".join(_texts(np.array(attributes.get("kind", "gaussian")))), path)
    rows, factors = len(encoded.mean), None
    if name := find(["ids"]):
        check_rows(name, stored := read(name)[0])
        ids = _texts(stored.reshape(rows))
    else:
        ids = list(map(str, range(rows)))
    if not options.factors and (name := find(_FACTOR_NAMES)):
        values, attributes = read(name)
        check_rows(name, values)
        if "names" not in attributes and (listed := find(["factor_names", "names"])):
            attributes = {**attributes, "names": _texts(read(listed)[0])}
        factors = _chosen_factors(_stored_factors(path, values, attributes), options)
    return Latents(encoded, ids, factors)


def _stored_factors(path: Path, values: np.ndarray, attributes: Mapping[str, Any]) -> Factors:
    try:
        if values.dtype.kind in "OSU":
            parsed = factors_from_array(values)
            values, attributes = parsed.values, {**parsed.attributes(), **attributes}
        return Factors.from_stored(values, attributes)
    except DisvaeError as error:
        raise DisvaeError(f"{path}: {error}") from None


def _chosen_factors(factors: Factors, options: DataOptions) -> Factors | None:
    if len(set(factors.names)) < len(factors.names):
        raise DisvaeError(f"Two factors have the same name, among {examples(factors.names)}. Rename one.")
    for name in (*options.factor_columns, *options.ignore_columns):
        if name not in factors.names:
            raise DisvaeError(f"There is no factor '{name}'. {suggestion(name, factors.names)}")
    wanted = set(options.factor_columns or factors.names) - set(options.ignore_columns)
    kept = [k for k, name in enumerate(factors.names) if name in wanted]
    return Factors(factors.values[:, kept], tuple(factors.columns[k] for k in kept)) if kept else None


def _from_sheet(sheet: Sheet, options: DataOptions) -> Latents:
    def own(names: Iterable[str]) -> list[str]:
        # With --factors, these options may name columns of that file instead.
        return [sheet.require(name) for name in names if not options.factors or name in sheet.names]

    named_id = own([options.id_column] if options.id_column else [])
    found_id = [name for at, name in enumerate(sheet.names) if name == "id" or (at == 0 and is_id_name(name))]
    labels = own(options.factor_columns)
    rest = [name for name in sheet.names if name not in {*named_id, *found_id, *labels, *own(options.ignore_columns)}]
    logvars, codes = _numbered(rest, _LOGVAR_NAMES), _numbered(rest, _CODE_COLUMNS)
    if not codes:
        codes = [name for name in rest if name not in logvars and sheet.numbers(name) is not None]
        if not codes:
            raise DisvaeError(f"{sheet.path} has no columns of codes. Name them z0, z1 and so on.")
        if not labels and not options.factors and sheet.has_header:
            notes.warning(
                f"{sheet.path} has no columns z0, z1 and so on, so every column of numbers is taken as a latent. "
                "Name the labels with --factor-columns."
            )
    labels = labels or [name for name in rest if name not in {*codes, *logvars}]
    encoded = checked_codes(_matrix(sheet, codes), _matrix(sheet, logvars) if logvars else None, "gaussian", sheet.path)
    ids = sheet.text((found_id + named_id)[-1]) if found_id or named_id else list(map(str, range(len(sheet))))
    return Latents(encoded, ids, factors_from_sheet(sheet, labels) if labels and not options.factors else None)


def _numbered(names: list[str], prefixes: Iterable[str]) -> list[str]:
    """The columns with the first prefix that any has, such as z0, z1, ..., z10, in the order of their numbers."""
    for prefix in prefixes:
        matches = [match for name in names if (match := re.fullmatch(rf"{prefix}[_ .]?(\d{{1,9}})", name, re.I))]
        if matches:
            return [match[0] for match in sorted(matches, key=lambda match: int(match[1]))]
    return []


def _matrix(sheet: Sheet, names: list[str]) -> np.ndarray:
    columns = []
    for name in names:
        numbers = sheet.numbers(name)
        if numbers is None or not np.isfinite(numbers).all():
            row = sheet.first_text_row(name) if numbers is None else int(np.isfinite(numbers).argmin())
            raise DisvaeError(f"{sheet.where(row, name)}: a code must be a number, not '{sheet.text(name)[row]}'.")
        columns.append(numbers)
    return np.stack(columns, 1)
