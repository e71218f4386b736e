"""Gaussian latents with a learnt prior.

The standard normal is round, so a model under it rounds off whatever shape the factors have, and loses the edges and
skews that tell their axes apart. Here each latent's prior is its own density. The posterior's noise may be correlated,
since a diagonal one would also pull the axes towards right angles in the data, which real factors need not have.
"""

import math
from functools import cached_property

import torch
from torch import Tensor, nn

from disvae_cli.core.batch import Batch
from disvae_cli.core.layers import may_skip_work
from disvae_cli.core.spaces.gaussian import Gaussian, GaussianPosterior, log_normal
from disvae_cli.core.spec import Spec

# Each density is a weighted sum of narrow Gaussians, evenly spaced from -REACH to REACH.
REACH, COMPONENTS, COMPONENT_WIDTH = 4.0, 41, 0.15
# The learnt density takes over in the last part of the annealing. The normal keeps a share, which holds the scale.
LEARNT_FROM, LARGEST_SHARE = 0.8, 0.97
PACE = 3  # the components' weights move this much faster than the networks'
# The encoder is partly linear, so a far row would otherwise get a variance that underflows or overflows.
LOGVAR_RANGE = (-30.0, 10.0)


class CorrelatedPosterior(GaussianPosterior):
    """Independent noise, mixed by a learnt triangular matrix. `logvar` is each latent's marginal one."""

    def __init__(self, space: LearntPrior, head: Tensor, anneal: Tensor) -> None:
        self.space, self.anneal = space, anneal
        mean, logvar = (part * space.used for part in head.chunk(2, -1))
        self.noise_logvar = logvar.clamp(*LOGVAR_RANGE)
        between = space.mixing.triu(1) * space.used * space.used[:, None]
        self.mixing = torch.eye(space.size, device=head.device) + between
        marginal = (self.noise_logvar.exp() @ self.mixing.square()).log()
        super().__init__(space.from_encoder(mean), marginal)

    @cached_property
    def _noise(self) -> Tensor:
        return torch.randn_like(self.code)

    @cached_property
    def _drawn(self) -> Tensor:
        return self.code + ((0.5 * self.noise_logvar).exp() * self._noise) @ self.mixing

    def sample(self) -> Tensor:
        return self._drawn * self.space.used

    def kl(self) -> Tensor:
        """From the normal exactly, and from there to the learnt density by the one sample."""
        share = LARGEST_SHARE * ((self.anneal - LEARNT_FROM) / (1 - LEARNT_FROM)).clamp(0, 1)
        from_normal = 0.5 * (self.code.square() + self.logvar.expm1() - self.noise_logvar)
        if may_skip_work(self.space, share) and not share:
            return from_normal
        beyond = log_normal(self._drawn) - self.space.log_density(self._drawn)
        return from_normal + share * self.space.used * beyond

    def weighted_sample(self) -> tuple[Tensor, Tensor]:
        log_posterior = log_normal(self._noise) - 0.5 * self.noise_logvar  # the mixing's determinant is 1
        log_ratios = self.space.log_density(self._drawn) - log_posterior
        return self.sample(), (log_ratios * self.space.used).sum(-1)


class LearntPrior(Gaussian):
    used: Tensor  # 0 for a latent that has been dropped, whose code is then exactly 0
    centres: Tensor

    def __init__(self, size: int, spec: Spec) -> None:
        super().__init__(size, spec)
        self.register_buffer("used", torch.ones(size))
        self.register_buffer("centres", torch.linspace(-REACH, REACH, COMPONENTS), persistent=False)
        self.mixing = nn.Parameter(torch.zeros(size, size))
        self.shape = nn.Parameter(torch.zeros(size, COMPONENTS))  # the components' log weights, over PACE
        self.reset()

    @torch.no_grad()
    def reset(self) -> None:
        super().reset()
        self.used.fill_(1)
        self.mixing.zero_()
        self.shape.copy_(-0.5 * self.centres.square() / PACE)

    def forward(self, head: Tensor, batch: Batch) -> CorrelatedPosterior:
        return CorrelatedPosterior(self, head, batch["anneal"] if "anneal" in batch else head.new_ones(()))

    def embed(self, code: Tensor) -> Tensor:
        return code * self.used

    def log_density(self, z: Tensor) -> Tensor:
        """Beyond the last component it falls as the normal does."""
        inside = z.clamp(-REACH, REACH)
        squares = ((inside[..., None] - self.centres) / COMPONENT_WIDTH).square().clamp(max=80)
        components = (PACE * self.shape).log_softmax(1) - 0.5 * squares
        return components.logsumexp(-1) + log_normal(z) + 0.5 * inside.square() - math.log(COMPONENT_WIDTH)

    def sample_prior(self, count: int) -> Tensor:
        weights = (PACE * self.shape.detach().cpu()).softmax(1)
        centres = self.centres.cpu()[weights.multinomial(count, replacement=True).T]
        return (centres + COMPONENT_WIDTH * torch.randn(count, self.size)) * self.used.cpu()
