"""Tripod (Hsu et al., 2024): fixed quantisation, the latents' multi-information, and a normalised Hessian penalty.

As in QLAE, every term is multiplied by the pixel count, since the paper averages over pixels.
"""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from disvae_cli.core.objective import Forward, Group, Loss, Objective, Terms
from disvae_cli.core.soft_start import SoftStart
from disvae_cli.core.spaces.gaussian import log_normal
from disvae_cli.core.spec import Spec

STEP = 0.1  # of the finite differences, in each latent's deviations
# Where a layer is linear the penalty is rounding error over rounding error. From a few items, that gradient wrecks a
# run.
PUBLISHED_FLOOR, FLOOR = 1e-10, 1e-2


def multi_information(z: Tensor, deviation: Tensor) -> Tensor:
    """Of B x D codes, by Gaussian kernels: Silverman's width for the joint density, the deviation for each marginal."""
    count, size = z.shape
    shrink = (4 / (size + 2) / count) ** (1 / (size + 4))
    joint = log_normal(z[:, None], z, 2 * (shrink * deviation).log()).sum(2).logsumexp(1)
    marginals = log_normal(z[:, None], z, 2 * deviation.log()).logsumexp(1).sum(1)
    return (joint - marginals).mean() + (size - 1) * math.log(count)


def hessian_penalty(
    layers: Callable[[Tensor], Sequence[Tensor]], z: Tensor, signs: Tensor, normals: Tensor, floor: float
) -> Tensor:
    """The off-diagonal share of each layer's squared Hessian, summed over the layers and averaged over B x D codes.

    The curvature along random signs varies only by the off-diagonal entries, and along normal draws by all of them.
    Both are draws x B x D.
    """
    moves = STEP * torch.stack([signs, normals])
    total = z.new_zeros(len(z))
    for layer in layers(torch.cat([z, (z + moves).flatten(0, 2), (z - moves).flatten(0, 2)])):
        middle, ends = layer.flatten(1).tensor_split([len(z)])
        curvature = (ends.view(2, *moves.shape[:3], -1).sum(0) - 2 * middle) / STEP**2
        apart, overall = (curvature - curvature.mean(1, keepdim=True)).square().mean((1, 3))
        total = total + apart / (overall + floor)
    return total.mean()


class Tripod(Objective):
    def __init__(self, spec: Spec, lambda_m: float, lambda_h: float, hessian_items: int, start_beta: float) -> None:
        super().__init__(spec)
        self.pixels, self.start = math.prod(spec.form.shape), SoftStart(spec.config, start_beta)
        self.floor = PUBLISHED_FLOOR if spec.config.recipe == "paper" else FLOOR
        self.lambda_m, self.lambda_h, self.hessian_items = lambda_m, lambda_h, hessian_items

    def groups(self) -> list[Group]:
        return [Group([weight for weight in self.model.parameters() if weight.requires_grad], clip=self.pixels)]

    def loss(self, forward: Forward) -> Loss:
        z = forward.posterior.sample()
        # The square root's slope is infinite at a latent that is constant.
        deviation, few = (
            (forward.posterior.continuous.var(0, correction=0) + 1e-12).sqrt() + 1e-6,
            z[: self.hessian_items],
        )
        first, second = torch.randn(2, 2, *few.shape, device=z.device)
        hessian = hessian_penalty(
            self.model.decoder.hidden, few, first.sign() * deviation, second * deviation, self.floor
        )
        terms: Terms = {
            "multi_information": (self.lambda_m * self.pixels, multi_information(z, deviation)),
            "hessian": (self.lambda_h * self.pixels, hessian),
        }
        return Loss(self.start(forward, terms))
