"""A likelihood owns its values: how the encoder sees them, the decoder's width for them, their loss, and their units.

A loss is minus the log-likelihood without its constant, summed over an item. The Gaussian has a variance of 1/2 and the
Laplace a scale of 1, as in the papers.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from disvae_cli.records.forms.form import Form

CONSTANTS = {"bernoulli": 0.0, "gaussian": 0.5 * math.log(math.pi), "laplace": math.log(2)}  # for each value
COLOUR_ITEMS = 256  # from which the mean colour is taken


class Likelihood(nn.Module):
    """`items` are N x item as a data set holds them, and `output` is the decoder's, flattened to N x values."""

    shape: tuple[int, ...]  # of the encoder's input, and the decoder's output
    constant: float  # what `loss` leaves out
    is_standardised = False  # whether each feature has mean 0 and variance 1, and so can be far from the rest

    def features(self, items: Tensor, dtype: torch.dtype) -> Tensor:
        """What the encoder sees, with NaN for what is missing."""
        raise NotImplementedError

    def predicted(self, output: Tensor) -> Tensor:
        """The expected features, flattened."""
        raise NotImplementedError

    def loss(self, output: Tensor, items: Tensor, anneal: Tensor | None = None) -> Tensor:
        raise NotImplementedError

    def mean(self, output: Tensor, items: Tensor | None = None) -> Tensor:
        """The expected items, flattened. Counts take their totals from `items`, if given."""
        return self.predicted(output)

    def start_from(self, items: Tensor, last_layer: nn.Module) -> None:
        """Before training, take from a sample of items whatever spares the first updates."""

    def novel_cells(self, items: Tensor) -> Tensor:
        """How many of each item's values `features` cannot show, since training never saw their like."""
        return torch.zeros(len(items))

    def from_own_units(self, values: Tensor) -> Tensor:
        return values

    def in_own_units(self, mean: Tensor) -> Tensor:
        return mean


class Pixels(Likelihood):
    def __init__(self, name: str, form: Form, starts_at_mean: bool = False) -> None:
        super().__init__()
        self.starts_at_mean = starts_at_mean
        self.name, self.shape, self.constant = name, form.shape, CONSTANTS[name] * math.prod(form.shape)

    def features(self, items: Tensor, dtype: torch.dtype) -> Tensor:
        return items.to(dtype) if items.is_floating_point() else items.to(dtype).mul_(1 / 255)

    def predicted(self, output: Tensor) -> Tensor:
        return output.sigmoid()

    @torch.no_grad()
    def start_from(self, items: Tensor, last_layer: nn.Module) -> None:
        """The decoder starts by drawing the mean colour, except under a published protocol."""
        if self.starts_at_mean and (bias := getattr(last_layer, "bias", None)) is not None:
            colour = self.features(items[:COLOUR_ITEMS], torch.float32).mean((0, 1, 2)).logit(1e-3)
            bias.view(-1, len(colour)).copy_(colour)

    def loss(self, output: Tensor, items: Tensor, anneal: Tensor | None = None) -> Tensor:
        target = self.features(items, output.dtype).flatten(1)
        if self.name != "bernoulli":
            return fixed_loss(self.name, output.sigmoid() - target).sum(-1)
        if self.training or not torch.is_grad_enabled():
            return _BernoulliLoss.apply(output, target)
        return (functional.softplus(output) - output * target).sum(-1)  # which every transform of torch.func knows


def fixed_loss(name: str, error: Tensor) -> Tensor:
    return error.square() if name == "gaussian" else error.abs()


class _BernoulliLoss(torch.autograd.Function):
    """Binary cross-entropy from logits, summed over the last axis, in fewer passes over the pixels than torch's."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, target: Tensor) -> Tensor:
        ctx.save_for_backward(logits, target)
        return functional.softplus(logits).addcmul_(logits, target, value=-1).sum(-1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor | None]:
        logits, target = ctx.saved_tensors
        if torch.is_grad_enabled() or ctx.needs_input_grad[1]:
            return (logits.sigmoid() - target) * grad[..., None], -logits * grad[..., None]
        return logits.sigmoid().sub_(target).mul_(grad[..., None]), None
