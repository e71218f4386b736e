"""Layers with the plain ones' parameters. They keep float32 weights and compute in the precision of their input."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

# Below this many output channels, the CPU's transposed convolution leaves most of each vector register idle.
FEW_CHANNELS = 8
# These have given wrong results on strided tensors, and so get neither weights nor activations with channels last.
PLAIN_LAYOUT_DEVICES = ("mps",)


def _cast(layer: Any, x: Tensor) -> tuple[Tensor, Tensor | None]:
    return layer.weight.to(x.dtype), None if layer.bias is None else layer.bias.to(x.dtype)


def _packed(x: Tensor) -> Tensor:
    return x.contiguous() if x.device.type in PLAIN_LAYOUT_DEVICES else x


def may_skip_work(layer: nn.Module, like: Tensor) -> bool:
    """Whether a training step may branch on values. A CUDA graph cannot, and processes must all use every weight."""
    return layer.training and like.is_cpu and not torch.distributed.is_initialized()


def one_hot(classes: Tensor, count: int) -> Tensor:
    """Of the nearest class to each number, on a new last axis. It uses only steps that a report's page can repeat."""
    offsets = classes[..., None].round().clamp(0, count - 1) - torch.arange(count, device=classes.device)
    return (offsets * -offsets + 1).relu()


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x, *_cast(self, x))


class Precise(nn.Linear):
    """Always float32: bf16's three digits are too few for a code."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.to(self.weight.dtype))


class Conv(nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        return functional.conv2d(_packed(x), *_cast(self, x), self.stride, self.padding, self.dilation, self.groups)


class Stack(nn.Sequential):
    """Where no gradient is needed, oneDNN applies a ReLU inside the convolution before it, which saves a pass."""

    def forward(self, x: Tensor) -> Tensor:
        if torch.is_grad_enabled() or not (x.is_cpu and x.dtype == torch.bfloat16 and cpu_has_bf16()):
            return super().forward(x)
        layers = list(self)
        while layers:
            layer = layers.pop(0)
            if isinstance(layer, Conv) and layers and isinstance(layers[0], nn.ReLU):
                geometry = layer.padding, layer.stride, layer.dilation, layer.groups
                x = torch.ops.mkldnn._convolution_pointwise(x, *_cast(layer, x), *geometry, "relu", [], "")
                del layers[0]
            else:
                x = layer(x)
        return x


@cache
def cpu_has_bf16() -> bool:
    return torch.backends.mkldnn.is_available() and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


class Upsample(nn.ConvTranspose2d):
    """A transposed convolution with kernel 4, stride 2 and padding 1, which doubles the height and width."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels, 4, 2, 1)

    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        if x.is_cpu and (self.training or not torch.is_grad_enabled()):  # torch.func knows only the plain layer
            return _CpuUpsample.apply(x, *_cast(self, x))
        return functional.conv_transpose2d(_packed(x), *_cast(self, x), stride=2, padding=1)


def tiles_to_pixels(tiles: Tensor, side: int) -> Tensor:
    """A pixel shuffle that keeps channels last: N x (side side C) x H x W to N x (H side) x (W side) x C."""
    count, _, height, width = tiles.shape
    rows = tiles.permute(0, 2, 3, 1).unflatten(3, (side, -1)).transpose(2, 3)
    return rows.reshape(count, height * side, width * side, -1)


class _CpuUpsample(torch.autograd.Function):
    """The transposed convolution through ordinary ones, which oneDNN runs several times faster."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        inputs, outputs = weight.shape[:2]
        if outputs >= FEW_CHANNELS:
            return functional.conv_transpose2d(x, weight, bias, stride=2, padding=1)
        # Each pixel of a 2 x 2 output tile sees its own 2 x 2 quarter of the kernel.
        quarters = weight.reshape(inputs, outputs, 2, 2, 2, 2).flip(2, 4).permute(3, 5, 1, 2, 4, 0)
        tiles = functional.conv2d(x, quarters.reshape(-1, 2, 2, inputs).permute(0, 3, 1, 2), bias.repeat(4), padding=1)
        return tiles_to_pixels(tiles, 2)[:, 1:-1, 1:-1].contiguous().permute(0, 3, 1, 2)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        # This layer is the adjoint of a convolution from its output to its input, with the same weight.
        x, weight = ctx.saved_tensors
        _, grad_weight, _ = torch.ops.aten.convolution_backward(
            x, grad, weight, None, [2, 2], [1, 1], [1, 1], False, [0, 0], 1, [False, True, False]
        )
        return functional.conv2d(grad, weight, stride=2, padding=1), grad_weight, grad.sum((0, 2, 3))


def glorot(layer: nn.Module) -> None:
    """TensorFlow's initialisation, which the published models had."""
    if isinstance(layer, nn.Linear | nn.Conv2d | nn.ConvTranspose2d):
        nn.init.xavier_uniform_(layer.weight)
        if layer.bias is not None:
            nn.init.zeros_(layer.bias)


def he(layer: nn.Module, gain: float = 2**0.5) -> None:
    """Normal weights that keep the activations' scale, and zero biases."""
    if isinstance(layer, nn.Linear | nn.Conv2d | nn.ConvTranspose2d):
        # An upsampled pixel sees 2 x 2 input cells.
        fan_in = 4 * layer.in_channels if isinstance(layer, Upsample) else layer.weight[0].numel()
        nn.init.normal_(layer.weight, std=gain / fan_in**0.5)
        if layer.bias is not None:
            nn.init.zeros_(layer.bias)
