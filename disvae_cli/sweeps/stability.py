"""Which latents of a run return when it is trained again, with other seeds and on resampled items."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from disvae_cli.api.align import aligned_codes
from disvae_cli.config.data_options import IN_MEMORY
from disvae_cli.config.errors import DisvaeError, JobError, Progress, notes, quietly
from disvae_cli.config.option import parse_all
from disvae_cli.config.plugins import packed
from disvae_cli.config.sweep import STABILITY_OPTIONS
from disvae_cli.config.training import Config
from disvae_cli.data.dataset import Dataset
from disvae_cli.data.studies import training_rows
from disvae_cli.files.names import CHECKPOINT
from disvae_cli.records.codes import Encoded
from disvae_cli.records.stability import Stability
from disvae_cli.records.sweep import SweepResult
from disvae_cli.runs.run import Run, open_run, take_array
from disvae_cli.runs.sessions.resolution import starting_run, supervision_of, training_data
from disvae_cli.store.run_folder import locked
from disvae_cli.store.stability import stability_folder, write_stability
from disvae_cli.sweeps.task import Task, keep_array
from disvae_cli.sweeps.workers import Tally, run_here

# A fit to half of the items differs from the whole fit by its sampling error, which is all the doubt that PCA has.
# Networks also differ by their seed, and on half of the items they would be worse models than the run itself.
LINEAR_SHARE, NETWORK_SHARE = 0.5, 0.8


def stability(run: str | Path | Run | None = None, *, progress: Progress = None, **options: Any) -> Stability:
    """Train the run again, compare the latents, and keep the result with it. `options` are those of `disvae stability`.

    The result's `stability` is a list in the code's order: 0 to 1, or None for an inactive latent.
    A run that was trained on an array needs it again, as `data`. `progress(done, total)` counts hundredths of a run.
    """
    run = open_run(run)
    array, options = take_array(options)
    given = parse_all(STABILITY_OPTIONS, options)
    seeds, jobs = given.pop("seeds", STABILITY_OPTIONS["seeds"].default), given.pop("jobs", None)
    if not run.is_finished:
        raise DisvaeError(f"{run.name} has not finished. Continue it first, with `disvae train --resume`.")
    if not run.sample.active().any():
        raise DisvaeError(f"{run.name} has no active latent to compare. {run.collapse_advice}")
    config = replace(run.config, device=given.pop("device", "auto"), **given)
    config.require_plugins()
    dataset = _training_data(run, config, array)
    if config.init:
        notes.warning("Every run starts from the weights of --init, so they agree more than fresh runs would.")

    share = LINEAR_SHARE if run.facts.is_linear else NETWORK_SHARE
    home = stability_folder(run.path)
    with locked(home):
        if array is not None:
            config = replace(config, data=str(keep_array(home, array, dataset.fingerprint)))
        configs = [_repeat(run, config, share, number) for number in range(1, seeds + 1)]
        # Filed under the run's weights, since a run that has changed needs new ones.
        tasks = [Task((home / run.weights_id / f"seed-{one.seed}").absolute(), one, packed()) for one in configs]
        _train(tasks, jobs, progress)
        rows = _stored_codes(run)[0]
        others = {task.folder: _encoded(open_run(task.folder), dataset, rows, run, config.device) for task in tasks}
        return _compare_and_keep(run, others, share)


def keep_for_choices(result: SweepResult) -> None:
    """Compare each run that a sweep chose with the other seeds of its setting, which needs no training."""
    for chosen in result.choices.values():
        run = open_run(result.path(chosen))
        # PCA of the same items is the same for every seed. And figures from resampled items say more than these.
        if run.facts.is_linear or (run.stability and run.stability.subsample):
            continue
        seeds = [one for one in result.runs if one.setting == chosen.setting and one.status == "finished"]
        stored = {result.path(one): _stored_codes(open_run(result.path(one))) for one in seeds}
        rows = stored.pop(result.path(chosen))[0]
        others = {folder: codes for folder, (own_rows, codes) in stored.items() if np.array_equal(own_rows, rows)}
        if others:
            _compare_and_keep(run, others, None)


def _training_data(run: Run, config: Config, array: Any) -> Dataset:
    """Read as the other runs will read it, and checked to be what this one had."""
    if config.data == IN_MEMORY and array is None:
        raise DisvaeError("This run was trained on an array from Python, which it does not hold. Give it as `data`.")
    with quietly():
        dataset = training_data(config, starting_run(config), array, None)
        if dataset.fingerprint != run.fingerprint:
            raise DisvaeError(f"{config.data} is not the data that {run.name} was trained on. Give that, as --data.")
        if supervision_of(config, dataset, training_rows(config, dataset)) != run.facts.supervision:
            raise DisvaeError(f"The labels or pairs that {run.name} was trained on have changed. Restore them.")
    return dataset


def _repeat(run: Run, config: Config, share: float, number: int) -> Config:
    """What the recipe chose stays as it is for fewer items, except that PCA still counts its own components."""
    return replace(
        config,
        seed=(config.seed + number) % 2**32,
        subsample=share * (config.subsample or 1),
        subsample_seed=(config.subsample_seed + number) % 2**32,
        batch_size=config.batch_size * run.facts.world_size,
        automatic=config.automatic & {"latents"},
        evaluate_every=None,
        track=(),
        tensorboard=False,
    )


def _train(tasks: list[Task], jobs: int | None, progress: Progress) -> None:
    done = {task.folder: (task.folder / CHECKPOINT).exists() and open_run(task.folder).is_finished for task in tasks}
    left, tally = [task for task in tasks if not done[task.folder]], Tally(done, progress)
    if left:
        notes.info(f"Training {len(left)} more run(s), into {tasks[0].folder.parent}")
        run_here(left, len(tasks), jobs, tally.advance, tally.finish)
    if tally.errors:
        raise JobError(f"{len(tally.errors)} of {len(tasks)} runs failed. Run the command again to retry them.")


def _stored_codes(run: Run) -> tuple[np.ndarray, Encoded]:
    """The rows whose codes the checkpoint holds, both trained on and held out, and those codes."""
    parts = [run.arrays[group] for group in ("sample", "held_out_sample") if run.arrays.get(group)]
    joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return joined["rows"], Encoded(joined["mean"], joined.get("logvar"), run.latents, joined.get("kl"))


def _encoded(other: Run, dataset: Dataset, rows: np.ndarray, run: Run, device: str) -> Encoded:
    from disvae_cli.runs.inference import Inference

    codes = Inference(other, device).encode(dataset.items, rows)
    return aligned_codes(codes, None).encoded if run.facts.aligned_afterwards else codes


def _compare_and_keep(run: Run, others: dict[Path, Encoded], subsample: float | None) -> Stability:
    """`others` are the codes of the items whose codes the run has stored."""
    from disvae_cli.alignment.matching import latent_stability, recurring_groups, typicality

    own = _stored_codes(run)[1]
    active = run.sample.active()
    own, rivals = own.only(active), [codes.only(codes.active()) for codes in others.values()]
    figures, typical = latent_stability(own, rivals), typicality([own, *rivals]).tolist()
    places = np.flatnonzero(active)
    by_place = dict(zip(places.tolist(), figures.tolist(), strict=True))
    result = Stability(
        weights_id=run.weights_id,
        stability=[by_place.get(place) for place in range(len(active))],
        groups=[places[group].tolist() for group in recurring_groups(own, rivals, figures)],
        typicality=typical[0],
        others={os.path.relpath(folder, run.path.parent): one for folder, one in zip(others, typical[1:], strict=True)},
        items=len(own.mean),
        subsample=subsample,
    )
    write_stability(run.path, result)
    return result
