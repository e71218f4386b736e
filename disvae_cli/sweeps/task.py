"""One run of a sweep: train what is left to train, and score what is left to score."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from disvae_cli.api.evaluate import evaluate
from disvae_cli.api.train import train
from disvae_cli.config.errors import DisvaeError
from disvae_cli.config.plugins import failure_text, unpack
from disvae_cli.config.scores import VITAL, WITHHELD, choose_scores
from disvae_cli.config.studies import is_rule
from disvae_cli.config.training import Config
from disvae_cli.files.atomic import replacing
from disvae_cli.files.names import CHECKPOINT
from disvae_cli.records.scores import Evaluation
from disvae_cli.runs.run import Run, open_run
from disvae_cli.store.scores import read_scores, write_scores

# Apart from scores.h5, which `disvae evaluate` may fill from other labels or seeds.
SWEEP_SCORES = "sweep_scores.h5"
# These choose labels. Where they also change the items, the data's fingerprint shows it.
COLUMN_ROLES = ("factor_columns", "ignore_columns", "id_column")
TRAINING_SHARE = 0.9  # of a run's progress


@dataclass(frozen=True)
class Scored:
    """The data that a run is scored on."""

    options: dict[str, Any]
    fingerprint: str
    labels: str  # their fingerprint


@dataclass(frozen=True)
class Task:
    folder: Path  # absolute
    config: Config  # resolved
    plugins: tuple[list[Path], bytes]


@dataclass(frozen=True)
class ScoredTask(Task):
    metrics: tuple[str, ...]  # the words of --metrics
    exclude_factors: tuple[str, ...]
    scored: Scored
    metric_options: dict[str, Any]

    @property
    def scores(self) -> tuple[str, ...]:
        has_region = "region" in self.metric_options or is_rule(self.config.withhold)
        return choose_scores([*(self.metrics or ["default"]), *(["withheld"] if has_region else [])])


def keep_array(folder: Path, array: Any, fingerprint: str) -> Path:
    """Workers and cluster nodes need the data as a file."""
    if hasattr(array, "obs_names"):
        raise DisvaeError("The workers need a file. Save the AnnData as h5ad, and give its path.")
    suffix = ".csv" if hasattr(array, "to_csv") else ".npz" if hasattr(array, "tocsr") else ".npy"
    with replacing(path := folder / f"array-{fingerprint[:8]}{suffix}") as scratch:
        if suffix == ".csv":
            array.to_csv(scratch, index=bool(array.index.name) or array.index.dtype.kind not in "iu")
        elif suffix == ".npz":
            from scipy.sparse import save_npz

            save_npz(scratch, array)
        else:
            np.save(scratch, array, allow_pickle=False)
    return path


def perform(task: Task, progress: Callable[[float], None]) -> str | None:
    """Finish the run, and return None, or the reason why it failed. An interrupt passes through."""
    try:
        unpack(*task.plugins)
        run = _trained(task, progress)
        if isinstance(task, ScoredTask):
            _score(task, run, progress)
    except DisvaeError as error:
        return str(error)
    except Exception as error:
        return failure_text(error)
    return None


def kept_scores(task: ScoredTask, weights_id: str) -> Evaluation | None:
    """What the sweep has scored so far, if that was of these weights and these labels."""
    try:
        kept = read_scores(task.folder / SWEEP_SCORES)
    except DisvaeError:
        return None
    basis = [kept.weights_id, *map(kept.settings.get, ("fingerprint", "labels", "excluded_factors", "options"))]
    wanted = [weights_id, task.scored.fingerprint, task.scored.labels, [*task.exclude_factors], task.metric_options]
    return kept if basis == wanted else None


def missing_scores(task: ScoredTask, kept: Evaluation | None) -> list[str]:
    settled = set() if kept is None else {*kept.scores, *kept.skipped}
    if kept is not None and "d_lsbd" in _words(task) and "d_lsbd" not in kept.scores:
        settled.discard("d_lsbd")  # asking for it by name makes it possible where it was skipped
    return [name for name in dict.fromkeys((*task.scores, *VITAL)) if name not in settled]


def _words(task: ScoredTask) -> list[str]:
    return [word.lower() for word in task.metrics]


def _trained(task: Task, progress: Callable[[float], None]) -> Run:
    options: dict[str, Any] = task.config.to_dict() | dict.fromkeys(task.config.automatic)
    if (task.folder / CHECKPOINT).exists():
        if (run := open_run(task.folder)).is_finished:
            return run
        options = {name: value for name, value in options.items() if name not in COLUMN_ROLES}
        options["resume"] = task.folder
    else:
        options |= {"out": task.folder, "force": True}  # at most, a run that never saved has left its config here
    return train(progress=lambda status: progress(TRAINING_SHARE * status.step / status.steps), **options)


def _score(task: ScoredTask, run: Run, progress: Callable[[float], None]) -> None:
    kept, config = kept_scores(task, run.weights_id), task.config
    if not (missing := missing_scores(task, kept)):
        return
    new = evaluate(
        run,
        metrics=[*(task.metrics or ["default"]), *VITAL, *set(missing) & set(WITHHELD)]
        if "d_lsbd" in missing
        else missing,  # naming it would declare the factors cyclic
        exclude_factors=task.exclude_factors,
        device=config.device,
        precision=config.precision,
        progress=lambda done, total: progress(TRAINING_SHARE + (1 - TRAINING_SHARE) * done / total),
        **task.metric_options,
        **task.scored.options,
    )
    write_scores(task.folder / SWEEP_SCORES, new if kept is None else kept.with_scores_of(new))
