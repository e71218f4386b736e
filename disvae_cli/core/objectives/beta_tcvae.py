"""beta-TCVAE (Chen et al., 2018): reconstruction + mutual information + beta total correlation + dimension-wise KL.

The gradient is that of the paper's minibatch-weighted estimator, under which the published betas were tuned. That
estimator's values are off by a large constant, so the values reported are those of minibatch-stratified sampling.
"""

import math

import torch
from torch import Tensor

from disvae_cli.core.objective import Forward, Loss, Objective, Terms
from disvae_cli.core.spaces.gaussian import GaussianPosterior, log_normal
from disvae_cli.core.spec import Spec


def kl_split(z: Tensor, posterior: GaussianPosterior, items: int) -> Tensor:
    """Mutual information, total correlation and dimension-wise KL of B x D samples. They add up to the sampled KL."""
    size = len(z)
    # B x D x B: the density of sample i's latent d under posterior j
    densities = log_normal(z[:, :, None], posterior.code.T, posterior.logvar.T)
    densities = torch.cat([densities, densities.sum(1, keepdim=True)], 1)  # the last "latent" is all of them jointly
    own = densities.diagonal(dim1=0, dim2=2).T  # B x (D + 1)
    total = densities.logsumexp(2)
    with torch.no_grad():
        # Stratified: a sample's own posterior weighs 1 / N, and the other B - 1 share the rest.
        own_share = (own - total).exp()
        others = densities.masked_fill(torch.eye(size, dtype=torch.bool, device=z.device)[:, None], -math.inf)
        other_share = others.sub_(total[:, :, None]).exp_().sum(2)
        correction = (own_share / items + other_share * ((items - 1) / items / (size - 1))).log()
    aggregate = (total + correction).mean(0)
    joint, marginals = aggregate[-1], aggregate[:-1].sum()
    return torch.stack([own[:, -1].mean() - joint, joint - marginals, marginals - log_normal(z).sum(1).mean()])


class BetaTCVAE(Objective):
    def __init__(self, spec: Spec, beta: float) -> None:
        super().__init__(spec)
        self.beta, self.items = beta, spec.items

    def loss(self, forward: Forward) -> Loss:
        information, correlation, dimension_kl = kl_split(forward.sample, forward.posterior, self.items)
        terms: Terms = {
            "reconstruction": (1, forward.reconstruction),
            "mutual_information": (1, information),
            "total_correlation": (forward.warmed(self.beta, 1), correlation),
            "dimension_wise_kl": (1, dimension_kl),
        }
        return Loss(terms, {"kl": forward.kl.sum()})
