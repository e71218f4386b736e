"""Gaussian latents with a learnt prior.

The standard normal is round, so a model under it rounds off whatever shape the factors have, and loses the edges and
skews that tell their axes apart. Here each latent's prior is its own density. The posterior's noise may be correlated,
since a diagonal one would also pull the axes towards right angles in the data, which real factors need not have.
"""

import math
from functools import cached_property

import torch
from torch import Tensor, nn

from disvae_cli.core.latents import Gaussian, GaussianPosterior, log_normal

REACH, BUMPS, BUMP_WIDTH = 4.0, 41, 0.15  # each density is a weighted sum of these
# The learnt shape takes over late in the warm-up. The normal keeps a share, which holds the latents' scale.
FIRST_SHAPED, MOST_SHAPED = 0.8, 0.97
PACE = 3


class ShapedPosterior(GaussianPosterior):
    def __init__(self, space: "Shaped", head: Tensor) -> None:
        mean, self.own_logvar = (part * space.used for part in head.chunk(2, -1))
        self.space, self.sharpness = space, torch.ones((), device=head.device)
        self.mixing = (
            torch.eye(space.size, device=head.device) + space.mixing.triu(1) * space.used * space.used[:, None]
        )
        super().__init__(mean, (self.own_logvar.exp() @ self.mixing.square()).log())

    @cached_property
    def _drawn(self) -> Tensor:
        return self.code + ((0.5 * self.own_logvar).exp() * torch.randn_like(self.code)) @ self.mixing

    def sample(self) -> Tensor:
        return self._drawn * self.space.used

    def kl(self) -> Tensor:
        """From the normal exactly, and from there to the learnt shape by the one sample."""
        share = MOST_SHAPED * ((self.sharpness - FIRST_SHAPED) / (1 - FIRST_SHAPED)).clamp(0, 1)
        beyond = log_normal(self._drawn) - self.space.log_density(self._drawn)
        return 0.5 * (self.code.square() + self.logvar.expm1() - self.own_logvar) + share * self.space.used * beyond


class Shaped(Gaussian):
    used: Tensor  # 0 for a latent that has been dropped, whose code is then exactly 0
    centres: Tensor

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.register_buffer("used", torch.ones(size))
        self.register_buffer("centres", torch.linspace(-REACH, REACH, BUMPS), False)
        self.mixing = nn.Parameter(torch.zeros(size, size))
        self.shape = nn.Parameter((-0.5 * self.centres.square() / PACE).repeat(size, 1))

    def forward(self, head: Tensor) -> ShapedPosterior:
        return ShapedPosterior(self, head)

    def embed(self, code: Tensor) -> Tensor:
        return code * self.used

    def log_density(self, z: Tensor) -> Tensor:
        """Beyond the last bump it falls as the normal does."""
        inside = z.clamp(-REACH, REACH)
        bumps = (PACE * self.shape).log_softmax(1) - 0.5 * (
            (inside[..., None] - self.centres) / BUMP_WIDTH
        ).square().clamp(max=80)
        return bumps.logsumexp(-1) + log_normal(z) + 0.5 * inside.square() - math.log(BUMP_WIDTH)

    def sample_prior(self, count: int) -> Tensor:
        bumps = (PACE * self.shape.detach().cpu()).softmax(1).multinomial(count, replacement=True).T
        return (self.centres.cpu()[bumps] + BUMP_WIDTH * torch.randn(count, self.size)) * self.used.cpu()
