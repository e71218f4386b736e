"""Gaussian latents under the standard normal prior."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from disvae_cli.core.batch import Batch
from disvae_cli.core.spaces.base import LatentSpace, Posterior
from disvae_cli.core.spaces.rings import Rings
from disvae_cli.core.spec import Spec
from disvae_cli.records.latents import Latent, described


def log_normal(z: Tensor, mean: Tensor | None = None, logvar: Tensor | None = None) -> Tensor:
    """Elementwise log density; of the standard normal if no mean and log-variance are given."""
    if mean is None or logvar is None:
        return -0.5 * (z.square() + math.log(2 * math.pi))
    return torch.addcmul(-0.5 * (logvar + math.log(2 * math.pi)), (z - mean).square(), -0.5 * (-logvar).exp())


class GaussianPosterior(Posterior):
    logvar: Tensor

    def __init__(self, mean: Tensor, logvar: Tensor) -> None:
        self.code, self.logvar = mean, logvar

    def sample(self) -> Tensor:
        return torch.addcmul(self.code, (0.5 * self.logvar).exp(), torch.randn_like(self.code))

    def kl(self) -> Tensor:
        """(m^2 + s^2 - log s^2 - 1) / 2."""
        return 0.5 * (self.code.square() + self.logvar.expm1() - self.logvar)

    def log_prior(self, z: Tensor) -> Tensor:
        return log_normal(z)

    def weighted_sample(self) -> tuple[Tensor, Tensor]:
        z = self.sample()
        return z, (self.log_prior(z) - log_normal(z, self.code, self.logvar)).sum(-1)


class Gaussian(LatentSpace):
    stores_kl = False

    def __init__(self, size: int, spec: Spec) -> None:
        super().__init__(size, head_width=2 * size, decoder_width=size)
        self.rotatable = size
        self.rings = Rings(size) if spec.config.rings == "cut" else None

    def forward(self, head: Tensor, batch: Batch) -> GaussianPosterior:
        mean, logvar = head.chunk(2, -1)
        return GaussianPosterior(self.from_encoder(mean), logvar)

    def from_encoder(self, mean: Tensor) -> Tensor:
        return mean if self.rings is None else self.rings.unwrap(mean)

    def to_decoder(self, z: Tensor) -> Tensor:
        return z if self.rings is None else self.rings.wrap(z)

    def sample_prior(self, count: int) -> Tensor:
        return torch.randn(count, self.size)

    def describe(self) -> Sequence[Latent]:
        if self.rings is None:
            return described(["gaussian"] * self.size)
        return described(self.rings.kinds())

    def reset(self) -> None:
        """Forget all that was learnt of the latents' shapes."""
        if self.rings is not None:
            self.rings.load_state_dict(Rings(self.size).state_dict())
