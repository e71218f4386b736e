"""Brings the checkpoints of earlier format versions to the present one."""

from dataclasses import asdict
from typing import Any

from disvae_cli.config.methods import METHODS
from disvae_cli.config.recipes import guess_automatic
from disvae_cli.config.training import Config
from disvae_cli.records.checkpoint import Arrays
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
    latents = [asdict(latent) for latent in described(kinds)]
    return header | {
        "config": settings,
        "preprocessing": form,
        "automatic": sorted(automatic),
        "latents": latents,
    }, arrays
