"""Latents that each take one of a few levels. They have no KL."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from disvae_cli.core.batch import Batch
from disvae_cli.core.spaces.base import LatentSpace, Posterior
from disvae_cli.records.latents import Latent, described


@dataclass
class QuantisedPosterior(Posterior):
    continuous: Tensor  # before rounding
    code: Tensor  # the nearest level

    def sample(self) -> Tensor:
        """The level, with the gradient passed straight through the rounding."""
        return self.continuous + (self.code - self.continuous).detach()


class Quantised(LatentSpace):
    stores_kl = False

    def __init__(self, size: int, levels: int = 10, is_bounded: bool = False) -> None:
        """QLAE's levels are learnt. Tripod's are fixed, and its encoder ends in a tanh."""
        super().__init__(size, head_width=size, decoder_width=size)
        self.is_bounded = is_bounded
        self.reach = 1.0 if is_bounded else 0.5
        evenly = torch.linspace(-self.reach, self.reach, levels).repeat(size, 1)
        self.levels = nn.Parameter(evenly, requires_grad=not is_bounded)

    def forward(self, head: Tensor, batch: Batch) -> QuantisedPosterior:
        head = head.tanh() if self.is_bounded else head
        nearest = (head.detach()[..., None] - self.levels.detach()).abs().argmin(-1, keepdim=True)
        # A mask, not an index: its gradient is a sum in a fixed order, which keeps resumed runs exact on a GPU.
        chosen = nearest == torch.arange(self.levels.shape[1], device=head.device)
        return QuantisedPosterior(head, (self.levels * chosen).sum(-1))

    def sample_prior(self, count: int) -> Tensor:
        places = torch.randint(self.levels.shape[1], (self.size, count))
        return self.levels.detach().cpu().gather(1, places).T

    def describe(self) -> Sequence[Latent]:
        return described(["quantised"] * self.size)
