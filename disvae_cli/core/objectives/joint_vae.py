"""JointVAE (Dupont, 2018): reconstruction + gamma |KL of the Gaussians - C_z| + gamma |KL of the classes - C_c|.

Both capacities rise from 0, and C_c ends at the most that the class latents can hold.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from disvae_cli.config.errors import DisvaeError
from disvae_cli.core.batch import Batch
from disvae_cli.core.layers import one_hot
from disvae_cli.core.objective import Forward, Loss, Objective, Terms
from disvae_cli.core.spaces.base import LatentSpace, Posterior
from disvae_cli.core.spaces.gaussian import GaussianPosterior
from disvae_cli.core.spec import Spec
from disvae_cli.records.latents import Latent, described

TEMPERATURE = 0.67  # of the Gumbel-softmax samples
RISING_SHARE = 0.25  # of the run, as in the paper's 25,000 steps of about 94,000


class JointPosterior(Posterior):
    def __init__(self, gaussian: GaussianPosterior, logits: Tensor, is_relaxed: bool) -> None:
        self.gaussian, self.is_relaxed = gaussian, is_relaxed
        self.log_chances = logits.log_softmax(-1)  # ... x class latents x classes
        self.code = torch.cat([gaussian.code, logits.argmax(-1).to(logits.dtype)], -1)
        self.logvar = functional.pad(gaussian.logvar, (0, logits.shape[-2]))

    def _classes(self) -> Tensor:
        """A relaxed sample in training, so that it has a gradient, and otherwise a true one."""
        noisy = self.log_chances - (-torch.rand_like(self.log_chances).clamp(min=1e-12).log()).log()
        if self.is_relaxed:
            return (noisy / TEMPERATURE).softmax(-1)
        return (noisy == noisy.amax(-1, keepdim=True)).to(noisy.dtype)

    def sample(self) -> Tensor:
        return torch.cat([self.gaussian.sample(), self._classes().flatten(-2)], -1)

    def kl(self) -> Tensor:
        from_uniform = (self.log_chances.exp() * self.log_chances).sum(-1) + math.log(self.log_chances.shape[-1])
        return torch.cat([self.gaussian.kl(), from_uniform], -1)

    def weighted_sample(self) -> tuple[Tensor, Tensor]:
        (z, log_weight), classes = self.gaussian.weighted_sample(), self._classes()
        log_ratios = -math.log(classes.shape[-1]) - (classes * self.log_chances).sum(-1)
        return torch.cat([z, classes.flatten(-2)], -1), log_weight + log_ratios.sum(-1)


class Joint(LatentSpace):
    """Gaussian latents, and after them class latents under a uniform prior."""

    def __init__(self, size: int, classes: int = 10, class_latents: int = 1) -> None:
        if class_latents >= size:
            raise DisvaeError(f"--latents counts the class latents too, so it must be over {class_latents}.")
        gaussians, logits = size - class_latents, class_latents * classes
        super().__init__(size, head_width=2 * gaussians + logits, decoder_width=gaussians + logits)
        self.rotatable, self.classes = gaussians, classes

    def forward(self, head: Tensor, batch: Batch) -> JointPosterior:
        mean, logvar, logits = head.tensor_split([self.rotatable, 2 * self.rotatable], -1)
        return JointPosterior(GaussianPosterior(mean, logvar), logits.unflatten(-1, (-1, self.classes)), self.training)

    def embed(self, code: Tensor) -> Tensor:
        classes = one_hot(code[..., self.rotatable :], self.classes)
        return torch.cat([code[..., : self.rotatable], classes.flatten(-2)], -1)

    def sample_prior(self, count: int) -> Tensor:
        classes = torch.randint(self.classes, (count, self.size - self.rotatable))
        return torch.cat([torch.randn(count, self.rotatable), classes], 1)

    def describe(self) -> Sequence[Latent]:
        names = tuple(map(str, range(self.classes)))
        classes = [Latent(f"z{index}", "class", classes=names) for index in range(self.rotatable, self.size)]
        return [*described(["gaussian"] * self.rotatable), *classes]


class JointVAE(Objective):
    def __init__(self, spec: Spec, gamma: float, capacity: float, classes: int, class_latents: int) -> None:
        super().__init__(spec)
        self.gamma, self.capacities = gamma, {"gaussian": capacity, "class": class_latents * math.log(classes)}

    def loss(self, forward: Forward) -> Loss:
        kls = [part.sum() for part in forward.kl.tensor_split([self.model.latent.rotatable])]
        share = (forward.batch.progress / RISING_SHARE).clamp(max=1)
        terms: Terms = {"reconstruction": (1, forward.reconstruction)}
        for (name, capacity), kl in zip(self.capacities.items(), kls, strict=True):
            terms[f"{name}_capacity_gap"] = (self.gamma, (kl - share * capacity).abs())
        return Loss(terms, {"kl": forward.kl.sum()})
