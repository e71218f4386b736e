"""The result of scoring a set of codes."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from disvae_cli.records.codes import is_active
from disvae_cli.records.label_statistics import LabelStatistics, TextTable, best_latent_table, whole_code_table

# A latent matches a factor when it holds this share of the factor's entropy beyond chance,
# and this many times its share of any other factor.
MATCH_INFORMATION = 0.1
MATCH_LEAD = 1.25


@dataclass(frozen=True)
class Evaluation:
    """K factors and D latents. With repeats, `scores` holds means and the arrays are those of the first seed."""

    title: str  # the run's method and recipe, or the name of the latents file
    scores: dict[str, float]
    skipped: dict[str, str] = field(default_factory=dict)  # why each missing score is missing
    spreads: dict[str, float] = field(default_factory=dict)  # standard deviations over the seeds, with repeats
    factor_names: tuple[str, ...] = ()
    matrices: dict[str, np.ndarray] = field(default_factory=dict)  # each K x D
    per_factor: dict[str, np.ndarray] = field(default_factory=dict)  # each K
    per_latent: dict[str, np.ndarray] = field(default_factory=dict)  # each D: variance, active, kl, variance_share
    settings: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    weights_id: str | None = None
    latent_names: tuple[str, ...] = ()
    levels: dict[str, np.ndarray] = field(default_factory=dict)  # what noise, and a perfect code, would score
    labels: dict[str, LabelStatistics] = field(default_factory=dict)  # the plain statistics, by each label's name

    def name_of(self, latent: int | None) -> str:
        if latent is None:
            return "none"
        return self.latent_names[latent] if self.latent_names else f"z{latent}"

    @property
    def labels_lead(self) -> bool:
        """The plain statistics lead for a user's labels, and the papers' scores for benchmark data."""
        return bool(self.labels) and not self.settings["benchmark"]

    def label_tables(self) -> tuple[TextTable, TextTable]:
        latent_names = {name: self.name_of(label.own.latent) for name, label in self.labels.items()}
        return best_latent_table(self.labels, latent_names), whole_code_table(self.labels)

    def variance_shares(self) -> dict[str, float]:
        """Each active latent's share of the explained variance, by name and largest first. It needs a run."""
        if (shares := self.per_latent.get("variance_share")) is None:
            return {}
        return {self.name_of(latent): float(shares[latent]) for latent in (-shares).argsort() if self.active[latent]}

    @property
    def information(self) -> np.ndarray | None:
        """K x D: the share of each factor's entropy that each latent holds. None without labels."""
        return self.matrices.get("information")

    @property
    def chance(self) -> np.ndarray:
        """K: the share that the luckiest latent may show of a factor that it knows nothing about."""
        return self.per_factor["chance_information"]

    @property
    def active(self) -> np.ndarray:
        if "active" in self.per_latent:
            return self.per_latent["active"] > 0
        return is_active(self.per_latent["variance"], self.per_latent.get("kl"))

    def best_latents(self) -> dict[str, int | None]:
        """Each label's best latent, or None, by whichever statistics lead."""
        if self.labels_lead:
            return {name: label.own.latent for name, label in self.labels.items()}
        return self.most_informative()

    def most_informative(self) -> dict[str, int | None]:
        """For each factor, the active latent that holds most of it, if that beats chance."""
        if self.information is None:
            return {}
        # Bare codes with no active latent are merely on a small scale.
        is_small = "kl" not in self.per_latent and not self.active.any()
        shares = np.where(self.active | is_small, self.information, 0)
        best = zip(self.factor_names, shares, self.chance, strict=True)
        return {name: int(row.argmax()) if row.max() > chance else None for name, row, chance in best}

    def with_scores_of(self, newer: Evaluation) -> Evaluation:
        """Both must be of the same weights, rows and labels."""
        parts = {
            part: getattr(self, part) | getattr(newer, part)
            for part in ("scores", "spreads", "matrices", "per_factor", "per_latent", "levels", "labels")
        }
        skipped = {name: why for name, why in (self.skipped | newer.skipped).items() if name not in parts["scores"]}
        settings = newer.settings | {
            "estimators": self.settings["estimators"] | newer.settings["estimators"],
            "options": self.settings["options"] | newer.settings["options"],
            "statistics": self.settings.get("statistics") or newer.settings["statistics"],
            "test_rows": max(self.settings["test_rows"], newer.settings["test_rows"]),
        }
        notes = tuple(dict.fromkeys(self.notes + newer.notes))
        return replace(newer, **parts, skipped=skipped, settings=settings, notes=notes)

    def leading_latents(self, most: int) -> list[int]:
        """Up to `most` latents, in index order: those that hold the most of any factor."""
        if self.information is None:
            return []
        return sorted(np.argsort(-self.information.max(0), kind="stable")[:most].tolist())

    def best_factor(self, latent: int) -> str | None:
        """The factor that a latent stands for, or None if it holds little of any, or mixes several."""
        if self.information is None:
            return None
        shares = self.information[:, latent] - self.chance
        best = int(shares.argmax())
        runner_up = np.delete(shares, best).max(initial=0)
        return self.factor_names[best] if shares[best] >= max(MATCH_INFORMATION, MATCH_LEAD * runner_up) else None

    def to_json(self) -> dict[str, Any]:
        best = self.best_latents()
        factors = {
            name: {"best_latent": best.get(name)} | {key: float(values[k]) for key, values in self.per_factor.items()}
            for k, name in enumerate(self.factor_names)
        }
        return {
            "title": self.title,
            "scores": self.scores,
            "skipped": self.skipped,
            "spreads": self.spreads,
            "levels": {
                name: {"noise": float(noise), "perfect": float(perfect)}
                for name, (noise, perfect) in self.levels.items()
                if np.isfinite(perfect)
            },
            "labels": {name: asdict(label) for name, label in self.labels.items()},
            "factors": factors,
            "latents": {name: values.tolist() for name, values in self.per_latent.items()},
            "matrices": {name: matrix.tolist() for name, matrix in self.matrices.items()},
            "settings": self.settings,
            "notes": list(self.notes),
        }
