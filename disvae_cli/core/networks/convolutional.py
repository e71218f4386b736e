"""The networks of Burgess et al. (2018) and of Locatello et al. (2019), as their papers give them for 64 x 64 pixels.

Other sizes drop or add 32-channel layers on the image's side, so that the innermost map stays near 4 x 4.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn

from disvae_cli.core.layers import Conv, Precise, Stack, Upsample
from disvae_cli.core.networks import parts
from disvae_cli.core.networks.parts import Decoder, Grid, Networks, Shapes


class UpsamplingDecoder(Decoder):
    def __init__(self, grid: Grid, width: int, hidden: list[int], channels: list[int]) -> None:
        super().__init__()
        self.grid = grid
        self.entry = Precise(width, hidden[0])
        self.dense = nn.Sequential(parts.relu(), *parts.dense([*hidden, channels[0] * grid.cells]))
        self.upsample = nn.Sequential(*parts.activated([Upsample(*pair) for pair in pairwise(channels)]))
        self.exit = Upsample(channels[-1], grid.channels)

    def forward(self, z: Tensor, dtype: torch.dtype) -> Tensor:
        cells = self.dense(self.entry(z).to(dtype)).view(len(z), self.grid.rows, self.grid.columns, -1)
        return self.grid.crop(self.exit(self.upsample(cells.permute(0, 3, 1, 2))).permute(0, 2, 3, 1))


def _build(shapes: Shapes, inner: list[int], hidden: list[int]) -> Networks:
    halvings = parts.halvings_to(4, shapes.inputs)
    grid, channels = Grid(shapes.inputs, halvings), ([32] * halvings + inner)[-halvings:]
    encoder = Stack(
        parts.Planes(grid),
        *parts.activated([Conv(*pair, 4, 2, 1) for pair in pairwise([grid.channels, *channels])]),
        parts.FlattenCells(),
        *parts.dense([channels[-1] * grid.cells, *hidden]),
        Precise(hidden[-1], shapes.head),
    )
    return Networks(encoder, UpsamplingDecoder(grid, shapes.code, hidden, channels[::-1]))


def burgess(shapes: Shapes) -> Networks:
    return _build(shapes, inner=[], hidden=[256, 256])


def locatello(shapes: Shapes) -> Networks:
    return _build(shapes, inner=[64, 64], hidden=[256])
