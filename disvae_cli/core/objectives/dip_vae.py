"""DIP-VAE (Kumar et al., 2018): the VAE's loss, plus the distance of the codes' covariance from the identity.

DIP-VAE-I takes the covariance of the means. DIP-VAE-II takes that of the samples, which adds the mean variances.
"""

from disvae_cli.core.objective import Forward, Loss, Objective, Terms
from disvae_cli.core.spec import Spec


class DipVAE(Objective):
    def __init__(self, spec: Spec, include_noise: bool, lambda_od: float, lambda_d: float) -> None:
        super().__init__(spec)
        self.include_noise, self.lambda_od, self.lambda_d = include_noise, lambda_od, lambda_d

    def loss(self, forward: Forward) -> Loss:
        posterior, kl = forward.posterior, forward.kl
        centred = posterior.code - posterior.code.mean(0)
        covariance = centred.T @ centred / len(centred)
        variances = covariance.diagonal()
        if self.include_noise:
            variances = variances + posterior.logvar.exp().mean(0)
        terms: Terms = {
            "reconstruction": (1, forward.reconstruction),
            "kl": (1, kl.sum()),
            "off_diagonal": (forward.warmed(self.lambda_od), 2 * covariance.triu(1).square().sum()),
            "diagonal": (forward.warmed(self.lambda_d), (variances - 1).square().sum()),
        }
        return Loss(terms)
