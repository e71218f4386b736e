"""A method, a term, networks and a metric of your own. Try:

disvae train --plugin sample_configs/plugin.py --method sparse-vae --sparsity 0.5 --arch dropout-mlp --terms shrink
"""

import math

import numpy as np
from torch import nn

from disvae_cli.plugin import Loss, Method, Metric, Network, Objective, Option, Term, register


class SparseVAE(Objective):
    """Keeps the codes sparse."""

    def __init__(self, spec, sparsity):
        super().__init__(spec)
        self.sparsity = sparsity

    def loss(self, forward):
        l1 = forward.posterior.code.abs().sum(-1).mean()
        terms = {"reconstruction": (1, forward.reconstruction), "kl": (1, forward.kl.sum())}
        return Loss(terms | {"l1": (forward.warmed(self.sparsity), l1)})


class Shrink(nn.Module):
    def forward(self, forward):
        return {"shrink": (0.1, forward.sample.square().mean())}


def dropout_mlp(shapes, width: int = 256):
    def mlp(inputs, outputs):
        return nn.Sequential(
            nn.Flatten(), nn.Linear(inputs, width), nn.ELU(), nn.Dropout(0.1), nn.Linear(width, outputs)
        )

    return mlp(math.prod(shapes.inputs), shapes.head), mlp(shapes.code, math.prod(shapes.outputs))


def best_correlation(codes, factors, power: float = 2.0):
    """The mean, over the factors, of the best latent's correlation."""
    between = np.nan_to_num(np.corrcoef(factors.T, codes.T))[: factors.shape[1], factors.shape[1] :]
    return (np.abs(between).max(1) ** power).mean()


register(Method("sparse-vae", SparseVAE, options={"sparsity": Option(float, 1.0, "Weight of the L1 term.", low=0)}))
register(Term("shrink", Shrink))
register(Network("dropout-mlp", dropout_mlp))
register(Metric("best_correlation", best_correlation))
