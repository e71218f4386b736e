"""Labels every item from the few that the user labelled, and starts the latents afresh."""

from collections.abc import Container
from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from disvae_cli.core.steering.guide import Guide, labelling_share
from disvae_cli.data.rows import in_blocks, random_rows
from disvae_cli.data.supervision import guide_labels
from disvae_cli.records.factors import Factors
from disvae_cli.training.axes import restart_latents
from disvae_cli.training.linear_model import guided_linear_model, make_linear
from disvae_cli.training.pseudo_labels import Labeller, edges
from disvae_cli.training.stages.stage import Stage
from disvae_cli.training.stages.tables import linear_features, linear_rows

MOST_LABELS = 1000  # that the small models are fitted to
THUMBNAIL_SIDE = 16
EVERY_VIEW = ("codes", "features", "edges")
CLEARLY_LESS = 0.6  # the share of its error that a table's codes must leave, to be used beside its features
MOST_GUIDED_ROWS = 3000  # to which a table's linear start is fitted


class GivenLabels(Stage):
    """Hands the guide's term the labels as they are, which is all that the published protocol needs."""

    def start(self) -> None:
        self.term = cast(Guide, self.training.objective.added["guide"])
        self.scales, self.labels = guide_labels(self.config, self.training.dataset)
        self.model.label_scales = self.scales
        self.term.register_buffer("targets", self._scaled(self.labels))
        unknown = np.full(len(self.scales), np.nan, np.float32)
        for name in ("validation", "learnt"):
            self.term.register_buffer(name, self.training.runtime.tensor(unknown.copy()))

    def _scaled(self, labels: np.ndarray) -> Tensor:
        centre, spread = np.array([(scale.centre, scale.spread) for scale in self.scales], np.float32).T
        return self.training.runtime.tensor((labels - centre) / spread)


class PseudoLabels(GivenLabels):
    def start(self) -> None:
        super().start()
        self.term.targets.copy_(self._scaled(np.nan_to_num(self.labels)))
        self.first_step = int(labelling_share(self.config) * self.config.steps)
        self.is_done = False

    def due(self, step: int) -> bool:
        """A run that is resumed at another length is labelled once, even if it is already past the usual step."""
        if self.is_done or step < self.first_step:
            return False
        self.is_done = True
        return not self.term.started

    def apply(self, step: int) -> None:
        self.training.runtime.seed(self.config.seed)
        labellers = self._labellers()
        self.term.targets.copy_(self._scaled(self._all_labels(labellers)))
        self._record(dict(enumerate(labellers)))
        self.term.started.fill_(1)
        self._restart()
        self.training.runtime.copy_from_first(self.training.objective)

    def _restart(self) -> None:
        restart_latents(self.model)

    def _labellers(self) -> list[Labeller]:
        return [self._labeller(k, EVERY_VIEW) for k in range(len(self.scales))]

    def _labeller(self, k: int, views: Container[str]) -> Labeller:
        scale, values = self.scales[k], self.labels[:, k]
        rows = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(values)))[:MOST_LABELS]
        factors = cast(Factors, self.training.dataset.factors)
        factor = factors.columns[factors.names.index(scale.name)]
        period = None if factor.levels else factor.period
        return Labeller(self._views(rows, views), values[rows].astype(np.float64), bool(scale.classes), period)

    def _record(self, labellers: dict[int, Labeller]) -> None:
        for k, labeller in labellers.items():
            self.term.get_buffer("validation")[k] = labeller.score
            self.term.get_buffer("learnt")[k] = labeller.is_learnt

    def _all_labels(self, labellers: list[Labeller]) -> np.ndarray:
        """N x K: the given labels, and a guess wherever there is none."""
        labels = self.labels.copy()
        wanted = {model.view for labeller in labellers for model in labeller.models}
        unknown = np.flatnonzero(np.isnan(labels).any(1))
        for rows in in_blocks(unknown, self.model.shape):
            views = self._views(rows, wanted)
            guesses = np.stack([labeller(views) for labeller in labellers], 1)
            labels[rows] = np.where(np.isnan(labels[rows]), guesses, labels[rows])
        return labels

    def _views(self, rows: np.ndarray, wanted: Container[str]) -> dict[str, np.ndarray]:
        """Ways to describe the items: by their codes, and by what they show themselves."""
        with torch.no_grad():
            features = self.model.adapter.features(self.model, self.training.batch(rows)).nan_to_num()
        # Codes that were shaped by these very labels would only recall them.
        if "codes" not in wanted or self.training.labels_were_seen:
            return self._own_views(features, wanted)
        codes = self.training.encode(rows)
        is_hidden = np.arange(len(codes.latents)) < (len(self.scales) if self.first_step else 0)
        return {"codes": codes.mean[:, ~is_hidden & ~codes.poses]} | self._own_views(features, wanted)

    def _own_views(self, pictures: Tensor, wanted: Container[str]) -> dict[str, np.ndarray]:
        views = {}
        if "features" in wanted:
            thumbnails = functional.adaptive_avg_pool2d(pictures.movedim(3, 1), THUMBNAIL_SIDE)
            views["features"] = thumbnails.flatten(1).cpu().numpy()
        if "edges" in wanted and min(pictures.shape[1:3]) > 1:
            views["edges"] = edges(pictures.cpu().numpy())
        return views


class TablePseudoLabels(PseudoLabels):
    """Where a row's features predict a label about as well as its code does, their regressions become the latent."""

    def _labellers(self) -> list[Labeller]:
        chosen, direct = [], {}
        for k in range(len(self.scales)):
            plain = self._labeller(k, ["features"])
            coded = plain if self.training.labels_were_seen else self._labeller(k, EVERY_VIEW)
            if plain.period or (coded.is_learnt and 1 - coded.score < CLEARLY_LESS * (1 - plain.score)):
                chosen.append(coded)
            else:
                chosen.append(plain)
                direct[k] = plain
        self._set_readouts(direct)
        return chosen

    def finish(self) -> None:
        """The covariates' effect on the features has been learnt further since, so the regressions are fitted again."""
        if self.config.covariates:
            latents = sorted({int(name.partition("/")[0]) for name in self.training.readouts})
            labellers = {k: self._labeller(k, ["features"]) for k in latents}
            self._set_readouts(labellers)
            self._record(labellers)

    def _set_readouts(self, labellers: dict[int, Labeller]) -> None:
        self.training.set_readouts(
            {f"{k}/{name}": array for k, one in labellers.items() for name, array in one.readout().items()}
        )

    def _own_views(self, features: Tensor, wanted: Container[str]) -> dict[str, np.ndarray]:
        return {"features": features.cpu().numpy()}


class LinearPseudoLabels(TablePseudoLabels):
    """The first latents start as a linear guess at the labels, and the others explain the rest."""

    def _restart(self) -> None:
        rows = self.training.update_rows
        rows = rows[random_rows(len(rows), min(MOST_GUIDED_ROWS, linear_rows(self.model)), seed=0)]
        features = linear_features(self.training, rows, fit_covariates=True)
        linear = guided_linear_model(features, self.term.targets[rows], self.model.latent.size)
        make_linear(self.model, linear, features, bend=1)
