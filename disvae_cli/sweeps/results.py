"""Gathers a sweep's result from its run folders, and ranks the runs without labels."""

from dataclasses import replace
from itertools import groupby
from pathlib import Path

from disvae_cli.config.errors import DisvaeError
from disvae_cli.config.scores import VITAL
from disvae_cli.config.sweep import Grid
from disvae_cli.records.codes import COLLAPSE_ADVICE, Encoded
from disvae_cli.records.sweep import SweepResult, SweepRun
from disvae_cli.runs.run import open_run
from disvae_cli.store.sweep import open_sweep
from disvae_cli.sweeps.plan import Planned
from disvae_cli.sweeps.task import kept_scores, missing_scores

FEWEST_TRUSTED_SEEDS, FEWEST_COMPARED = 3, 20


def collect(folder: Path, grid: Grid, entries: list[Planned], errors: dict[Path, str]) -> SweepResult:
    runs: list[SweepRun] = []
    skipped: dict[str, str] = {}
    notes: list[str] = []
    earlier = _earlier_runs(folder)
    for _, setting in groupby(entries, lambda entry: entry.run.setting):
        found = [_read(entry, errors.get(entry.task.folder), skipped, notes) for entry in setting]
        runs += _ranked(found, [run for run in earlier if run.setting == found[0][0].setting])
        if collapsed := [run for run, codes in found if codes is not None and not codes.active().any()]:
            notes.append(f"{collapsed[0].setting}, in {len(collapsed)} of {len(found)} runs: {COLLAPSE_ADVICE}")
    # Scores that were asked for earlier stay, as long as every finished run has them.
    finished = [set(run.scores) for run in runs if run.status == "finished"]
    asked = tuple(dict.fromkeys(name for entry in entries for name in entry.task.scores))
    shown = {*asked, *VITAL, *(set.intersection(*finished) if finished else ())}
    runs = [replace(run, scores={name: v for name, v in run.scores.items() if name in shown}) for run in runs]
    title = grid.title(entry.task.config.recipe for entry in entries)
    result = SweepResult(
        folder, title, tuple(runs), skipped, (), asked if grid.metrics else (), grid.own.get("summary", "median")
    )
    return replace(result, notes=tuple(dict.fromkeys(notes + _ranking_notes(result))))


def _read(
    entry: Planned, error: str | None, skipped: dict[str, str], notes: list[str]
) -> tuple[SweepRun, Encoded | None]:
    """The run's record and, if it has finished, its codes of the items that all seeds of a setting share."""
    if error is not None:
        return replace(entry.run, status="failed", error=error), None
    try:
        run = open_run(entry.task.folder)
    except DisvaeError:
        return entry.run, None
    kept = kept_scores(entry.task, run.weights_id)
    if kept is None or missing_scores(entry.task, kept):
        return entry.run, None
    skipped |= {name: kept.skipped[name] for name in entry.task.scores if name in kept.skipped}
    notes += [note for note in kept.notes if note != COLLAPSE_ADVICE]
    if kept.settings.get("fit_is_of_training", not kept.settings.get("held_out")):
        notes.append("Some runs held no items out, so their fit is of training items.")
    codes = run.held_out_codes
    if codes is None or len(codes.mean) < FEWEST_COMPARED:
        codes = run.sample
        notes.append(f"With under {FEWEST_COMPARED} held-out items, UDR compares the seeds' codes of training items.")
    return replace(entry.run, status="finished", scores=kept.scores, recipe=run.recipe), codes


def _earlier_runs(folder: Path) -> tuple[SweepRun, ...]:
    try:
        return open_sweep(folder).runs
    except DisvaeError:
        return ()


def _ranked(found: list[tuple[SweepRun, Encoded | None]], earlier: list[SweepRun]) -> list[SweepRun]:
    """UDR compares the seeds of one setting, by their codes alone. Runs that score as they did have not changed."""
    if len(earlier) == len(found) and all(
        (old.folder, old.status) == (run.folder, run.status) and old.scores.items() <= run.scores.items()
        for old, (run, _) in zip(earlier, found, strict=True)
    ):
        return [replace(run, udr=old.udr) for old, (run, _) in zip(earlier, found, strict=True)]
    models = {run.folder: codes for run, codes in found if codes is not None}
    if len(models) < 2:
        return [run for run, _ in found]
    from disvae_cli.metrics.udr import udr

    scores = dict(zip(models, udr(list(models.values())).tolist(), strict=True))
    return [replace(run, udr=scores.get(run.folder)) for run, _ in found]


def _ranking_notes(result: SweepResult) -> list[str]:
    counts = [setting.finished for setting in result.settings if setting.finished]
    if not counts:
        return []
    if not result.ranking:
        return ["No run was chosen: UDR compares the seeds of a setting, and there are too few. Try --seeds 5."]
    if result.chosen is None:
        return ["No run was chosen: every UDR is 0, so no two seeds have an informative latent in common."]
    if min(counts) < FEWEST_TRUSTED_SEEDS:
        return [
            "Some settings have too few finished seeds for UDR, which leaves out a lone run and can hardly tell "
            "two apart. Try --seeds 5."
        ]
    return []
