"""The result of a sweep: its runs, the settings that they share, and the run to use."""

import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from disvae_cli.config.scores import COUNTS, UDR, VITAL, WITHHELD, choose_scores

# What a table shows when there are more scores than a page has room for.
HEADLINE = ("mig", "dci_disentanglement", "neighbours", "d_lsbd", *WITHHELD, *VITAL)
STATISTICS = {"median": ("median", "spread"), "mean": ("mean", "deviation")}
# A run can be chosen only if it explains this share of what the sweep's best-fitting run does.
LEAST_FIT = 0.9


@dataclass(frozen=True)
class SweepRun:
    setting: str  # such as "beta-vae beta=4": shared by the runs that differ only in their seed
    options: dict[str, Any]  # those that the label names, the method first; then any that the recipes chose differently
    recipe: str
    data: str
    seed: int
    folder: str  # relative to the sweep's
    status: Literal["finished", "unfinished", "failed"] = "unfinished"
    error: str | None = None
    scores: dict[str, float] = field(default_factory=dict)
    udr: float | None = None  # None unless another seed of its setting has finished

    @property
    def values(self) -> dict[str, float]:
        """The scores, and UDR among them."""
        return self.scores | ({} if self.udr is None else {UDR: self.udr})


@dataclass(frozen=True)
class Summary:
    """One score over the seeds of a setting."""

    median: float
    spread: float | None  # the interquartile range; None for a single run
    count: int
    mean: float
    deviation: float | None  # with the divisor count - 1

    @classmethod
    def of(cls, values: list[float]) -> Summary:
        low, median, high = np.quantile(values, [0.25, 0.5, 0.75]).tolist()
        spread, deviation = (high - low, float(np.std(values, ddof=1))) if len(values) > 1 else (None, None)
        return cls(median, spread, len(values), float(np.mean(values)), deviation)

    def text(self, name: str, summary: str = "median") -> str:
        """Such as "0.312 (0.045)". Counts and nats need fewer decimals than scores between 0 and 1."""
        digits = 1 if name in COUNTS or abs(self.median) >= 10 else 2 if abs(self.median) > 1 else 3
        middle, width = (getattr(self, part) for part in STATISTICS[summary])
        return f"{middle:z.{digits}f}" + ("" if width is None else f" ({width:.{digits}f})")


@dataclass(frozen=True)
class Setting:
    label: str
    options: dict[str, Any]
    recipe: str
    runs: tuple[SweepRun, ...]
    scores: dict[str, Summary]  # with "udr", where there is one

    @property
    def caption(self) -> str:
        """Its label, and whatever else sets it apart from the sweep's other settings."""
        named = {"method", *re.findall(r"(\w+)=", self.label)}
        parts = [f"{name}={value}".removesuffix(".0") for name, value in self.options.items() if name not in named]
        linear = sum(run.recipe == "linear" for run in self.runs)
        if linear and self.options.get("recipe") != "linear":
            parts.append(f"PCA in {linear} of {len(self.runs)} runs")
        return f"{self.label} ({', '.join(parts)})" if parts else self.label

    @property
    def finished(self) -> int:
        return sum(run.status == "finished" for run in self.runs)


@dataclass(frozen=True)
class SweepResult:
    folder: Path
    title: str  # what all runs share: the data, the recipe, and any other option that was given one value
    runs: tuple[SweepRun, ...]
    skipped: dict[str, str] = field(default_factory=dict)  # why a score that was asked for is missing from some run
    notes: tuple[str, ...] = ()
    named: tuple[str, ...] = ()  # the scores that --metrics chose, if it was given
    summary: str = "median"  # or "mean"

    @property
    def caption(self) -> str:
        return (
            "Mean (standard deviation)" if self.summary == "mean" else "Median (interquartile range)"
        ) + " over seeds"

    @cached_property
    def score_names(self) -> tuple[str, ...]:
        """Every score that some run has, in the catalog's order, and then "udr"."""
        return _names(self.runs)

    @property
    def headline(self) -> tuple[str, ...]:
        """The scores for a table that people read."""
        return tuple(name for name in self.score_names if name in (*(self.named or HEADLINE), *VITAL, UDR))

    @cached_property
    def settings(self) -> tuple[Setting, ...]:
        groups: dict[str, list[SweepRun]] = {}
        for run in self.runs:
            groups.setdefault(run.setting, []).append(run)
        return tuple(
            Setting(label, runs[0].options, runs[0].recipe, tuple(runs), _summaries(runs))
            for label, runs in groups.items()
        )

    @property
    def ranking(self) -> list[SweepRun]:
        """The runs that fit well and have a UDR, the best first."""
        return sorted((run for run in self.fitting if run.udr is not None), key=lambda run: -(run.udr or 0))

    @cached_property
    def fitting(self) -> list[SweepRun]:
        """The runs that explain about as much of their data as any. Seeds that drop most of it agree easily."""
        best: dict[str, float] = {}
        for run in self.runs:
            best[run.data] = max(best.get(run.data, 0), run.scores.get("explained", 0))
        return [run for run in self.runs if max(0, run.scores.get("explained", 0)) >= LEAST_FIT * best[run.data]]

    @property
    def choices(self) -> dict[str, SweepRun]:
        """For each data set, the first of the ranking. Runs that agree with no other are never chosen."""
        best = {run.data: run for run in reversed(self.ranking) if run.udr}
        return {run.data: best[run.data] for run in self.runs if run.data in best}

    @property
    def chosen(self) -> SweepRun | None:
        """The run to use, chosen without labels. If the data varies, this is the choice for the first data set."""
        return next(iter(self.choices.values()), None)

    @property
    def failed(self) -> list[SweepRun]:
        return [run for run in self.runs if run.status == "failed"]

    def path(self, run: SweepRun) -> Path:
        return self.folder / run.folder

    def to_json(self) -> dict[str, Any]:
        return {
            "folder": str(self.folder),
            "title": self.title,
            "chosen": self.chosen and str(self.path(self.chosen)),
            "choices": {data: str(self.path(run)) for data, run in self.choices.items()},
            "settings": [
                {
                    "label": setting.label,
                    "options": setting.options,
                    "recipe": setting.recipe,
                    "finished": setting.finished,
                    "scores": {name: asdict(summary) for name, summary in setting.scores.items()},
                }
                for setting in self.settings
            ],
            "runs": [asdict(run) for run in self.runs],
            "skipped": self.skipped,
            "notes": list(self.notes),
        }


def _names(runs: Iterable[SweepRun]) -> tuple[str, ...]:
    found = dict.fromkeys(name for run in runs for name in run.scores)
    ordered = dict.fromkeys([*(name for name in choose_scores(["all"]) if name in found), *found])
    return (*ordered, *([UDR] if any(run.udr is not None for run in runs) else []))


def _summaries(runs: list[SweepRun]) -> dict[str, Summary]:
    return {name: Summary.of([run.values[name] for run in runs if name in run.values]) for name in _names(runs)}
