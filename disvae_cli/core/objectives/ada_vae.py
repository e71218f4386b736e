"""Ada-GVAE and Ada-ML-VAE (Locatello et al., 2020): a beta-VAE on pairs, which merges the latents that agree."""

import torch

from disvae_cli.core.objective import Forward, Loss, Objective
from disvae_cli.core.spaces.gaussian import GaussianPosterior
from disvae_cli.core.spec import Spec


def merge_shared(posterior: GaussianPosterior, product: bool) -> GaussianPosterior:
    """Give both views of B x 2 x D one posterior on the latents whose KL between the views is below the midrange."""
    mean, logvar = posterior.code, posterior.logvar
    with torch.no_grad():
        ratio = logvar[:, :1] - logvar[:, 1:]
        divergence = ratio.exp() - ratio + (mean[:, :1] - mean[:, 1:]).square() * (-logvar[:, 1:]).exp()  # 2 KL + 1
        shared = divergence < 0.5 * (divergence.amin(2, keepdim=True) + divergence.amax(2, keepdim=True))
    if product:
        # Precision-weighted, with disentanglement_lib's variance: twice that of a true product of Gaussians.
        precision = (-logvar).exp()
        mean_precision = precision.mean(1, keepdim=True)
        merged = (mean * precision).mean(1, keepdim=True) / mean_precision, -mean_precision.log()
    else:
        merged = mean.mean(1, keepdim=True), logvar.exp().mean(1, keepdim=True).log()
    return GaussianPosterior(torch.where(shared, merged[0], mean), torch.where(shared, merged[1], logvar))


class AdaVAE(Objective):
    def __init__(self, spec: Spec, product: bool, beta: float) -> None:
        super().__init__(spec)
        self.product, self.beta = product, beta

    def loss(self, forward: Forward) -> Loss:
        forward.posterior = merge_shared(forward.posterior, self.product)
        return Loss(
            {"reconstruction": (1, forward.reconstruction), "kl": (forward.warmed(self.beta, 1), forward.kl.sum())}
        )
