"""One card for each latent: what is known of it, its slider, and real items along it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from disvae_cli.api.traverse import most_cells, traversal_of
from disvae_cli.records.scores import Evaluation
from disvae_cli.records.traversal import Traversal
from disvae_cli.reports.items import Items, described_items, first_view, gather_items
from disvae_cli.reports.kinds import parts_for
from disvae_cli.runs.job import Job
from disvae_cli.runs.run import Run
from disvae_cli.runs.tracing import decoder_steps

FRAME_STEPS, LIVE_STEPS, STARTS = 17, 97, 4


@dataclass(frozen=True)
class Explorer:
    traversal: Traversal
    views: list[dict[str, Any]]  # for each latent: the picture, curve or columns that its slider moves
    items: Items | None  # None without the data
    script: dict[str, Any]  # all that the page's scripts read


def explore(job: Job, evaluation: Evaluation | None, also_shown: np.ndarray | None = None) -> Explorer:
    """`also_shown` has the rows that the page shows elsewhere. Without it, the data is not read."""
    run, has_data = job.run, also_shown is not None
    form, parts = run.preprocessing, parts_for(run.preprocessing)
    can_be_live = form.displayed is form and parts.can_be_drawn_live
    graph = decoder_steps(run.model, len(run.latents)) if can_be_live else None
    is_real = graph is None and has_data and parts.shows_real_items
    traversal = traversal_of(job, _sizes(run, job.options) | {"real": is_real}, evaluation, from_data=has_data)
    items = None if also_shown is None else gather_items(job, np.r_[traversal.start_rows, also_shown])
    views = [parts.view(traversal, row) for row in range(len(traversal.latents))]
    frames = None if graph else parts.frames(traversal)
    script = {
        "graph": graph,
        "frames": frames,
        "real_ids": None if traversal.real_ids is None else traversal.real_ids.tolist(),
        "starts": traversal.start_rows[: len(frames or traversal.items)].tolist(),
        "sliders": [_slider(traversal, row, view, graph is not None) for row, view in enumerate(views)],
        "first_view": first_view(traversal.latents, evaluation),
        **described_items(items, traversal),
    }
    return Explorer(traversal, views, items, script)


def _sizes(run: Run, options: dict[str, Any]) -> dict[str, Any]:
    """The traversal's steps and starting items."""
    steps = FRAME_STEPS - int(run.sample.circles.all())  # a circle's last step would repeat its first
    steps = max(steps, *(len(latent.class_names) for latent in run.latents))
    cells_each = steps * (int(run.sample.active().sum()) or run.config.latents)
    count = max(1, min(STARTS, most_cells(run) // cells_each))
    return {"steps": steps} | (options or {"count": count})


def _slider(traversal: Traversal, row: int, view: dict[str, Any], is_live: bool) -> dict[str, Any]:
    latent, values = traversal.latents[row], traversal.values[row]
    is_discrete = latent.kind == "quantised" or bool(latent.class_names)
    if is_live and not is_discrete:
        values = np.linspace(values[0], values[-1], LIVE_STEPS)
    values, steps = np.unique(values, return_index=True)  # a class may fill several steps
    stops = zip(values.tolist(), steps.tolist(), strict=True)
    return {
        "name": latent.name,
        "index": latent.index,
        "is_discrete": is_discrete,
        "stops": [{"value": value, "text": latent.text(value), "step": step} for value, step in stops],
        "view": {name: part for name, part in view.items() if name != "strip"},
    }
