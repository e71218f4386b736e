"""Writes latents files, as HDF5, CSV or h5ad. `latents_input.py` reads them."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from disvae_cli.data.tables.cells import distinct_columns, is_number
from disvae_cli.data.tables.single_cell import CODES_KEY, require_anndata
from disvae_cli.files.hdf5 import new_hdf5, open_hdf5, write_rows
from disvae_cli.records.codes import Latents
from disvae_cli.records.factors import Factor
from disvae_cli.records.latents import LabelScale
from disvae_cli.records.stability import Stability
from disvae_cli.store.latents_input import LABEL_SEEN
from disvae_cli.store.tables import Column, number_columns, text_cells, write_csv

FORMAT, VERSION = "disvae-latents", 1
_RESERVED = re.compile(
    r"id|label_seen|(z|logvar|kind|period|stability)[_ .]?\d+", re.I
)  # a factor of such a name would be read back as a code


def write_latents(
    path: Path, count: int, blocks: Iterator[Latents], identity: Mapping[str, Any], stability: Stability | None = None
) -> None:
    """`identity` says which model made the codes."""
    first = next(blocks)
    blocks = chain([first], blocks)
    figures = stability.stability if stability else []
    if path.suffix.lower() == ".csv":
        about = _descriptions(first, figures)
        write_csv(path, [*_header(first), *about], (_columns(block, about) for block in blocks))
        return
    if path.suffix.lower() == ".h5ad":
        _write_h5ad(path, first, blocks, _descriptions(first, figures), identity)
        return
    attributes: dict[str, dict[str, Any]] = {
        "/": {"format": FORMAT, "format_version": VERSION, **identity},
        "mean": {
            "kind": first.encoded.kind,
            "names": [latent.name for latent in first.encoded.latents],
            "kinds": [latent.kind for latent in first.encoded.latents],
            "periods": [latent.period or 0.0 for latent in first.encoded.latents],
            "classes": json.dumps([latent.classes for latent in first.encoded.latents]),
        },
        "predicted": {
            "names": [one.name for one, _ in _predicted(first)],
            "levels": json.dumps([one.classes for one, _ in _predicted(first)]),
        },
        "factors": first.factors.attributes() if first.factors else {},
    }
    if figures:
        attributes["mean"]["stability"] = np.array(figures, float)  # None becomes NaN
    write_rows(path, count, map(_datasets, blocks), attributes)


def _write_h5ad(
    path: Path, first: Latents, blocks: Iterator[Latents], about: dict[str, str], identity: Mapping[str, Any]
) -> None:
    """The codes are in obsm. The columns of a CSV file are in obs, so that scanpy can colour cells by any of them."""
    require_anndata(path)
    import anndata
    import pandas as pd

    _, *names = distinct_columns(name.replace("/", "_") for name in _header(first))  # HDF5 takes a / for a group
    obs = pd.concat(pd.DataFrame(dict(zip(names, _values(block), strict=True)), block.ids) for block in blocks)
    codes = obs.iloc[:, : first.encoded.mean.shape[1]]
    model = {**identity, "latents": list(codes)}
    cells = anndata.AnnData(obs=obs.assign(**about), obsm={CODES_KEY: codes.to_numpy()}, uns={"disvae": model})
    # An older anndata knows neither nullable strings nor the null that stands for an absent raw.
    with anndata.settings.override(allow_write_nullable_strings=False), new_hdf5(path) as (file, _):
        anndata.io.write_elem(file, "/", cells)
        del file["raw"]


def weights_of(path: Path) -> str | None:
    """The id of the weights that made a latents file, if it says."""
    with suppress(OSError, KeyError, TypeError, RuntimeError), open_hdf5(path) as file:
        return str(file.attrs["weights_id"])
    return None


def _predicted(block: Latents) -> list[tuple[LabelScale, np.ndarray]]:
    """Each guided label, in its own units or as a class's place."""
    return [
        (one.scale, one.scale.values(codes))
        for one, codes in zip(block.encoded.latents, block.encoded.mean.T, strict=True)
        if one.scale
    ]


def _datasets(block: Latents) -> dict[str, Any]:
    predicted = [values for _, values in _predicted(block)]
    factors = block.factors.values if block.factors else None
    return {
        **block.encoded.arrays(),
        "label_seen": block.label_seen,
        "ids": list(block.ids),
        "factors": factors,
        "predicted": np.stack(predicted, 1) if predicted else None,
    }


def _header(block: Latents) -> list[str]:
    names = [latent.name for latent in block.encoded.latents]
    codes = names + [f"logvar{index}" for index in range(len(names)) if block.encoded.logvar is not None]
    factors = block.factors.names if block.factors else ()
    labels = (f"factor_{name}" if _RESERVED.fullmatch(name) or name in names else name for name in factors)
    return [
        "id",
        *codes,
        *labels,
        *(f"predicted_{one.name}" for one in block.encoded.latents if one.scale),
        *([] if block.label_seen is None else [LABEL_SEEN]),
    ]


def _descriptions(block: Latents, stability: list[float | None]) -> dict[str, str]:
    """CSV has no attributes, so what there is to say of a latent goes in last columns, the same in every row."""
    cells, latents = {}, block.encoded.latents
    # A reader tells named latents from labels by counting the columns of log-variances, or else those of kinds.
    has_names = any(latent.name != f"z{index}" for index, latent in enumerate(latents))
    for index, latent in enumerate(latents):
        if latent.kind != "gaussian" or (has_names and block.encoded.logvar is None):
            cells[f"kind{index}"] = latent.kind
        if latent.period:
            cells[f"period{index}"] = f"{latent.period:.9g}"
    return cells | {f"stability{index}": f"{one:.3f}" for index, one in enumerate(stability) if one is not None}


def _columns(block: Latents, descriptions: dict[str, str]) -> list[Column]:
    columns = [text_cells(block.ids), *number_columns(block.encoded.mean)]
    if block.encoded.logvar is not None:
        columns += number_columns(block.encoded.logvar)
    if block.factors:
        columns += map(_labels, block.factors.columns, block.factors.values.T, strict=True)
    for one, values in _predicted(block):
        columns.append(
            text_cells(one.classes[int(value)] for value in values) if one.classes else map("{:.6g}".format, values)
        )
    if block.label_seen is not None:
        columns.append(map(str, block.label_seen.astype(int).tolist()))
    return columns + [[cell] * len(block.ids) for cell in descriptions.values()]


def _values(block: Latents) -> list[Any]:
    """Like `_columns`, as numbers and categories, and without the ids."""
    import pandas as pd

    def categories(places: np.ndarray, classes: Sequence[str]) -> Any:
        return pd.Categorical.from_codes(np.nan_to_num(places, nan=-1).astype(int), classes)

    columns = [*block.encoded.mean.T]
    if block.encoded.logvar is not None:
        columns.extend(block.encoded.logvar.T)
    if factors := block.factors:
        for k, factor in enumerate(factors.columns):
            numbers = factors.numbers(k)
            columns.append(categories(factors.values[:, k], factor.levels) if numbers is None else numbers)
    for one, values in _predicted(block):
        columns.append(categories(values, one.classes) if one.classes else values)
    if block.label_seen is not None:
        columns.append(block.label_seen)
    return columns


def _labels(factor: Factor, values: np.ndarray) -> Column:
    """Labels as the user wrote them. A missing one is an empty cell."""

    def spell(value: float) -> str:
        if math.isnan(value):
            return ""
        label = factor.levels[int(value)] if 0 <= value < len(factor.levels) else str(value).removesuffix(".0")
        return label if is_number(label) else text_cells([label])[0]

    present, places = np.unique(values, return_inverse=True)
    return np.array([spell(value) for value in present.tolist()], object)[places].tolist()
