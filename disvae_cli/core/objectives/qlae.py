"""QLAE (Hsu et al., 2023): an autoencoder with quantised latents and strong weight decay.

The paper averages over pixels. Every term here is multiplied by the pixel count, so that reconstruction is on the
same scale as in the other methods; the optimiser is indifferent to that.
"""

import math

from disvae_cli.core.objective import Forward, Group, Loss, Objective, Terms
from disvae_cli.core.soft_start import SoftStart
from disvae_cli.core.spec import Spec

LATENT_WEIGHT = 0.01


class QLAE(Objective):
    def __init__(self, spec: Spec, weight_decay: float, start_beta: float) -> None:
        super().__init__(spec)
        self.weight_decay = weight_decay
        self.start = SoftStart(spec.config, start_beta)
        self.pixels = math.prod(spec.form.shape)

    def groups(self) -> list[Group]:
        decayed = [weight for name, weight in self.model.named_parameters() if name.endswith("weight")]
        return [Group(decayed, weight_decay=self.weight_decay, clip=self.pixels)]

    def loss(self, forward: Forward) -> Loss:
        posterior = forward.posterior
        continuous, level, weight = posterior.continuous, posterior.code, LATENT_WEIGHT * self.pixels
        terms: Terms = {
            "quantisation": (weight, (continuous.detach() - level).square().mean()),
            "commitment": (weight, (continuous - level.detach()).square().mean()),
        }
        return Loss(self.start(forward, terms))
