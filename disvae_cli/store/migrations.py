"""Brings the checkpoints of earlier format versions to the present one."""

from typing import Any

from disvae_cli.config.recipes import guess_automatic
from disvae_cli.config.run import Config

ASSUMED_REACH = 4  # standard deviations from a column's mean to its extremes, which version 1 did not record


def from_version_1(header: dict[str, Any]) -> dict[str, Any]:
    form = header["preprocessing"]
    scales = list(zip(form["centre"], form["spread"], strict=True))
    form = form | {
        "pixel_ranges": [one | {"low": [one["low"]], "high": [one["high"]]} for one in form["pixel_ranges"]],
        "least": [centre - ASSUMED_REACH * spread for centre, spread in scales],
        "most": [centre + ASSUMED_REACH * spread for centre, spread in scales],
    }
    automatic = guess_automatic(Config.from_dict(header["config"]), tuple(form["shape"]))
    return header | {"preprocessing": form, "automatic": sorted(automatic)}
