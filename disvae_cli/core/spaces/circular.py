"""Latents on circles, under the uniform prior."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from disvae_cli.core.batch import Batch
from disvae_cli.core.spaces.base import LatentSpace, Posterior
from disvae_cli.records.latents import Latent, described


def turn(points: Tensor, angles: Tensor) -> Tensor:
    """Rotate ... x 2 points anticlockwise by ... angles."""
    x, y, cos, sin = points[..., 0], points[..., 1], angles.cos(), angles.sin()
    return torch.stack([cos * x - sin * y, sin * x + cos * y], -1)


def unit(points: Tensor) -> Tensor:
    return functional.normalize(points, dim=-1, eps=1e-6)


class CircularPosterior(Posterior):
    """Brownian motion on each circle, from `point` for the time exp(logvar)."""

    logvar: Tensor

    def __init__(self, point: Tensor, logvar: Tensor) -> None:
        self.point, self.logvar = point, logvar  # ... x D x 2 of unit length, and ... x D
        self.code = torch.atan2(point[..., 1], point[..., 0])

    def sample(self) -> Tensor:
        # On a circle the paper's ten-step random walk is, in the limit, one Gaussian turn of variance t.
        return turn(self.point, (0.5 * self.logvar).exp() * torch.randn_like(self.logvar)).flatten(-2)

    def kl(self) -> Tensor:
        """From the uniform distribution, for small times."""
        return 0.5 * (math.log(2 * math.pi) - 1 - self.logvar)


class Circular(LatentSpace):
    stores_kl = False

    def __init__(self, size: int) -> None:
        super().__init__(size, head_width=3 * size, decoder_width=2 * size)

    def forward(self, head: Tensor, batch: Batch) -> CircularPosterior:
        point, time = head.split([2 * self.size, self.size], -1)
        return CircularPosterior(unit(point.unflatten(-1, (self.size, 2))), -7.5 + 2.5 * time.tanh())

    def embed(self, code: Tensor) -> Tensor:
        return torch.stack([code.cos(), code.sin()], -1).flatten(-2)

    def sample_prior(self, count: int) -> Tensor:
        return (2 * torch.rand(count, self.size) - 1) * math.pi

    def describe(self) -> Sequence[Latent]:
        return described(["circular"] * self.size)
