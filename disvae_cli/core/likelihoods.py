"""Reconstruction losses: minus the log-likelihood without its constant, summed over an item's values."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


class _BernoulliLoss(torch.autograd.Function):
    """Binary cross-entropy from logits, summed over the last axis, in fewer passes over the pixels than torch's."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, target: Tensor) -> Tensor:
        logits = logits.float()
        ctx.save_for_backward(logits, target)
        return functional.softplus(logits).addcmul_(logits, target, value=-1).sum(-1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        logits, target = ctx.saved_tensors
        return logits.sigmoid().sub_(target).mul_(grad[..., None]), None


class Likelihood:
    """Pixels are the sigmoid of the decoder's output; a table's standardised columns are the output itself."""

    def __init__(self, name: str, is_table: bool) -> None:
        self.name, self.is_table = name, is_table

    def mean(self, output: Tensor) -> Tensor:
        return output.float() if self.is_table else output.float().sigmoid()

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        """N x values, twice, to N. The Gaussian has variance 1/2 and the Laplace scale 1, as in the papers."""
        if self.name == "bernoulli":
            return _BernoulliLoss.apply(output, target)
        error = self.mean(output) - target
        return (error.square() if self.name == "gaussian" else error.abs()).sum(-1)

    @property
    def constant(self) -> float:
        """What `loss` leaves out for each value."""
        return {"bernoulli": 0.0, "gaussian": 0.5 * math.log(math.pi), "laplace": math.log(2)}[self.name]
