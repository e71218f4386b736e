"""iVAE (Khemakhem et al., 2020): the evidence lower bound, under a factorised Gaussian prior that a label sets.

If the label changes the factors' variances enough, the latents are identified up to order and a change of each one.
The paper's encoder also sees the label. This one does not, so new items can be encoded without theirs.
"""

from typing import cast

import torch
from torch import Tensor, nn

from disvae_cli.core.batch import Batch
from disvae_cli.core.networks.parts import dense
from disvae_cli.core.objective import Forward, Loss, Objective
from disvae_cli.core.spaces.base import LatentSpace
from disvae_cli.core.spaces.gaussian import GaussianPosterior, log_normal
from disvae_cli.core.spec import Spec
from disvae_cli.records.latents import LabelScale

WIDTH = 50  # of the prior's network


class ConditionalPosterior(GaussianPosterior):
    def __init__(self, head: Tensor, prior: Tensor) -> None:
        super().__init__(*head.chunk(2, -1))
        self.prior_mean, self.prior_logvar = prior.chunk(2, -1)

    def kl(self) -> Tensor:
        """That of the posterior from the standard normal, once both are in the prior's own units."""
        offset = (self.code - self.prior_mean) * (-0.5 * self.prior_logvar).exp()
        return GaussianPosterior(offset, self.logvar - self.prior_logvar).kl()

    def log_prior(self, z: Tensor) -> Tensor:
        return log_normal(z, self.prior_mean, self.prior_logvar)


class Conditional(LatentSpace):
    def __init__(self, size: int, spec: Spec) -> None:
        super().__init__(size, head_width=2 * size, decoder_width=size)
        self.label = cast(LabelScale, spec.form.condition)
        self.prior = nn.Sequential(*dense([self.label.width, WIDTH, WIDTH], nn.LeakyReLU), nn.Linear(WIDTH, 2 * size))

    def forward(self, head: Tensor, batch: Batch) -> ConditionalPosterior:
        """A row of zeros stands for a label that is not known."""
        label = batch["label"] if "label" in batch else head.new_zeros(self.label.width)
        return ConditionalPosterior(head, self.prior(label.to(head.dtype)))

    def sample_prior(self, count: int) -> Tensor:
        """Each class is as likely as any other, and a number is drawn from a normal with the label's own moments."""
        labels = torch.randn(count, 1)
        if self.label.classes:
            labels = torch.eye(self.label.width)[torch.randint(self.label.width, (count,))]
        mean, logvar = self.prior(labels.to(next(self.parameters()))).detach().cpu().chunk(2, -1)
        return GaussianPosterior(mean, logvar).sample()


class IVAE(Objective):
    def __init__(self, spec: Spec, beta: float) -> None:
        super().__init__(spec)
        self.beta = beta

    def loss(self, forward: Forward) -> Loss:
        return Loss({"reconstruction": (1, forward.reconstruction), "kl": (self.beta, forward.kl.sum())})
