"""From a grid to its runs. Every setting is checked against its data, and matched with the runs already there."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from disvae_cli.config.data_options import DATA_OPTIONS, RUN_DATA_OPTIONS, DataOptions
from disvae_cli.config.errors import DisvaeError, Progress, notes, quietly
from disvae_cli.config.plugins import packed
from disvae_cli.config.sweep import Grid, Point
from disvae_cli.config.training import INCIDENTAL, PATH_OPTIONS, Config
from disvae_cli.data.dataset import Dataset
from disvae_cli.data.studies import in_region, training_rows
from disvae_cli.files.names import CHECKPOINT
from disvae_cli.metrics.rows import usable_labels
from disvae_cli.records.sweep import SweepRun
from disvae_cli.runs.features import load_items
from disvae_cli.runs.run import open_run
from disvae_cli.runs.sessions.resolution import resolved, starting_run, supervision_of, training_data
from disvae_cli.sweeps.task import COLUMN_ROLES, Scored, ScoredTask, kept_scores, missing_scores
from disvae_cli.training.samplers import make_sampler

LONGEST_NAME = 100


@dataclass(frozen=True)
class Planned:
    run: SweepRun
    task: ScoredTask
    done: bool


@dataclass(frozen=True)
class Checked:
    """A setting that can be trained."""

    point: Point
    config: Config  # resolved
    fingerprint: str
    supervision: str
    scored: Scored

    def identity(self, config: Config) -> str:
        return _identity(config, self.fingerprint, self.supervision, config.plugin_source)


@dataclass(frozen=True)
class _Saved:
    name: str
    finished: bool
    weights_id: str


def check_settings(grid: Grid, reading: Progress) -> list[Checked]:
    """Reading the data here also fills its cache once, for all the workers."""
    points = list(grid.points())
    by_data: dict[str, list[Point]] = {}
    for point in points:
        reading_options = [
            getattr(point.config, name) for name in (*DATA_OPTIONS, "holdout", "features", "covariates", "labels_used")
        ]
        by_data.setdefault(repr(reading_options), []).append(point)
    checked: dict[str, Checked] = {}
    init = starting_run(points[0].config)
    for group in by_data.values():
        dataset = training_data(group[0].config, init, None, reading)
        scored = _scored(grid, group[0].config, dataset, reading)
        checked |= {point.label: _checked(point, dataset, scored) for point in group}
    first_with: dict[str, str] = {}
    for label, setting in checked.items():
        other = first_with.setdefault(setting.identity(setting.config), label)
        if other != label:
            raise DisvaeError(f"'{other}' and '{label}' would train the same models. Leave one of them out.")
    return [checked[point.label] for point in points]


def plan(grid: Grid, settings: list[Checked], folder: Path) -> list[Planned]:
    """A run is recognised by its settings and its data's content, whatever its folder or the data is called now."""
    saved, taken = _saved_runs(folder)
    entries, plugins, differing = [], packed(), _differing(settings)
    for setting in settings:
        point = setting.point
        for seed in grid.seeds:
            config = replace(setting.config, seed=seed)
            found = saved.pop(setting.identity(config), None)
            name = found.name if found else next(name for name in _names(point, seed) if name.lower() not in taken)
            taken.add(name.lower())
            task = ScoredTask(
                (folder / name).absolute(),
                config,
                plugins,
                grid.metrics,
                grid.exclude_factors,
                setting.scored,
                grid.metric_options,
            )
            done = bool(found and found.finished and not missing_scores(task, kept_scores(task, found.weights_id)))
            options = point.options | {key: config.to_dict()[key] for key in differing if key in config.to_dict()}
            run = SweepRun(point.label, options, config.recipe, config.data, seed, name)
            entries.append(Planned(run, task, done))
    if saved:
        notes.warning(
            f"{folder} also holds {len(saved)} run(s) with other settings, data or plug-in code, such as "
            f"{next(iter(saved.values())).name}. They are kept, but are not part of this sweep."
        )
    return entries


def _differing(settings: list[Checked]) -> list[str]:
    """The settings to which the recipes gave different values, in different rows of the sweep's table."""
    configs = [setting.config.to_dict() for setting in settings]
    chosen = dict.fromkeys(
        name
        for setting, config in zip(settings, configs, strict=True)
        for name in config
        if name in setting.config.automatic
    )
    return [name for name in chosen if len({repr(config[name]) for config in configs if name in config}) > 1]


def _checked(point: Point, dataset: Dataset, scored: Scored) -> Checked:
    try:
        rows = training_rows(point.config, dataset)
        with quietly():
            config = resolved(point.config, dataset, rows)
        dataset.preprocessing.for_likelihood(config.likelihood)  # refuses counts that are none
        make_sampler(config, dataset, rows)  # refuses a method whose labels or pairs are missing
        return Checked(point, config, dataset.fingerprint, supervision_of(config, dataset, rows), scored)
    except DisvaeError as error:
        raise DisvaeError(f"{point.label}: {error}") from None


def _scored(grid: Grid, config: Config, dataset: Dataset, reading: Progress) -> Scored:
    options = {name: getattr(config, name) for name in RUN_DATA_OPTIONS if name in DATA_OPTIONS}
    if other := grid.own.get("score_data"):
        options = {name: options[name] for name in COLUMN_ROLES} | {"data": other}
        options["factors"] = (labels := grid.own.get("score_factors")) and os.path.abspath(labels)
        dataset = load_items(DataOptions(**options), config, dataset.preprocessing, None, reading)
        if dataset.foreign:
            raise DisvaeError(f"--score-data is not in the units of the training data: {dataset.foreign}. Convert it.")
    if region := grid.own.get("region"):
        in_region(dataset, region, "--region")
    # None would fall back on the labels that the run was trained with.
    options |= {"data": dataset.source, "factors": (options["factors"] and os.path.abspath(options["factors"])) or ""}
    return Scored(options, dataset.fingerprint, _labels(dataset, grid.exclude_factors))


def _labels(dataset: Dataset, excluded: tuple[str, ...]) -> str:
    if dataset.factors is None:
        if excluded:
            raise DisvaeError("--exclude-factors needs labels, and there are none. Pass --factors labels.csv.")
        return ""
    usable_labels(dataset.factors, excluded, note=lambda _: None)  # refuses unknown names; evaluation has the notes
    return dataset.factors.fingerprint


def _identity(config: Config, fingerprint: str, supervision: str, plugin_source: str) -> str:
    """Equal for two runs only if they train the same model."""
    ignored = {*PATH_OPTIONS, *INCIDENTAL, *COLUMN_ROLES, "header", "missing"}
    settings = {name: value for name, value in config.to_dict().items() if name not in ignored}
    return json.dumps([settings, fingerprint, supervision, plugin_source], sort_keys=True)


def _saved_runs(folder: Path) -> tuple[dict[str, _Saved], set[str]]:
    """The runs by identity, and the names in use, in lower case because some file systems ignore it."""
    saved: dict[str, _Saved] = {}
    taken = set()
    for checkpoint in sorted(folder.glob(f"*/{CHECKPOINT}")):
        name = checkpoint.parent.name
        taken.add(name.lower())
        try:
            run = open_run(checkpoint)
        except DisvaeError as error:
            notes.warning(f"{error} The sweep leaves it alone, and goes on without it.")
            continue
        if not run.facts.aligned_afterwards and run.facts.world_size == 1:
            identity = _identity(run.config, run.fingerprint, run.facts.supervision, run.facts.plugin_source)
            saved.setdefault(identity, _Saved(name, run.is_finished, run.weights_id))
    return saved, taken


def _names(point: Point, seed: int) -> Iterator[str]:
    options = {name: Path(value).stem if name in PATH_OPTIONS else value for name, value in point.options.items()}
    words = replace(point, options=options).label.replace("=", "-")
    stem = re.sub(r"[^\w.+-]+", "_", words, flags=re.ASCII)[:LONGEST_NAME]
    return (f"{stem}_seed-{seed}" + (f"_{number}" if number > 1 else "") for number in count(1))
