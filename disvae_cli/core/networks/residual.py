"""For tables: a linear map, plus a small network that bends it. Each starts as the linear map alone."""

import torch
from torch import Tensor, nn

from disvae_cli.core.layers import Linear, Precise
from disvae_cli.core.networks.parts import Decoder, Networks, Shapes

WIDTH = 128


class Widened(nn.Module):
    """The features, and after them the branch's. Many features are scaled down, or Adam's steps would add up."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gain = min(1, 3 / width**0.5)
        self.branch = nn.Sequential(Linear(width, WIDTH), nn.SiLU(), Linear(WIDTH, WIDTH), nn.SiLU())

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([self.gain * x, self.branch(min(1, 4 * self.gain) * x)], 1)


class ResidualDecoder(Decoder):
    exit: Linear

    def __init__(self, shapes: Shapes) -> None:
        super().__init__()
        self.entry = Precise(shapes.code, shapes.code + WIDTH)
        self.branch = nn.Sequential(nn.SiLU(), Linear(WIDTH, WIDTH), nn.SiLU())
        self.exit = Linear(shapes.code + WIDTH, shapes.outputs[0])

    def forward(self, z: Tensor, dtype: torch.dtype) -> Tensor:
        straight, bent = self.entry(z).to(dtype).split([z.shape[1], WIDTH], 1)
        return self.exit(torch.cat([straight, self.branch(bent)], 1))


def residual(shapes: Shapes) -> Networks:
    encoder = nn.Sequential(Widened(shapes.inputs[0]), Precise(shapes.inputs[0] + WIDTH, shapes.head))
    return Networks(encoder, ResidualDecoder(shapes))
