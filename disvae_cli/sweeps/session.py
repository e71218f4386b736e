"""One call of a sweep: check everything, do the runs that are left, and write the result."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from disvae_cli.config.errors import DisvaeError, Progress, notes
from disvae_cli.config.sweep import Grid
from disvae_cli.data.load import load_dataset
from disvae_cli.files.names import CHECKPOINT, CONFIG, LOCK, SWEEP_CONFIG, SWEEP_FILE
from disvae_cli.records.sweep import SweepResult
from disvae_cli.runs.outputs import Inputs
from disvae_cli.runs.run import open_run, take_array
from disvae_cli.runs.sessions.resolution import inherited
from disvae_cli.store import run_folder
from disvae_cli.store.run_folder import default_name
from disvae_cli.store.sweep import is_sweep, write_sweep
from disvae_cli.sweeps import slurm
from disvae_cli.sweeps.exports import EXPORTS, FIGURES, write_exports
from disvae_cli.sweeps.plan import Checked, Planned, check_settings, plan
from disvae_cli.sweeps.results import collect
from disvae_cli.sweeps.stability import keep_for_choices
from disvae_cli.sweeps.task import Task, keep_array
from disvae_cli.sweeps.workers import Tally, run_here

SWEEPS = Path("sweeps")


def run_sweep(given: dict[str, Any], out: Path | None, progress: Progress, reading: Progress) -> SweepResult:
    array, given = take_array(given)
    given = inherited(given)
    grid = Grid.from_dict(given)
    first = next(grid.points()).config
    folder = out or SWEEPS / default_name(replace(first, method="-".join(grid.methods)))
    _check_folder(
        folder,
        Inputs(
            [point.config.to_dict() for point in grid.points()],
            {"data": grid.own.get("score_data"), "factors": grid.own.get("score_factors")},
        ),
    )
    if "holdout" not in grid.lists and _began_without_holdout(folder):
        grid = replace(grid, lists=grid.lists | {"holdout": [0.0]})
    if grid.cluster:
        slurm.check_cluster(grid.cluster)
    if array is not None:
        fingerprint = load_dataset(
            first, array=array
        ).fingerprint  # first, so that a bad array is refused before it is written
        grid = replace(grid, lists=grid.lists | {"data": [str(keep_array(folder, array, fingerprint))]})
    settings = check_settings(grid, reading)

    with run_folder.locked(folder):
        if grid.cluster:
            slurm.check_no_jobs(folder)
        entries = plan(grid, settings, folder)
        if not is_sweep(folder):
            write_sweep(
                SweepResult(
                    folder, grid.title(entry.run.recipe for entry in entries), tuple(entry.run for entry in entries)
                )
            )
        run_folder.write_config(folder, _anchored(grid, settings), SWEEP_CONFIG)
        tally = Tally({entry.task.folder: entry.done for entry in entries}, progress)
        try:
            _run(grid, folder, entries, tally)
        except KeyboardInterrupt:
            _write(collect(folder, grid, entries, tally.errors))
            raise SweepInterrupted(folder) from None
        result = _write(collect(folder, grid, entries, tally.errors))
        keep_for_choices(result)
    for note in result.notes:
        notes.warning("%s", note)
    return result


def _run(grid: Grid, folder: Path, entries: list[Planned], tally: Tally) -> None:
    # Seed by seed, so that a sweep that is stopped early can already compare its settings.
    tasks: list[Task] = [entry.task for entry in entries if not entry.done]
    tasks.sort(key=lambda task: task.config.seed)
    done = len(entries) - len(tasks)
    notes.info(f"Sweeping {len(entries)} run(s) into {folder}" + (f": {done} already finished" if done else ""))
    if not tasks:
        return
    if grid.cluster:
        slurm.run_on_slurm(tasks, folder, grid.cluster, grid.own.get("jobs"), tally.finish)
    else:
        run_here(tasks, len(entries), grid.own.get("jobs"), tally.advance, tally.finish)


def _write(result: SweepResult) -> SweepResult:
    write_exports(result)
    write_sweep(result)
    return result


def _began_without_holdout(folder: Path) -> bool:
    """Runs of checkpoint versions 1 and 2 held nothing out by default. Their sweep goes on as it began."""
    for checkpoint in folder.glob(f"*/{CHECKPOINT}"):
        with suppress(DisvaeError):
            if "holdout" in open_run(checkpoint).config.automatic:
                return True
    return False


def _check_folder(folder: Path, inputs: Inputs) -> None:
    inputs.results_folder(folder, (SWEEP_FILE, SWEEP_CONFIG, *EXPORTS, *FIGURES))
    if not is_sweep(folder) and not (folder / LOCK).exists():
        for name in (SWEEP_CONFIG, *EXPORTS, *FIGURES):
            if (folder / name).exists():
                raise DisvaeError(f"{folder} is not a sweep, and its {name} would be replaced. Choose another --out.")
    if (folder / CONFIG).exists() and (folder / CHECKPOINT).exists():
        raise DisvaeError(f"{folder} holds a single run. Choose another --out for the sweep.")


def _anchored(grid: Grid, settings: list[Checked]) -> dict[str, Any]:
    """The options with absolute paths, so that the sweep can be resumed from any folder."""
    options = grid.to_dict() | {"data": list(dict.fromkeys(setting.config.data for setting in settings))}
    if "score_data" in options:
        options |= {
            "score_data": (scored := settings[0].scored.options)["data"],
            "score_factors": scored["factors"] or None,
        }
    return options | {
        name: list(map(os.path.abspath, options[name])) for name in ("factors", "pairs") if name in options
    }


class SweepInterrupted(KeyboardInterrupt):
    """The sweep was stopped by Ctrl-C or SIGTERM, and its runs have saved."""

    def __init__(self, folder: Path) -> None:
        super().__init__(f"Stopped, and saved to {folder}.")
        self.folder = folder
