"""Fully connected networks: for images those of Chen et al. (2018), and for tables a far smaller pair."""

import math

import torch
from torch import Tensor, nn

from disvae_cli.core.layers import Linear, Precise
from disvae_cli.core.networks.parts import Decoder, Networks, Shape, Shapes, dense

IMAGE_WIDTH, TABLE_WIDTH = 1200, 128


class DenseDecoder(Decoder):
    def __init__(self, shape: Shape, width: int, hidden: list[int], activation: type[nn.Module]) -> None:
        super().__init__()
        self.shape = shape
        self.entry = Precise(width, hidden[0])
        self.dense = nn.Sequential(activation(), *dense(hidden, activation))
        self.exit = Linear(hidden[-1], math.prod(shape))

    def forward(self, z: Tensor, dtype: torch.dtype) -> Tensor:
        return self.exit(self.dense(self.entry(z).to(dtype))).unflatten(1, self.shape)


def mlp(shapes: Shapes) -> Networks:
    if len(shapes.inputs) == 1:
        width, decoder = TABLE_WIDTH, DenseDecoder(shapes.outputs, shapes.code, [TABLE_WIDTH] * 2, nn.ReLU)
    else:
        width, decoder = IMAGE_WIDTH, DenseDecoder(shapes.outputs, shapes.code, [IMAGE_WIDTH] * 3, nn.Tanh)
    encoder = nn.Sequential(nn.Flatten(), *dense([math.prod(shapes.inputs), width, width]), Precise(width, shapes.head))
    return Networks(encoder, decoder)
