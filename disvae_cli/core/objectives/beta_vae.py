"""VAE (Kingma and Welling, 2014) and beta-VAE (Higgins et al., 2017): reconstruction + beta KL."""

from disvae_cli.core.latents import Gaussian
from disvae_cli.core.model import Model, Spec
from disvae_cli.core.objective import Batch, Loss, Objective


class BetaVAE(Objective):
    def __init__(self, spec: Spec, beta: float) -> None:
        super().__init__()
        self.model, self.beta = Model(spec, Gaussian(spec.latents)), beta

    def loss(self, batch: Batch) -> Loss:
        posterior = self.model.posterior(batch.x)
        reconstruction = self.model.reconstruction(posterior.sample(), batch.x).mean()
        kl = posterior.kl().mean(0)
        return Loss({"reconstruction": (1, reconstruction), "kl": (batch.warmed(self.beta, 1), kl.sum())}, kl)
