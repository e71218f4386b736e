"""The real items that a run's page holds, for its cards and its scatter plot."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps, colors
from matplotlib.ticker import MaxNLocator

from disvae_cli.data.rows import random_rows
from disvae_cli.records.factors import Factors
from disvae_cli.records.scores import Evaluation
from disvae_cli.records.traversal import Swept, Traversal
from disvae_cli.reports.kinds import parts_for
from disvae_cli.runs.examples import EXAMPLES, Examples, take_extremes
from disvae_cli.runs.job import Job

GROUP_ITEMS, POINTS, POINT_SIDE = 5, 400, 40
CODE_VALUES, MOST_LABELS, MOST_COLOURS = 32_000, 12, 10


@dataclass(frozen=True)
class Items:
    pool: Examples
    sample: np.ndarray  # the places in the pool of a random sample, in random order
    searched: int  # how many items the ends were found among

    def picture(self, place: int, side: int) -> str | None:
        return parts_for(self.pool.dataset.preprocessing).thumbnail(self._item(place), side)

    def cells(self, place: int, columns: Sequence[int]) -> str:
        return parts_for(self.pool.dataset.preprocessing).cells(self._item(place), columns)

    def _item(self, place: int) -> np.ndarray:
        return self.pool.dataset.displayed[self.pool.rows[place : place + 1]][0]

    def along(self, latent: Swept) -> dict[str, np.ndarray]:
        """Places in the pool, under their headings. A circle has no ends, and classes have no order."""
        codes = self.pool.encoded.mean[:, latent.index]
        if latent.classes:
            return {name: self.sample[codes[self.sample] == at][:GROUP_ITEMS] for at, name in enumerate(latent.classes)}
        if latent.period:
            angles = np.linspace(-np.pi, np.pi, 2 * GROUP_ITEMS, endpoint=False)
            nearest = np.cos(angles[:, None] - 2 * np.pi * codes / latent.period).argmax(1)
            return {"First half of the circle": nearest[:GROUP_ITEMS], "Second half": nearest[GROUP_ITEMS:]}
        order, count = np.argsort(codes, kind="stable"), min(GROUP_ITEMS, max(1, len(codes) // 2))
        return {"Lowest": order[:count], "Highest": order[-count:]}


def gather_items(job: Job, wanted: np.ndarray) -> Items:
    """A random sample, the items at the ends of each latent, and the `wanted` rows."""
    dataset = job.dataset
    count = int(np.clip(CODE_VALUES // len(job.run.latents), POINTS, EXAMPLES))
    sample = np.random.default_rng(0).permutation(random_rows(len(dataset), count, seed=0))
    rows, searched = np.union1d(sample, wanted), len(sample)
    if len(sample) < len(dataset) and not dataset.is_drawn:
        rows, searched = np.union1d(rows, take_extremes(job, GROUP_ITEMS).rows), len(dataset)
    return Items(Examples(dataset, rows, job.encode(rows)), np.searchsorted(rows, sample), searched)


def described_items(items: Items | None, traversal: Traversal) -> dict[str, Any]:
    """For the page's scripts. Without the data, the only items are the traversal's starts."""
    rows, names, codes = traversal.start_rows, list(traversal.items), traversal.start_codes
    points, ticks, labels = [], [], []
    if items:
        rows, codes, factors = items.pool.rows, items.pool.encoded.mean, items.pool.factors
        names = items.pool.dataset.captions(rows)
        points = [(place, items.picture(place, POINT_SIDE)) for place in items.sample[:POINTS].tolist()]
        ticks = [_ticks(latent, codes[items.sample[:POINTS], latent.index]) for latent in traversal.latents]
        labels = [_colouring(factors, k) for k in range(len(factors.names))[:MOST_LABELS]] if factors else []
    return {
        "rows": rows.tolist(),
        "names": names,
        "codes": codes.astype(float).round(5).tolist(),
        "texts": [list(map(latent.text, codes[:, latent.index].tolist())) for latent in traversal.latents],
        "points": points,
        "ticks": ticks,
        "labels": labels,
    }


def first_view(latents: Sequence[Swept], evaluation: Evaluation | None) -> dict[str, Any]:
    """What the scatter plot opens on: the label that two latents hold most of, or else the two largest latents."""
    indices = [latent.index for latent in latents]
    label, worth = None, np.zeros(len(indices))
    if evaluation and evaluation.information is not None:
        shares = (evaluation.information - evaluation.chance[:, None])[:MOST_LABELS, indices]  # labels x latents
        best = int(np.sort(shares)[:, -2:].sum(1).argmax())
        label, worth = evaluation.factor_names[best], shares[best]
    elif evaluation and "variance_share" in evaluation.per_latent:
        worth = evaluation.per_latent["variance_share"][indices]
    return {"label": label, "pair": np.argsort(-worth, kind="stable")[:2].tolist()}


def _ticks(latent: Swept, codes: np.ndarray) -> list[tuple[float, str]]:
    ticks = list(map(float, MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(codes.min(), codes.max())))
    return [(tick, latent.text(tick)) for tick in sorted(map(latent.code_for, latent.class_names)) or ticks]


def _colouring(factors: Factors, k: int) -> dict[str, Any]:
    levels, numbers, values = factors.columns[k].levels, factors.numbers(k), factors.values[:, k]
    is_known = ~np.isnan(values)
    known, firsts, ranks = np.unique(
        (values if numbers is None else numbers)[is_known], return_index=True, return_inverse=True
    )
    is_few = len(known) <= MOST_COLOURS
    shades = (
        colormaps["tab10"](np.arange(len(known))) if is_few else colormaps["viridis"](np.linspace(0, 1, len(known)))
    )
    of_items = np.full(len(values), len(known))  # the last entry is for a missing label
    of_items[is_known] = ranks
    return {
        "name": factors.names[k],
        "of_items": of_items.tolist(),
        "texts": [*(levels[int(one)] if levels else f"{one:g}" for one in values[is_known][firsts]), "missing"],
        "colours": [*map(colors.to_hex, shades), "#cccccc"],
        "legend": np.linspace(0, len(known) - 1, len(known) if is_few else 5).astype(int).tolist(),
    }
