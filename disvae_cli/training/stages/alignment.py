"""Changes the latents' coordinates to more independent ones, and at the end silences those that carry nothing."""

from typing import cast

import numpy as np
import torch
from torch import nn

from disvae_cli.alignment.rings import find_rings
from disvae_cli.alignment.rotation import aligning_rotation
from disvae_cli.alignment.unmixing import unmixing
from disvae_cli.config.methods import SPACES
from disvae_cli.config.recipes.built_in import RECIPES
from disvae_cli.config.training import Config
from disvae_cli.core.objectives.ivae import Conditional
from disvae_cli.records.codes import ACTIVE_VARIANCE, Encoded
from disvae_cli.training.axes import cut_ring, drop, remix, rotate
from disvae_cli.training.inference import batches, evaluating
from disvae_cli.training.stages.stage import Stage, Training

# Alignment ends here, so that the model has time to settle on its last axes.
LAST_ALIGNMENT = 0.9
# A cut is for good, so it waits until the rings have formed; and the model needs time to make use of it.
FIRST_CUT, LAST_CUT = 0.25, 0.7
COLLAPSED_KL = 0.05
LABEL_BINS = 10  # into which a label that is a number groups the items


def alignment_steps(config: Config) -> set[int]:
    """The steps after which the latent axes are aligned."""
    is_rounded = SPACES[config.space].aligned == "before rounding"
    shares = np.linspace(0, config.warm_up / 2 if is_rounded else LAST_ALIGNMENT, config.alignments + 1)[1:]
    return {int(share * config.steps) for share in shares} - {0}


class Align(Stage):
    def __init__(self, training: Training) -> None:
        super().__init__(training)
        self.steps = alignment_steps(self.config)

    def due(self, step: int) -> bool:
        return step in self.steps

    def apply(self, step: int) -> None:
        rows = self.training.sample(self.training.rows, salt=step)
        ways = {"throughout": self._rotate, "before rounding": self._rotate_unrounded, "by label": self._unmix}
        ways[SPACES[self.config.space].aligned](rows, step)
        self.training.runtime.copy_from_first(self.model)

    def finish(self) -> None:
        """A diagonal posterior keeps pulling the axes back towards the principal ones, so a label has the last word."""
        if self.steps and SPACES[self.config.space].aligned == "by label":
            self.apply(self.config.steps)

    def _rotate(self, rows: np.ndarray, step: int) -> None:
        may_cut = self.config.rings == "cut" and FIRST_CUT <= step / self.config.steps <= LAST_CUT
        align_model(self.training, self.training.encode(rows), RECIPES[self.config.recipe].alignment_sweeps, may_cut)

    @torch.no_grad()
    def _rotate_unrounded(self, rows: np.ndarray, step: int) -> None:
        with evaluating(self.model):
            parts = (self.training.batch(rows[part]) for part in batches(self.model, len(rows)))
            codes = torch.cat([self.model.posterior(batch).continuous for batch in parts]).cpu().numpy()
        if np.isfinite(codes).all():
            rotate(self.model, self.training.runtime.tensor(aligning_rotation(codes, 1).astype(np.float32)))

    @torch.no_grad()
    def _unmix(self, rows: np.ndarray, step: int) -> None:
        """Gradient descent turns the axes far too slowly to find those that the label singles out."""
        codes, labels = self.training.encode(rows), self.training.dataset.extras["label"][rows]
        if not np.isfinite(codes.mean).all():
            return
        groups = labels.argmax(1) if labels.shape[1] > 1 else labels[:, 0].argsort().argsort() * LABEL_BINS // len(rows)
        active, matrix = codes.active(), np.eye(self.model.latent.size, dtype=np.float32)
        matrix[np.ix_(active, active)] = unmixing(codes.mean[:, active].astype(np.float64), groups)
        mixing = self.training.runtime.tensor(matrix)
        for layer in (self.model.head, cast(Conditional, self.model.latent).prior[-1]):
            remix(cast(nn.Linear, layer), mixing)
        reading = self.model.decoder.entry.weight[:, : len(mixing)]
        reading.copy_(reading @ mixing.inverse())


class SilenceCollapsed(Stage):
    """A collapsed latent's mean still wiggles with the input, which looks like information and is of no use."""

    def finish(self) -> None:
        if not self.config.alignments:
            return
        codes = self.training.sample_codes()
        if not codes.active().any():
            return
        kl = codes.kl()
        for index in np.flatnonzero(~codes.active() if kl is None else kl < COLLAPSED_KL).tolist():
            if codes.latents[index].kind in ("gaussian", "radius", "quantised"):
                drop(self.model, index)


def align_model(training: Training, codes: Encoded, sweeps: int, may_cut: bool) -> None:
    """Rotate the axes, then cut any rings. Latents that hardly vary, or are already polar, stay as they are."""
    model = training.model
    codes = codes.only(np.arange(len(codes.latents)) < model.latent.rotatable)
    assert codes.logvar is not None
    # Codes that are not finite are left to the next update, which reports the divergence.
    if np.isfinite(codes.mean).all() and codes.logvar.max() < 80:
        means = codes.mean * ((codes.variance() > ACTIVE_VARIANCE) & codes.turnable())
        rotation = aligning_rotation(means, sweeps).astype(np.float32)
        rotate(model, training.runtime.tensor(rotation))
        if may_cut:
            noise = rotation**2 @ np.exp(codes.logvar).mean(0)
            for ring in find_rings(means @ rotation.T, noise):
                cut_ring(model, ring)
