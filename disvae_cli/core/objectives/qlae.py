"""QLAE (Hsu et al., 2023): an autoencoder with quantised latents and strong weight decay.

The paper averages over pixels. Every term here is multiplied by the pixel count, so that reconstruction is on the
same scale as in the other methods; the optimiser is indifferent to that.
"""

import math

from disvae_cli.core.latents import Quantised
from disvae_cli.core.model import Model, Spec
from disvae_cli.core.objective import Batch, Group, Loss, Objective

LATENT_WEIGHT = 0.01


class QLAE(Objective):
    def __init__(self, spec: Spec, levels: int, weight_decay: float) -> None:
        super().__init__()
        self.model, self.weight_decay = Model(spec, Quantised(spec.latents, levels)), weight_decay
        self.pixels = math.prod(spec.shape)

    def groups(self) -> list[Group]:
        named = dict(self.model.named_parameters())
        decayed = [named.pop(name) for name in list(named) if name.endswith("weight")]
        return [Group(decayed, weight_decay=self.weight_decay, clip=self.pixels), Group(list(named.values()))]

    def loss(self, batch: Batch) -> Loss:
        posterior = self.model.posterior(batch.x)
        continuous, level, weight = posterior.continuous, posterior.code, LATENT_WEIGHT * self.pixels
        return Loss(
            {
                "reconstruction": (1, self.model.reconstruction(posterior.sample(), batch.x).mean()),
                "quantisation": (weight, (continuous.detach() - level).square().mean()),
                "commitment": (weight, (continuous - level.detach()).square().mean()),
            }
        )
