"""The controlled-capacity VAE (Burgess et al., 2018): reconstruction + gamma |KL - C|, with C rising from 0."""

from disvae_cli.core.objective import Forward, Loss, Objective, Terms
from disvae_cli.core.spec import Spec

# The published protocol reaches its capacity after 100,000 of 300,000 steps.
RISING_SHARE = 1 / 3


class CapacityVAE(Objective):
    def __init__(self, spec: Spec, gamma: float, capacity: float) -> None:
        super().__init__(spec)
        self.gamma, self.capacity = gamma, capacity

    def loss(self, forward: Forward) -> Loss:
        reconstruction, kl = forward.reconstruction, forward.kl
        capacity = self.capacity * (forward.batch.progress / RISING_SHARE).clamp(max=1)
        gap = (kl.sum() - capacity).abs()
        terms: Terms = {"reconstruction": (1, reconstruction), "capacity_gap": (forward.warmed(self.gamma, 1), gap)}
        return Loss(terms, {"kl": kl.sum(), "capacity": capacity})
