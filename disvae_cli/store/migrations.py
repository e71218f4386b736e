"""Brings the checkpoints of earlier format versions to the present one."""

import math
import re
from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np

from disvae_cli.config.methods import METHODS
from disvae_cli.config.recipes.choice import FOLLOW_LENGTH, resolve
from disvae_cli.config.recipes.recipe import DataFacts
from disvae_cli.config.training import Config
from disvae_cli.records.checkpoint import Arrays, weights_id
from disvae_cli.records.forms.form import Form
from disvae_cli.records.forms.pictures import PictureForm
from disvae_cli.records.forms.table import FeatureForm, TableForm
from disvae_cli.records.latents import RING_ROLES, Latent, described

ASSUMED_REACH = 4  # standard deviations from a column's mean to its extremes, which version 1 did not record


Stored = tuple[dict[str, Any], dict[str, Arrays]]  # a header, and arrays by group


def migrated(header: dict[str, Any], arrays: dict[str, Arrays], version: int) -> Stored:
    for migration in (_from_version_1, _from_version_2)[version - 1 :]:
        header, arrays = migration(header, arrays)
    return header, arrays


def _from_version_1(header: dict[str, Any], arrays: dict[str, Arrays]) -> Stored:
    form = header["preprocessing"]
    scales = list(zip(form["centre"], form["spread"], strict=True))
    form = form | {
        "pixel_ranges": [one | {"low": [one["low"]], "high": [one["high"]]} for one in form["pixel_ranges"]],
        "least": [centre - ASSUMED_REACH * spread for centre, spread in scales],
        "most": [centre + ASSUMED_REACH * spread for centre, spread in scales],
        "whole": [False] * len(scales),
        "kinds": ["number"] * len(scales),
        **{name: [[]] * len(scales) for name in ("levels", "texts")},
    }
    settings = header["config"] | {"prior": "normal"}
    config, roles = Config.from_stored(settings), arrays["model"].get("rings.roles")
    entry = METHODS.get(config.method)
    automatic = (
        _guess_automatic(config, DataFacts("table" if scales else "pictures", 1, tuple(form["shape"]))) if entry else ()
    )
    kinds = (
        [entry.latent if entry else "gaussian"] * config.latents
        if roles is None
        else [RING_ROLES[role] for role in roles.argmax(0)]
    )
    facts = header["facts"] | {"weights_id": weights_id(header["facts"]["step"], arrays["model"])}
    arrays = {group: dict(members) for group, members in arrays.items()}
    if roles is not None:
        arrays["model"]["rings.radial"] = np.ones(config.latents, np.float32)
    if config.arch == "broadcast":
        _widen_tiles(arrays, form["shape"])
    latents = [asdict(latent) for latent in described(kinds)]
    return header | {
        "config": settings,
        "preprocessing": form,
        "automatic": sorted(automatic),
        "latents": latents,
        "facts": facts,
    }, arrays


def _guess_automatic(config: Config, facts: DataFacts) -> list[str]:
    """Version 1 did not record who chose a value. The recipe did, if it would choose the same."""
    reopened: dict[str, Any] = dict.fromkeys(FOLLOW_LENGTH)
    fresh = resolve(replace(config, **reopened), facts)
    return [name for name in FOLLOW_LENGTH if getattr(fresh, name) == getattr(config, name)]


def _from_version_2(header: dict[str, Any], arrays: dict[str, Arrays]) -> Stored:
    """Recipes and latent spaces get their names. Two layers have moved, and extreme cells keep their old limit."""
    config, form, weights = header["config"], header["preprocessing"], arrays["model"]
    automatic = set(header["automatic"])
    if not config["holdout"]:
        automatic.add("holdout")
    if config["recipe"] == "fast":
        plain = "plain-table" if form["columns"] else "pictures"
        config = config | {"recipe": {"residual": "table", "mosaic": "two-tone"}.get(config["arch"], plain)}
        automatic.add("recipe")
    space = Latent.from_json(header["latents"][0]).family
    if config["method"] == "tripod":
        space = "fixed-levels"
    if config["prior"] == "learnt":
        space = "learnt-prior"
    facts = header["facts"] | {
        "space": space,
        # Falling back to PCA set the weights that leave the non-linear layers to 0.
        "is_linear": config["arch"] == "residual" and not weights["decoder.exit.weight"][:, -1].any(),
        "weights_id": header["facts"].get("weights_id") or weights_id(header["facts"]["step"], weights),
    }
    form = _split_form(form, clipped_at=10.0 if config["likelihood"] in ("learnt", "counts") else 25.0)
    arrays = {group: {_moved(name): array for name, array in members.items()} for group, members in arrays.items()}
    if "latent.rings.roles" in arrays["model"]:  # every cut counted as a closed ring
        arrays["model"]["latent.rings.reach"] = np.full_like(arrays["model"]["latent.rings.radial"], 1e9)
    if "added.guide.validation" in arrays.get("objective", {}):
        arrays["objective"]["added.guide.learnt"] = np.full(len(config["guide"]), np.nan, np.float32)
    return header | {"config": config, "preprocessing": form, "automatic": sorted(automatic), "facts": facts}, arrays


def _split_form(form: dict[str, Any], clipped_at: float) -> dict[str, Any]:
    """One record held the fields of every kind of data."""
    kind: type[Form] = TableForm if form["columns"] else PictureForm
    form = {
        "covariates": [],
        "condition": None,
        "log_scales": [[]] * len(form["columns"]),
        "clipped_at": clipped_at,
    } | form
    if form.get("pictures"):
        kind, form["pictures"] = FeatureForm, _split_form(form["pictures"], clipped_at)
    return {"form": kind.__name__} | {one.name: form[one.name] for one in fields(kind) if one.name in form}


def _moved(name: str) -> str:
    name = re.sub(r"(^|/model\.)rings\.", r"\1latent.rings.", name)
    return re.sub(r"(^|/model\.)adjustment\.", r"\1adapter.adjustment.", name)


def _widen_tiles(arrays: dict[str, Arrays], shape: list[int]) -> None:
    """Version 1's tiles did not overlap. They get margins that the window leaves out, and cells that do not differ."""
    model, optimiser, (height, width, channels) = arrays["model"], arrays["optimiser"], shape
    stride = math.isqrt(len(model["decoder.exit.bias"]) // channels)
    margin = min(2, stride // 4)
    for group in (model, optimiser):
        for name in [name for name in group if "decoder.exit." in name and group[name].ndim]:
            tiles = group[name].reshape(stride, stride, -1)
            group[name] = np.pad(tiles, [(margin, margin)] * 2 + [(0, 0)]).reshape(-1, *group[name].shape[1:])
    model["decoder.window"] = np.pad(np.ones(stride, np.float32), margin)
    model["decoder.late"] = late = np.zeros(
        (-(-height // stride), -(-width // stride), len(model["decoder.entry.bias"])), np.float32
    )
    optimiser |= {f"{moment}/model.decoder.late": late for moment in ("first_moment", "second_moment")}
    optimiser["updates/model.decoder.late"] = np.zeros((), np.float32)
