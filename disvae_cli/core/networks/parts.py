"""What the architectures share."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import pairwise
from typing import NamedTuple

from torch import Tensor, nn
from torch.nn import functional

from disvae_cli.core.layers import Linear

Shape = tuple[int, ...]


class Decoder(nn.Module):
    """Maps N x latents, given the precision to work in, to N x H x W x C logits or N x F values.

    `entry` is the only layer that reads the latents, and `exit` is the last.
    """

    entry: nn.Linear
    exit: nn.Module

    def hidden(self, z: Tensor) -> list[Tensor]:
        """What up to four of its inner layers give, in float32, which second differences need."""
        outputs: list[Tensor] = []
        with ExitStack() as stack:
            for layer in self.inner_layers()[:4]:
                stack.enter_context(layer.register_forward_hook(lambda _, __, output: outputs.append(output)))
            last = self(z, z.dtype)
        return outputs or [last]

    def inner_layers(self) -> list[nn.Module]:
        return [layer for layer in self.modules() if isinstance(layer, nn.ReLU | nn.Tanh | nn.SiLU)]


class Shapes(NamedTuple):
    """What an architecture is built for."""

    inputs: Shape  # (H, W, C) or (F,)
    head: int  # how many numbers the encoder gives
    code: int  # how many the decoder takes
    outputs: Shape


class Networks(NamedTuple):
    encoder: nn.Sequential  # from N x H x W x C or N x F; its last layer is the linear head
    decoder: Decoder


class Grid:
    """The coarsest feature map of an image that is halved `halvings` times, after padding to make that exact."""

    def __init__(self, shape: Shape, halvings: int) -> None:
        self.height, self.width, self.channels = shape
        self.stride = 2**halvings
        self.rows, self.columns = math.ceil(self.height / self.stride), math.ceil(self.width / self.stride)
        self.cells = self.rows * self.columns

    def crop(self, images: Tensor) -> Tensor:
        return images if images.shape[1:3] == (self.height, self.width) else images[:, : self.height, : self.width]


def halvings_to(side: int, shape: Shape) -> int:
    """How often to halve an image, to leave about side x side cells."""
    return max(1, round(math.log2(math.sqrt(shape[0] * shape[1]) / side)))


class Planes(nn.Module):
    """N x H x W x C, padded to fill a grid, as the N x C x H x W view that convolutions take."""

    def __init__(self, grid: Grid) -> None:
        super().__init__()
        self.padding = (0, 0, 0, grid.columns * grid.stride - grid.width, 0, grid.rows * grid.stride - grid.height)

    def forward(self, images: Tensor) -> Tensor:
        return (functional.pad(images, self.padding) if any(self.padding) else images).permute(0, 3, 1, 2)


class FlattenCells(nn.Module):
    """Flattens in channels-last order, which needs no copy."""

    def forward(self, planes: Tensor) -> Tensor:
        return planes.permute(0, 2, 3, 1).flatten(1)


def relu() -> nn.Module:
    return nn.ReLU(inplace=True)


def activated(layers: Sequence[nn.Module], activation: Callable[[], nn.Module] = relu) -> list[nn.Module]:
    return [part for layer in layers for part in (layer, activation())]


def dense(widths: Sequence[int], activation: Callable[[], nn.Module] = relu) -> list[nn.Module]:
    return activated([Linear(*pair) for pair in pairwise(widths)], activation)
