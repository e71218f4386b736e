"""The parts of a run's page that compute: the decoder behind the sliders, and the scatter plot."""

import math
from typing import Any

import numpy as np
from matplotlib import colormaps, colors

from disvae_cli.records.factors import Factors
from disvae_cli.records.traversal import Traversal
from disvae_cli.reports.kinds import parts_for
from disvae_cli.runs.examples import Examples
from disvae_cli.runs.run import Run

STOPS = 97
POINTS, POINT_SIDE, MOST_LABELS, MOST_COLOURS = 400, 40, 12, 10


def decoder_graph(run: Run) -> dict[str, Any] | None:
    """None if the page cannot run it."""
    from disvae_cli.runs.tracing import decoder_steps

    form = run.preprocessing
    if form.displayed is not form or not parts_for(form).can_be_drawn_live:
        return None
    return decoder_steps(run.model, len(run.latents))


def live_decoder(graph: dict[str, Any], traversal: Traversal) -> dict[str, Any]:
    form, sliders = traversal.preprocessing, []
    for latent, values in zip(traversal.latents, traversal.values, strict=True):
        if latent.kind != "quantised" and not latent.class_names:
            values = np.linspace(values[0], values[-1], STOPS)
        values = np.unique(values).tolist()
        sliders.append({"index": latent.index, "values": values, "texts": list(map(latent.text, values))})
    starts = [
        {"name": name, "code": code} for name, code in zip(traversal.items, traversal.start_codes.tolist(), strict=True)
    ]
    columns = parts_for(form).live_columns(traversal)
    return {"graph": graph, "starts": starts, "sliders": sliders, "shape": form.shape, "columns": columns}


def scatter(examples: Examples) -> dict[str, Any]:
    dataset, places = examples.dataset, np.arange(len(examples.rows))[:: math.ceil(len(examples.rows) / POINTS)]
    rows, parts = examples.rows[places], parts_for(dataset.preprocessing)
    factors = dataset.factors.take(rows) if dataset.factors else None
    return {
        "codes": examples.encoded.mean[places].astype(float).round(4).tolist(),
        "names": dataset.captions(rows),
        "pictures": list(
            filter(None, (parts.thumbnail(dataset.displayed[row][0], POINT_SIDE) for row in rows[:, None]))
        ),
        "labels": [_colouring(factors, k) for k in range(len(factors.names))[:MOST_LABELS]] if factors else [],
    }


def _colouring(factors: Factors, k: int) -> dict[str, Any]:
    levels, numbers, values = factors.columns[k].levels, factors.numbers(k), factors.values[:, k]
    texts = ["" if np.isnan(one) else levels[int(one)] if levels else f"{one:g}" for one in values]
    values = (values if numbers is None else numbers).astype(float)
    known, firsts = np.unique(values, return_index=True)
    known, firsts = known[~np.isnan(known)], firsts[~np.isnan(known)]
    ranks, is_few = np.searchsorted(known, values), len(known) <= MOST_COLOURS
    shades = colormaps["tab10"](ranks) if is_few else colormaps["viridis"](ranks / (len(known) - 1))
    colours = [colors.to_hex(shade) if text else "#cccccc" for shade, text in zip(shades, texts, strict=True)]
    legend = firsts if is_few else firsts[np.linspace(0, len(firsts) - 1, 5).astype(int)]
    return {"name": factors.names[k], "texts": texts, "colours": colours, "legend": legend.tolist()}
