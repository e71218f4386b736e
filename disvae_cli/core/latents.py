"""Latent spaces. Each turns the encoder's output into a posterior, and a code into the decoder's input."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional


class GaussianPosterior:
    def __init__(self, mean: Tensor, logvar: Tensor) -> None:
        self.code, self.logvar = mean, logvar  # each ... x D

    def sample(self) -> Tensor:
        return torch.addcmul(self.code, (0.5 * self.logvar).exp(), torch.randn_like(self.code))

    def kl(self) -> Tensor:
        """From the standard normal, for each latent: (m^2 + s^2 - log s^2 - 1) / 2."""
        return 0.5 * (self.code.square() + self.logvar.expm1() - self.logvar)


def log_normal(z: Tensor, mean: Tensor | None = None, logvar: Tensor | None = None) -> Tensor:
    """Elementwise log density; of the standard normal if no mean and log-variance are given."""
    if mean is None or logvar is None:
        return -0.5 * (z.square() + math.log(2 * math.pi))
    return torch.addcmul(-0.5 * (logvar + math.log(2 * math.pi)), (z - mean).square(), -0.5 * (-logvar).exp())


@dataclass
class QuantisedPosterior:
    continuous: Tensor  # ... x D, before rounding
    code: Tensor  # the nearest level
    logvar: None = None

    def sample(self) -> Tensor:
        """The level, with the gradient passed straight through the rounding."""
        return self.continuous + (self.code - self.continuous).detach()


@dataclass
class CircularPosterior:
    """Brownian motion on each circle, from `point` for the time exp(logvar)."""

    point: Tensor  # ... x D x 2, of unit length
    logvar: Tensor  # ... x D

    @property
    def code(self) -> Tensor:
        return torch.atan2(self.point[..., 1], self.point[..., 0])

    def sample(self) -> Tensor:
        # On a circle the paper's ten-step random walk is, in the limit, one Gaussian turn of variance t.
        return turn(self.point, (0.5 * self.logvar).exp() * torch.randn_like(self.logvar)).flatten(-2)

    def kl(self) -> Tensor:
        """From the uniform distribution, for small times."""
        return 0.5 * (math.log(2 * math.pi) - 1 - self.logvar)


def turn(points: Tensor, angles: Tensor) -> Tensor:
    """Rotate ... x 2 points anticlockwise by ... angles."""
    x, y, cos, sin = points[..., 0], points[..., 1], angles.cos(), angles.sin()
    return torch.stack([cos * x - sin * y, sin * x + cos * y], -1)


class Gaussian(nn.Module):
    kind = "gaussian"

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size, self.in_width, self.out_width = size, 2 * size, size

    def forward(self, head: Tensor) -> GaussianPosterior:
        return GaussianPosterior(*head.chunk(2, -1))

    def embed(self, code: Tensor) -> Tensor:
        return code

    def sample_prior(self, count: int) -> Tensor:
        return torch.randn(count, self.size)


class Quantised(nn.Module):
    kind = "quantised"

    def __init__(self, size: int, levels: int, is_bounded: bool = False) -> None:
        """QLAE's levels are learnt. Tripod's are fixed, and its encoder ends in a tanh."""
        super().__init__()
        self.size = self.in_width = self.out_width = size
        self.is_bounded, self.reach = is_bounded, 1.0 if is_bounded else 0.5
        self.levels = nn.Parameter(torch.linspace(-self.reach, self.reach, levels).repeat(size, 1), not is_bounded)

    def forward(self, head: Tensor) -> QuantisedPosterior:
        head = head.tanh() if self.is_bounded else head
        nearest = (head.detach()[..., None] - self.levels.detach()).abs().argmin(-1, keepdim=True)
        # A mask, not an index: its gradient is a sum in a fixed order, which keeps resumed runs exact on a GPU.
        chosen = nearest == torch.arange(self.levels.shape[1], device=head.device)
        return QuantisedPosterior(head, (self.levels * chosen).sum(-1))

    def embed(self, code: Tensor) -> Tensor:
        return code

    def sample_prior(self, count: int) -> Tensor:
        return self.levels.detach().cpu().gather(1, torch.randint(self.levels.shape[1], (self.size, count))).T


class Circular(nn.Module):
    kind = "circular"

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size, self.in_width, self.out_width = size, 3 * size, 2 * size

    def forward(self, head: Tensor) -> CircularPosterior:
        point, time = head.split([2 * self.size, self.size], -1)
        return CircularPosterior(unit(point.unflatten(-1, (self.size, 2))), -7.5 + 2.5 * time.tanh())

    def embed(self, code: Tensor) -> Tensor:
        return torch.stack([code.cos(), code.sin()], -1).flatten(-2)

    def sample_prior(self, count: int) -> Tensor:
        return (2 * torch.rand(count, self.size) - 1) * math.pi


def unit(points: Tensor) -> Tensor:
    return functional.normalize(points, dim=-1, eps=1e-6)


Space = Gaussian | Quantised | Circular
