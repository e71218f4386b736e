"""Builds the networks that a config names, with their first weights."""

import torch
from torch import Tensor, nn

from disvae_cli.config.methods import NETWORKS
from disvae_cli.config.training import Config
from disvae_cli.core.layers import Precise, glorot, he
from disvae_cli.core.networks.parts import Decoder, Networks, Shapes


def build_networks(config: Config, shapes: Shapes) -> Networks:
    entry = NETWORKS[config.arch]
    encoder, decoder = entry.call(shapes=shapes, **config.method_options)
    if not entry.is_built_in:
        return _adapted(encoder, decoder, shapes)
    for network in (encoder, decoder):
        network.apply(glorot if config.recipe == "paper" else he)
    if config.recipe != "paper":
        he(encoder[-1], gain=0.3)
        he(decoder.entry, gain=0.5)
        he(decoder.exit, gain=0.3)
        nn.init.uniform_(decoder.entry.bias, -0.5, 0.5)
    return Networks(encoder, decoder)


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


def _adapted(encoder: nn.Module, decoder: nn.Module, shapes: Shapes) -> Networks:
    """A plug-in's networks, given the linear ends that alignment turns. They work in float32, channels first."""
    return Networks(nn.Sequential(_Encoder(encoder), _identity(shapes.head)), _Decoder(decoder, shapes))
