"""QLAE's networks (Hsu et al., 2023): a normalised encoder, and a decoder whose every layer the latents restyle."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from disvae_cli.core.layers import Conv, Linear, Precise, Upsample
from disvae_cli.core.networks import parts
from disvae_cli.core.networks.parts import Decoder, Grid, Networks, Shapes

STYLE_WIDTH, SLOPE = 256, 0.2


class InstanceNorm(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        variance, mean = torch.var_mean(x.float(), (2, 3), correction=0, keepdim=True)
        return ((x - mean) * (variance + 1e-5).rsqrt()).to(x.dtype)


class StyledLayer(nn.Module):
    def __init__(self, convolution: Conv | Upsample) -> None:
        super().__init__()
        self.convolution, self.norm = convolution, InstanceNorm()
        self.style = Linear(STYLE_WIDTH, 2 * convolution.out_channels)

    def forward(self, x: Tensor, style: Tensor) -> Tensor:
        scale, shift = self.style(style).relu()[:, :, None, None].chunk(2, 1)
        return torch.addcmul(shift, scale, self.norm(functional.leaky_relu(self.convolution(x), SLOPE)))


class StyleDecoder(Decoder):
    def __init__(self, grid: Grid, width: int, channels: list[int]) -> None:
        super().__init__()
        self.grid = grid
        self.entry = Precise(width, STYLE_WIDTH)
        self.dense = nn.Sequential(parts.relu(), *parts.dense([STYLE_WIDTH] * 2))
        self.start = nn.Parameter(torch.full((1, channels[0], grid.rows, grid.columns), 0.1))
        # At stride 1, the paper's transposed convolutions are ordinary ones.
        self.layers = nn.ModuleList(
            StyledLayer(layer)
            for before, here in zip([channels[0], *channels], channels, strict=False)
            for layer in (Conv(before, here, 3, 1, 1), Conv(here, here, 3, 1, 1), Upsample(here, here))
        )
        self.exit = Conv(channels[-1], grid.channels, 3, 1, 1)

    def forward(self, z: Tensor, dtype: torch.dtype) -> Tensor:
        style, x = self.dense(self.entry(z).to(dtype)), self.start.to(dtype).expand(len(z), -1, -1, -1)
        for layer in self.layers:
            x = layer(x, style)
        return self.grid.crop(self.exit(x).permute(0, 2, 3, 1))

    def inner_layers(self) -> list[nn.Module]:
        """The style, and each stage's end."""
        return [self.dense, *self.layers[2::3]]


def style(shapes: Shapes) -> Networks:
    halvings = parts.halvings_to(4, shapes.inputs)
    grid, channels = Grid(shapes.inputs, halvings), [min(32 << stage, 256) for stage in range(halvings)]
    layers: list[nn.Module] = [parts.Planes(grid)]
    for before, here in zip([grid.channels, *channels], channels, strict=False):
        for inputs, kernel, stride in ((before, 3, 1), (here, 3, 1), (here, 4, 2)):
            layers += [Conv(inputs, here, kernel, stride, 1, bias=False), InstanceNorm(), nn.LeakyReLU(SLOPE)]
    layers += [parts.FlattenCells(), *parts.dense([channels[-1] * grid.cells, 256, 256]), Precise(256, shapes.head)]
    return Networks(nn.Sequential(*layers), StyleDecoder(grid, shapes.code, channels[::-1]))
