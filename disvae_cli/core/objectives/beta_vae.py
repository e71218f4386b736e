"""VAE (Kingma and Welling, 2014) and beta-VAE (Higgins et al., 2017): reconstruction + beta KL."""

from disvae_cli.core.objective import Forward, Loss, Objective
from disvae_cli.core.spec import Spec


class BetaVAE(Objective):
    def __init__(self, spec: Spec, beta: float) -> None:
        super().__init__(spec)
        self.beta = beta

    def loss(self, forward: Forward) -> Loss:
        return Loss(
            {"reconstruction": (1, forward.reconstruction), "kl": (forward.warmed(self.beta, 1), forward.kl.sum())}
        )
