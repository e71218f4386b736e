"""After the last update, gives well-parted groups of items a class latent. No weight changes, and no label is seen."""

import numpy as np
import torch

from disvae_cli.alignment.clusters import Clusters, find_clusters, nearest_centre
from disvae_cli.core.classes import ClassLatent
from disvae_cli.records.codes import Encoded
from disvae_cli.training.inference import evaluating
from disvae_cli.training.stages.stage import Stage

TRIAL_ITEMS, NEIGHBOURS = 300, 10
# A class latent is kept if this share of the items' neighbours stay, and the squared error grows by no more than this.
LEAST_KEPT, MOST_ERROR = 0.7, 1.02


class FindClasses(Stage):
    def finish(self) -> None:
        if self.config.rings != "cut" or self.config.guide or self.training.is_linear:
            return
        codes = self.training.sample_codes()
        if codes.logvar is None or not np.isfinite(codes.mean).all():
            return
        rng = np.random.default_rng(0)
        draws = codes.mean + np.exp(codes.logvar / 2) * rng.standard_normal(codes.mean.shape, np.float32)
        usable = np.flatnonzero(codes.active() & codes.turnable())
        is_free = codes.turnable()
        for clusters in find_clusters(draws[:, usable]):
            clusters = clusters._replace(latents=usable[clusters.latents].tolist())
            if is_free[clusters.latents].all():
                self._try(_class_latent(clusters, codes, draws, is_free))
                is_free = np.array([latent.turnable for latent in self.model.describe()])

    def _try(self, latent: ClassLatent) -> None:
        """On items that no update has used, where there are such."""
        training = self.training
        unseen = training.validation if len(training.validation) > NEIGHBOURS else training.sample(training.rows, 1)
        rows = unseen[:TRIAL_ITEMS]
        before, pool_before = training.encode(rows), training.sample_codes()
        error = self._error(rows, before)
        self.model.classes.append(latent.to(training.runtime.device))
        after, pool_after = training.encode(rows), training.sample_codes()
        kept = _are_neighbours(before, pool_before) & _are_neighbours(after, pool_after)
        if kept.sum(1).mean() < LEAST_KEPT * NEIGHBOURS or self._error(rows, after) > MOST_ERROR * error:
            self.model.classes.pop(-1)

    @torch.no_grad()
    def _error(self, rows: np.ndarray, codes: Encoded) -> float:
        training = self.training
        batch = training.batch(rows)
        with evaluating(self.model):
            predicted = self.model.predicted(training.runtime.tensor(codes.mean), batch)
        features = self.model.likelihood.features(batch.x, torch.float32).flatten(1)
        return float((predicted - features).square().nanmean())


def _class_latent(clusters: Clusters, codes: Encoded, draws: np.ndarray, is_free: np.ndarray) -> ClassLatent:
    centres = np.zeros((len(clusters.centres), len(is_free)), np.float32)
    centres[:, clusters.latents] = clusters.centres
    classes = nearest_centre(codes.mean[:, clusters.latents], clusters.centres)
    spreads = np.zeros(len(is_free), np.float32)
    spreads[clusters.latents] = (draws - centres[classes])[:, clusters.latents].std(0)
    counts = np.bincount(classes, minlength=len(centres)).clip(min=1)
    left = np.square(codes.mean - centres[classes]).mean(0)  # what each latent would still hold
    place = int(np.where(is_free, left, np.inf).argmin())
    return ClassLatent(place, {"centres": centres, "shares": np.float32(counts / counts.sum()), "spreads": spreads})


def _are_neighbours(items: Encoded, pool: Encoded) -> np.ndarray:
    """Items x pool: whether each of the pool is among an item's nearest."""
    distances = np.stack([pool.squared_offsets(code).sum(1) for code in items.mean])
    return distances <= np.sort(distances)[:, NEIGHBOURS - 1 : NEIGHBOURS]
