"""FactorVAE (Kim and Mnih, 2018): reconstruction + KL + gamma times a discriminator's estimate of total correlation.

As in disentanglement_lib, the discriminator sees the batch that is reconstructed, and both networks update at once.
Their losses are summed, with gradients routed so that each loss reaches only its own network.
"""

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional

from disvae_cli.core.layers import Linear, Precise, glorot
from disvae_cli.core.objective import Forward, Group, Loss, Objective, Terms
from disvae_cli.core.shards import in_shards
from disvae_cli.core.spec import Spec

WIDTH, DEPTH = 1000, 6


def permute_latents(z: Tensor) -> Tensor:
    """Shuffle each column of B x D by itself: a sample from the product of the marginals."""
    return z.gather(0, torch.rand_like(z).argsort(0))


class FactorVAE(Objective):
    def __init__(self, spec: Spec, gamma: float) -> None:
        super().__init__(spec)
        self.gamma = gamma
        widths = [self.model.latent.size] + [WIDTH] * (DEPTH - 1)
        hidden = [layer for width in widths for layer in (Linear(width, WIDTH), nn.LeakyReLU(0.2))]
        self.discriminator = nn.Sequential(*hidden, Precise(WIDTH, 2)).apply(glorot)  # logits: joint, permuted

    def groups(self) -> list[Group]:
        return [Group(list(self.discriminator.parameters()), lr=1e-4, betas=(0.5, 0.9))]

    def loss(self, forward: Forward) -> Loss:
        z, kl = forward.sample, forward.kl
        correlation, discriminator_loss = self.contest(z)
        terms: Terms = {
            "reconstruction": (1, forward.reconstruction),
            "kl": (1, kl.sum()),
            "total_correlation_estimate": (forward.warmed(self.gamma), correlation),
            "discriminator": (1, discriminator_loss),
        }
        return Loss(terms)

    def contest(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """The total correlation, which trains only the encoder, and the loss that trains only the discriminator."""
        frozen = {name: weight.detach() for name, weight in self.discriminator.named_parameters()}
        logits = functional_call(self.discriminator, frozen, z.to(self.model.dtype))
        samples = torch.cat([z.detach(), permute_latents(z.detach())]).to(self.model.dtype)
        both = in_shards(
            lambda part, _: self.discriminator(part), samples, list(self.discriminator.parameters()), WIDTH * 2
        )
        joint, permuted = (both[:, 0] - both[:, 1]).chunk(2)
        cross_entropy = 0.5 * (functional.softplus(-joint) + functional.softplus(permuted)).mean()
        return (logits[:, 0] - logits[:, 1]).mean(), cross_entropy
