"""Latents files from any model: HDF5, npz, npy or CSV."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from disvae_cli.config.data_options import DataOptions
from disvae_cli.config.errors import DisvaeError, examples, notes, suggestion
from disvae_cli.data.arrays.containers import StoredArray, as_texts, open_arrays
from disvae_cli.data.labels import factors_from_sheet, join_labels
from disvae_cli.data.tables.cells import expand_patterns, is_id_name
from disvae_cli.data.tables.sheet import Sheet
from disvae_cli.data.tables.sources import is_table_file, read_sheet
from disvae_cli.records.codes import Encoded, Latents
from disvae_cli.records.factors import Factor, Factors, numeric_factor, text_factor
from disvae_cli.records.latents import PERIODS, described

MOST_LATENTS = 4096
LARGEST_CODE, LARGEST_LOGVAR = 1e18, 80  # so that squares and variances fit in float32
# What other tools call each part, in order of preference.
_CODE_NAMES = ("mean", "means", "mu", "z_mean", "codes", "latents", "z", "representations", "embeddings")
_LOGVAR_NAMES = ("logvar", "log_var", "z_logvar", "z_log_var")
_FACTOR_NAMES = ("factors", "labels", "latents_classes", "y")
LABEL_SEEN = "label_seen"
_CODE_COLUMNS = ("z", "mean", "mu", "z_mean", "latent", "code", "dim")


def read_latents(path: str | Path, options: DataOptions | None = None) -> Latents:
    """Uses the options key, factors, id_column, factor_columns and ignore_columns."""
    path, options = Path(path), options or DataOptions()
    if not path.is_file():
        raise DisvaeError(f"{path} is not a file. Give a latents file: HDF5, npz, npy or CSV.")
    if is_table_file(path):
        latents = _from_sheet(read_sheet(path), options)
    else:
        with open_arrays(path) as arrays:
            latents = _from_arrays(path, arrays, options)
    if options.factors:
        return replace(latents, factors=join_labels(options.factors, latents.ids, options))
    return latents


def checked_codes(mean: Any, where: object, logvar: Any = None, kinds: Sequence[str] = ("gaussian",)) -> Encoded:
    """Bring arrays from anywhere to N x D finite float32, or say what is wrong. One kind stands for every latent."""
    for kind in set(kinds) - PERIODS.keys():
        raise DisvaeError(f"{where}: there is no kind of latent '{kind}'. {suggestion(kind, PERIODS)}")
    mean = _finite_matrix(mean, "code", where)
    if len(kinds) not in (1, mean.shape[1]):
        raise DisvaeError(f"{where}: {len(kinds)} latents are described, but the codes have {mean.shape[1]}.")
    if logvar is not None:
        logvar = _finite_matrix(logvar, "logvar", where)
        if logvar.shape != mean.shape:
            raise DisvaeError(f"{where}: the codes have shape {mean.shape}, but logvar has {logvar.shape}.")
        if logvar.max() > LARGEST_LOGVAR:
            raise DisvaeError(f"{where}: logvar reaches {logvar.max():g}. It must be the variance's logarithm.")
    return Encoded(mean, logvar, described(np.resize(kinds, mean.shape[1]).tolist()))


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
    except TypeError, ValueError:
        return text_factor(name, as_texts(np.array(["" if value is None else value for value in values], object)))
    if np.isinf(numbers).any():
        raise DisvaeError(f"The factor '{name}' is infinite in row {np.isinf(numbers).argmax()}.")
    return numeric_factor(name, numbers)


def _from_arrays(path: Path, arrays: dict[str, StoredArray], options: DataOptions) -> Latents:
    def find(candidates: Iterable[str]) -> StoredArray | None:
        return next((arrays[name] for wanted in candidates for name in arrays if name.lower() == wanted), None)

    if options.key:
        codes = arrays.get(options.key.strip("/"))
    else:
        codes = find(_CODE_NAMES) or (next(iter(arrays.values())) if len(arrays) == 1 else None)
    if codes is None:
        raise DisvaeError(
            f"{path} has no array '{options.key or 'mean'}' (links are not followed). "
            f"It holds {examples(arrays) or 'nothing'}. Name the codes with --key, "
            "or, if this is data, score a run on it: disvae evaluate RUN --data FILE"
        )

    def per_item(array: StoredArray) -> np.ndarray:
        if array.shape[:1] != codes.shape[:1]:
            raise DisvaeError(
                f"{array.name} has shape {array.shape}, and the codes {codes.shape}. "
                "Both must have one row for each item."
            )
        return _read(array)

    about = codes.attributes()
    kinds = as_texts(np.array(about.get("kinds", about.get("kind", "gaussian"))))
    encoded = checked_codes(_read(codes), path, per_item(logvar) if (logvar := find(_LOGVAR_NAMES)) else None, kinds)
    encoded, ids = _named(encoded, as_texts(np.array(about.get("names", [])))), find(["ids"])
    names = as_texts(per_item(ids)) if ids and len(ids.shape) == 1 else list(map(str, range(len(encoded.mean))))
    if "kinds" in about and (kl := find(["kl"])):
        encoded = replace(encoded, item_kl=per_item(kl))
    if "kinds" in about and "classes" in about:
        pairs = zip(encoded.latents, json.loads(about["classes"]), strict=True)
        encoded = replace(encoded, latents=tuple(replace(one, classes=tuple(own)) for one, own in pairs))
    seen = find([LABEL_SEEN])
    latents = Latents(encoded, names, None, label_seen=per_item(seen) > 0 if seen else None)
    if options.factors or not (labels := find(_FACTOR_NAMES)):
        return latents
    listed = find(["factor_names", "names"])
    attributes = {**({"names": as_texts(_read(listed))} if listed else {}), **labels.attributes()}
    return replace(latents, factors=_chosen_factors(_stored_factors(path, per_item(labels), attributes), options))


def _named(encoded: Encoded, names: Sequence[str]) -> Encoded:
    if len(names) != len(encoded.latents):
        return encoded
    return replace(
        encoded, latents=tuple(replace(one, name=name) for one, name in zip(encoded.latents, names, strict=True))
    )


def _read(array: StoredArray) -> np.ndarray:
    if array.dtype.kind == "V":
        raise DisvaeError(f"{array.name} holds records or pickled objects. Save it as plain numbers, or as str.")
    if len(array.shape) not in (1, 2) or 0 in array.shape:
        raise DisvaeError(f"{array.name} has shape {array.shape}. It must be N x D, with a row for each item.")
    return array.read()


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
    options = expand_patterns(options, factors.names)
    for name in (*options.factor_columns, *options.ignore_columns):
        if name not in factors.names:
            raise DisvaeError(f"There is no factor '{name}'. {suggestion(name, factors.names)}")
    wanted = set(options.factor_columns or factors.names) - set(options.ignore_columns)
    kept = [k for k, name in enumerate(factors.names) if name in wanted]
    return Factors(factors.values[:, kept], tuple(factors.columns[k] for k in kept)) if kept else None


def _from_sheet(sheet: Sheet, options: DataOptions) -> Latents:
    options = expand_patterns(options, sheet.names)

    def own(names: Iterable[str]) -> list[str]:
        # With --factors, these options may name columns of that file instead.
        return [sheet.require(name) for name in names if not options.factors or name in sheet.names]

    named_id = own([options.id_column] if options.id_column else [])
    found_id = [name for at, name in enumerate(sheet.names) if name == "id" or (at == 0 and is_id_name(name))]
    labels = own(options.factor_columns)
    rest = [
        name
        for name in sheet.names
        if name not in {LABEL_SEEN, *named_id, *found_id, *labels, *own(options.ignore_columns)}
    ]
    logvars, codes = _numbered(rest, _LOGVAR_NAMES), _numbered(rest, _CODE_COLUMNS)
    if (count := len(logvars or _numbered(rest, ["kind"]))) > len(codes) and sheet.names[0] == "id":
        codes = list(sheet.names[1 : 1 + count])  # disvae's own file, with latents that have names
    if not codes:
        codes = [name for name in rest if name not in logvars and sheet.numbers(name) is not None]
        if not codes:
            raise DisvaeError(f"{sheet.path} has no columns of codes. Name them z0, z1 and so on.")
        if not labels and not options.factors and sheet.has_header:
            notes.warning(
                f"{sheet.path} has no columns z0, z1 and so on, so every column of numbers is taken as a latent. "
                "Name the labels with --factor-columns."
            )
    kinds = {at: sheet.text(f"kind{at}")[0] for at in range(len(codes)) if f"kind{at}" in rest}
    kinds = {at: kind for at, kind in kinds.items() if kind in PERIODS}
    about = [f"{part}{at}" for at in kinds for part in ("kind", "period")] + [f"predicted_{name}" for name in codes]
    about += [f"stability{at}" for at in range(len(codes))]
    labels = labels or [name for name in rest if name not in {*codes, *logvars, *about}]
    logvar = _matrix(sheet, logvars) if logvars else None
    encoded = checked_codes(
        _matrix(sheet, codes), sheet.path, logvar, [kinds.get(at, "gaussian") for at in range(len(codes))]
    )
    encoded = _named(
        encoded, [f"z{at}" for at in range(len(codes))] if _numbered(codes, _CODE_COLUMNS) == codes else codes
    )
    ids = sheet.text((found_id + named_id)[-1]) if found_id or named_id else list(map(str, range(len(sheet))))
    factors = factors_from_sheet(sheet, labels) if labels and not options.factors else None
    label_seen = _matrix(sheet, [LABEL_SEEN])[:, 0] > 0 if LABEL_SEEN in sheet.names else None
    return Latents(encoded, ids, factors, label_seen=label_seen)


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
