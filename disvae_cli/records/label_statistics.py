"""How well a code holds each label, in the statistics that users know, and the two tables that show it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

OWN, PCA, ICA = "code", "PCA", "FastICA"
Interval = list[float]  # an estimate, then the ends of its 95% interval


@dataclass(frozen=True)
class Readout:
    """What one code, the model's or a baseline's, says of one label. Every figure is cross-validated."""

    latent: int | None  # the best one; None if none beats chance
    direction: str
    best: Interval  # the best latent's r² for numbers, or its AUC for classes
    whole: Interval  # the whole code's R² for numbers, or its accuracy for classes
    rmse: Interval | None  # of the whole code, in the label's units; None for classes


@dataclass(frozen=True)
class LabelStatistics:
    rows: int
    chance: float | None  # the share of the largest class; None for numbers
    readouts: dict[str, Readout]  # OWN, and with a run PCA and ICA

    @property
    def own(self) -> Readout:
        return self.readouts[OWN]

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> LabelStatistics:
        readouts = {name: Readout(**fields) for name, fields in stored["readouts"].items()}
        return cls(stored["rows"], stored["chance"], readouts)


class TextTable(NamedTuple):
    headers: list[str]
    rows: list[list[str]]


def best_latent_table(labels: Mapping[str, LabelStatistics], latent_names: Mapping[str, str]) -> TextTable:
    """`latent_names` has the name of each label's best latent."""
    baselines, rows = _baselines(labels, PCA, ICA), []
    for name, label in labels.items():
        measure = "r²" if label.chance is None else "AUC"
        score = f"{measure} {_interval_text(label.own.best, 'z.2f')}"
        others = [f"{label.readouts[baseline].best[0]:z.2f}" for baseline in baselines]
        rows.append([name, latent_names[name], label.own.direction, score, *others])
    return TextTable(["Label", "Best", "Direction", "Score (95% interval)", *baselines], rows)


def whole_code_table(labels: Mapping[str, LabelStatistics]) -> TextTable:
    """FastICA only rotates PCA's components, so together they predict alike."""
    baselines, rows = _baselines(labels, PCA), []
    for name, label in labels.items():
        others = [label.readouts[baseline] for baseline in baselines]
        if label.own.rmse is None:
            score = f"accuracy {_interval_text(label.own.whole, '.0%')}, chance {label.chance:.0%}"
            beside = [f"{other.whole[0]:.0%}" for other in others]
        else:
            form = _three_digits(label.own.rmse[0])
            score = f"RMSE {_interval_text(label.own.rmse, form)}, R² {label.own.whole[0]:z.2f}"
            beside = [f"{other.rmse[0]:{form}}, R² {other.whole[0]:z.2f}" for other in others if other.rmse]
        rows.append([name, f"{label.rows:,}", score, *beside])
    headers = ["PCA or FastICA"] if baselines else []
    return TextTable(["Label", "Rows", "Whole code (95% interval)", *headers], rows)


def _baselines(labels: Mapping[str, LabelStatistics], *names: str) -> list[str]:
    return [name for name in names if all(name in label.readouts for label in labels.values())]


def _three_digits(value: float) -> str:
    return f",.{max(0, 2 - math.floor(math.log10(value)))}f" if 1e-4 < value < 1e7 else ".2e"


def _interval_text(interval: Interval, form: str) -> str:
    value, low, high = (format(number, form) for number in interval)
    return f"{value} ({low} to {high})"
