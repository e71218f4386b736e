"""The controlled-capacity VAE (Burgess et al., 2018): reconstruction + gamma |KL - C|, with C rising from 0."""

from disvae_cli.core.latents import Gaussian
from disvae_cli.core.model import Model, Spec
from disvae_cli.core.objective import Batch, Loss, Objective, Terms

# The published protocol reaches its capacity after 100,000 of 300,000 steps.
RISING_SHARE = 1 / 3


class CapacityVAE(Objective):
    def __init__(self, spec: Spec, gamma: float, capacity: float) -> None:
        super().__init__()
        self.model, self.gamma, self.capacity = Model(spec, Gaussian(spec.latents)), gamma, capacity

    def loss(self, batch: Batch) -> Loss:
        posterior = self.model.posterior(batch.x)
        reconstruction = self.model.reconstruction(posterior.sample(), batch.x).mean()
        kl = posterior.kl().mean(0)
        capacity = self.capacity * (batch.progress / RISING_SHARE).clamp(max=1)
        gap = (kl.sum() - capacity).abs()
        terms: Terms = {"reconstruction": (1, reconstruction), "capacity_gap": (batch.warmed(self.gamma, 1), gap)}
        return Loss(terms, kl, {"kl": kl.sum(), "capacity": capacity})
