"""The tables that describe a run, after `train` and for `info`."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.table import Table

from disvae_cli.cli.terminal import display
from disvae_cli.config.methods import METHODS

if TYPE_CHECKING:
    from disvae_cli.runs.run import Run

BAR_WIDTH, STABILITY_WIDTH, MOST_BRIEF_LATENTS = 30, 12, 10
_ROLES = {
    "angle": "  a ring's angle: its ends meet",
    "curve": "  the place along a curve",
    "radius": "  the distance off a ring or curve",
    "within": "  varies within the classes",
}


def show_briefly(run: Run, verdict: Sequence[str]) -> None:
    display.result(f"{run.folder}: {run.title}", "bold")
    for line in verdict:
        display.result(line)
    if run.validation:
        display.result(f"Guided, {_validation(run)}.")
    order, active = run.sample.order(), run.sample.active()
    if active.any():
        display.out.print(_latents(run, order[active[order]].tolist()[:MOST_BRIEF_LATENTS]))
    work = "Fitting" if run.step == 1 else f"{run.step:,} steps"
    display.result(f"{work} took {run.facts.seconds:.1f} s. `disvae info` has the settings and losses.", "dim")


def _validation(run: Run) -> str:
    scores = []
    for latent, (name, score) in zip(run.latents, run.validation.items(), strict=False):
        measure = "accuracy" if latent.class_names else "r squared"
        outcome = ", not learnt: that is no better than chance" if name in run.unlearnt else ""
        scores.append(f"{name} {score:z.2f} ({measure}{outcome})")
    return "cross-validated: " + "; ".join(scores)


def show(run: Run) -> None:
    config, facts, summary = run.config, run.facts, run.summary()
    display.result(f"{summary['run']}: {run.title}", "bold")
    about = display.table("", "")
    unfinished = "" if summary["finished"] else f" of {config.steps:,} (unfinished)"
    processes = f" x {facts.world_size} processes" if facts.world_size > 1 else ""
    rows = {
        "method": config.entry.summary if config.method in METHODS else "From a plug-in that is not loaded.",
        "data": f"{config.data}\n{facts.items:,} items, {run.preprocessing.describe()}",
        "model": f"{config.arch}, {config.latents} latents, {summary['parameters']:,} weights, {config.likelihood}",
        "steps": f"{run.step:,}{unfinished}, batch {config.batch_size}{processes}, seed {config.seed}",
        "optimiser": f"{config.optimiser}, lr {config.lr:g}, {config.lr_schedule}",
        "recipe": f"{run.recipe}: warm-up {config.warm_up:g}, "
        f"alignments {config.alignments}" + (f", rings {config.rings}" if config.alignments else ""),
        "time": f"{facts.seconds:.1f} s on {facts.device} {facts.precision}, "
        f"{summary['steps_per_second']:.0f} steps a second",
    }
    if run.validation:
        rows["guide"] = _validation(run)
    for name, text in rows.items():
        about.add_row(name, display.plain(text))
    display.out.print(
        about,
        *([_terms(facts.terms, summary["holdout"])] if facts.terms else []),
        _latents(run, run.sample.order().tolist()),
    )
    tell_stability(run)


def show_stability(run: Run) -> None:
    display.result(f"{run.folder or run.path}: {run.title}", "bold")
    order, active = run.sample.order(), run.sample.active()
    display.out.print(_latents(run, order[active[order]].tolist()))
    tell_stability(run)


def tell_stability(run: Run) -> None:
    kept = run.stability
    if kept is None:
        return
    for sentence in kept.sentences([latent.name for latent in run.latents]):
        display.result(sentence)
    if other := kept.more_typical:
        display.result(
            f"Another run is more typical. It agrees with the rest by {kept.others[other]:.2f}, and this one by "
            f"{kept.typicality:.2f}: {os.path.normpath(run.path.parent / other)}"
        )
    else:
        display.result(f"No other run is clearly more typical. This one agrees with them by {kept.typicality:.2f}.")


def _terms(terms: dict[str, float], holdout: dict[str, float] | None) -> Table:
    table = display.table("Nats per item", ">weight", ">training", *([">held out"] if holdout else []))
    for name in terms:
        if not name.endswith(("_weight", "_weighted")):
            weight = terms.get(f"{name}_weight")
            values = [f"{source[name]:,.2f}" for source in (terms, holdout) if source]
            label = display.plain(name.replace("_", " ").replace("kl", "KL"))
            table.add_row(
                label, "" if weight is None else f"{weight:g}", *values, style="bold" if name == "loss" else None
            )
    return table


def _latents(run: Run, shown: list[int]) -> Table:
    sample = run.sample
    kl, active = sample.kl(), sample.active()
    sizes = sample.variance() if kl is None else kl
    kept = run.stability
    width = BAR_WIDTH - STABILITY_WIDTH if kept else BAR_WIDTH
    table = display.table("Latent", *([">Stability"] if kept else []), ">variance" if kl is None else ">KL", "")
    block = "#" if display.out.options.ascii_only else "\N{FULL BLOCK}"
    for index in shown:
        latent = sample.latents[index]
        length = max(1, round(width * sizes[index] / max(sizes.max(), 1e-9)))
        bar = (block * length if active[index] else "inactive") + _ROLES.get(latent.kind, "")
        cells = [display.plain(latent.name), f"{sizes[index]:.2f}", "pose" if latent.is_pose else bar]
        if kept:
            figure = kept.stability[index]
            cells.insert(1, "" if figure is None else f"{figure:.2f}")
        table.add_row(*cells, style=None if active[index] else "dim")
    return table
