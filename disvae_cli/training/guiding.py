"""The guide's step between two updates: label every item, and start the latents afresh."""

import math
from collections.abc import Container
from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from disvae_cli.config.errors import notes
from disvae_cli.config.training import Config
from disvae_cli.core.objective import Objective
from disvae_cli.core.steering.guide import Guide, labelling_share
from disvae_cli.data.dataset import Dataset
from disvae_cli.data.told import guide_labels
from disvae_cli.records.factors import Factors
from disvae_cli.training.feed import Feed
from disvae_cli.training.inference import encode_rows, evaluating
from disvae_cli.training.teacher import Teacher, edges

MOST_TEACHING, BLOCK_VALUES, THUMBNAIL_SIDE = 1000, 1 << 22, 16


class Guiding:
    def __init__(self, config: Config, dataset: Dataset, objective: Objective, feed: Feed) -> None:
        self.config, self.dataset, self.model, self.feed = config, dataset, objective.model, feed
        self.term = cast(Guide, objective.added["guide"])
        self.scales, self.labels = guide_labels(config, dataset)
        self.seen = np.flatnonzero(~np.isnan(self.labels).all(1))
        self.step = None if config.recipe == "paper" else int(labelling_share(config) * config.steps)
        self.model.label_scales = self.scales
        self.term.register_buffer(
            "targets", self._scaled(self.labels if self.step is None else np.nan_to_num(self.labels))
        )
        self.term.register_buffer("validation", feed.runtime.tensor(np.full(len(self.scales), np.nan, np.float32)))

    def is_due(self, step: int) -> bool:
        """A run that is resumed with more steps is not labelled twice."""
        return step == self.step and not self.term.started

    def label_all(self) -> None:
        factors, teachers = cast(Factors, self.dataset.factors), []
        for scale, values in zip(self.scales, self.labels.T, strict=True):
            rows = np.flatnonzero(~np.isnan(values))
            rows = np.random.default_rng(0).permutation(rows)[:MOST_TEACHING]
            period = factors.columns[factors.names.index(scale.name)].period
            period = None if factors.columns[factors.names.index(scale.name)].levels else period
            teachers.append(
                teacher := Teacher(self._views(rows), values[rows].astype(np.float64), bool(scale.classes), period)
            )
            notes.info(
                f"Guiding '{scale.name}' from {len(rows):,} labels: cross-validated {teacher.measure} "
                f"{teacher.score:.2f}."
            )
        labels, size = self.labels.copy(), max(1, BLOCK_VALUES // math.prod(self.model.shape))
        wanted = {model.view for teacher in teachers for model in teacher.models}
        unknown = np.flatnonzero(np.isnan(labels).any(1))
        for rows in np.array_split(unknown, range(size, len(unknown), size)) if len(unknown) else ():
            views = self._views(rows, wanted)
            labels[rows] = np.where(
                np.isnan(labels[rows]), np.stack([teacher(views) for teacher in teachers], 1), labels[rows]
            )
        self.term.targets.copy_(self._scaled(labels))
        self.term.get_buffer("validation").copy_(torch.tensor([teacher.score for teacher in teachers]))
        self.term.started.fill_(1)

    def _views(self, rows: np.ndarray, wanted: Container[str] = ("features", "edges")) -> dict[str, np.ndarray]:
        """The active codes, and what the items show by themselves."""
        with evaluating(self.model), torch.no_grad():
            codes = encode_rows(self.model, lambda part: self.feed.batch({"rows": part}), rows)
            batch = self.feed.batch({"rows": rows})
            features = self.model.adjusted(self.model.likelihood.features(batch.x, torch.float32), batch).nan_to_num()
        is_hidden = np.arange(len(codes.latents)) < (len(self.scales) if self.step else 0)
        views = {"codes": codes.mean[:, ~is_hidden & ~codes.poses]}
        if features.ndim == 2:
            return views | {"features": features.cpu().numpy()}
        if "features" in wanted:
            views["features"] = (
                functional.adaptive_avg_pool2d(features.movedim(3, 1), THUMBNAIL_SIDE).flatten(1).cpu().numpy()
            )
        return views | (
            {"edges": edges(features.cpu().numpy())} if "edges" in wanted and min(features.shape[1:3]) > 1 else {}
        )

    def _scaled(self, labels: np.ndarray) -> Tensor:
        centre, spread = np.array([(scale.centre, scale.spread) for scale in self.scales], np.float32).T
        return self.feed.runtime.tensor((labels - centre) / spread)
