"""The default recipes' warm-up for quantised latents.

Rounding fixes the axes wherever they happen to lie, and nothing stops ten latents from copying each other. So the run
starts as a beta-VAE with one variance for each latent, which can be aligned and leaves spare latents empty. Over the
second half of the warm-up the noise gives way to rounding, and the KL to the method's own terms. Empty latents
stay as they are.
"""

from typing import cast

import torch
from torch import nn

from disvae_cli.config.training import Config
from disvae_cli.core.objective import Forward, Terms
from disvae_cli.core.spaces.gaussian import GaussianPosterior
from disvae_cli.core.spaces.quantised import Quantised

PACE, FIRST_LOGVAR = 5, -2.0
EMPTY_LOGVAR = -0.3  # with more noise than this a latent is empty, and stays as it is
PRIOR_SHARE = 0.55  # of the levels' reach: the deviation of a latent that fills them evenly


class SoftStart(nn.Module):
    def __init__(self, config: Config, beta: float) -> None:
        super().__init__()
        self.beta = beta
        self.logvar = nn.Parameter(torch.full((config.latents,), FIRST_LOGVAR / PACE)) if config.alignments else None

    def forward(self, forward: Forward, terms: Terms) -> Terms:
        """The reconstruction, and `terms` at the weight that they have so far."""
        if self.logvar is None:
            return {"reconstruction": (1, forward.reconstruction), **terms}
        warmth, scale = forward.batch.warmth, PRIOR_SHARE * cast(Quantised, forward.model.latent).reach
        # Once the noise fades, only the KL would pull on its variance, and would mark every latent as empty.
        logvar = PACE * torch.where(warmth > 0, self.logvar.detach(), self.logvar)
        soft = GaussianPosterior(forward.posterior.continuous / scale, logvar)
        rounded = warmth * (soft.logvar < EMPTY_LOGVAR)  # D
        forward.sample = torch.lerp(scale * soft.sample(), forward.posterior.sample(), rounded)
        # From a quarter to all of it, between an eighth and three eighths of the warm-up.
        beta = self.beta * (0.25 + 0.75 * (4 * forward.batch.get("anneal", warmth) - 0.5).clamp(0, 1))
        return {
            "reconstruction": (1, forward.reconstruction),
            "soft_start": (beta, (soft.kl().mean(0) * (1 - rounded)).sum()),
            **{name: (weight * warmth, value) for name, (weight, value) in terms.items()},
        }
