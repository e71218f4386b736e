"""A plug-in's networks, given the linear ends that alignment turns. They work in float32, with channels first."""

import torch
from torch import Tensor, nn

from disvae_cli.core.layers import Precise
from disvae_cli.core.networks.parts import Decoder, Networks, Shapes


def _identity(width: int) -> Precise:
    layer = Precise(width, width)
    nn.init.eye_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


class _Encoder(nn.Module):
    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, x: Tensor) -> Tensor:
        return self.inner(x.movedim(-1, 1).contiguous())


class _Decoder(Decoder):
    def __init__(self, inner: nn.Module, shapes: Shapes) -> None:
        super().__init__()
        self.entry, self.inner, self.exit = _identity(shapes.code), inner, nn.Identity()
        self.shape = (shapes.outputs[-1], *shapes.outputs[:-1])

    def forward(self, z: Tensor, dtype: torch.dtype) -> Tensor:
        return self.inner(self.entry(z)).reshape(-1, *self.shape).movedim(1, -1)


def adapted(encoder: nn.Module, decoder: nn.Module, shapes: Shapes) -> Networks:
    return Networks(nn.Sequential(_Encoder(encoder), _identity(shapes.head)), _Decoder(decoder, shapes))
