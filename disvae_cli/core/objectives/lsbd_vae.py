"""LSBD-VAE (Tonnaer et al., 2022): latents on circles, which a known transformation of the input must rotate.

The equivariance term is taken circle by circle, as the paper writes it. A pair whose transformation is unknown is
two items of an ordinary diffusion VAE.
"""

import torch

from disvae_cli.core.objective import Forward, Loss, Objective, Terms
from disvae_cli.core.spaces.circular import turn, unit
from disvae_cli.core.spec import Spec


class LsbdVAE(Objective):
    def __init__(self, spec: Spec, equivariance: float) -> None:
        super().__init__(spec)
        self.equivariance = equivariance

    def loss(self, forward: Forward) -> Loss:
        batch, z = forward.batch, forward.sample.unflatten(-1, (-1, 2))  # B x 2 views x D x 2
        known = ~batch.shift.isnan()[:, None, :, None]
        angles = torch.stack([torch.zeros_like(batch.shift), batch.shift.nan_to_num()], 1)
        agreed = turn(unit(turn(z, -angles).sum(1, keepdim=True)), angles)
        target = torch.where(known, agreed, z)
        kl, forward.sample = forward.kl, target.flatten(-2)
        terms: Terms = {
            "reconstruction": (1, forward.reconstruction),
            "kl": (1, kl.sum()),
            "equivariance": (forward.warmed(self.equivariance), (z - target).square().sum((1, 2, 3)).mean()),
        }
        return Loss(terms)
