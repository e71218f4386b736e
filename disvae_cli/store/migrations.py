"""Brings the checkpoints of earlier format versions to the present one."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from disvae_cli.config.methods import METHODS
from disvae_cli.config.recipes import guess_automatic, tile_margin
from disvae_cli.config.training import Config
from disvae_cli.records.checkpoint import Arrays, weights_id
from disvae_cli.records.latents import RING_ROLES, described

ASSUMED_REACH = 4  # standard deviations from a column's mean to its extremes, which version 1 did not record


def from_version_1(header: dict[str, Any], arrays: dict[str, Arrays]) -> tuple[dict[str, Any], dict[str, Arrays]]:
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
    automatic = guess_automatic(config, tuple(form["shape"])) if entry else ()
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


def _widen_tiles(arrays: dict[str, Arrays], shape: list[int]) -> None:
    """Version 1's tiles did not overlap. They get margins that the window leaves out, and cells that do not differ."""
    model, optimiser, (height, width, channels) = arrays["model"], arrays["optimiser"], shape
    stride = math.isqrt(len(model["decoder.exit.bias"]) // channels)
    margin = tile_margin(stride)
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
