"""A coarse spatial broadcast decoder (after Watters et al., 2019), with an encoder that starts from patches.

Every cell of a coarse grid sees the same code and its own coordinates, and one small network paints the cell's tile
of pixels. Moving a thing then takes only a linear change of the code, which favours latents that mean one thing.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn

from disvae_cli.core.layers import Conv, Precise, Stack, tiles_to_pixels
from disvae_cli.core.networks import parts
from disvae_cli.core.networks.parts import Decoder, Grid, Networks, Shapes

GRID_SIDE, WIDTH, DEPTH = 8, 128, 3
ENCODER_CHANNELS, ENCODER_WIDTH = 32, 128
MOST_HALVINGS = 4  # one cell cannot paint more than 16 x 16 pixels well, so larger images get more cells


class BroadcastDecoder(Decoder):
    def __init__(self, grid: Grid, width: int) -> None:
        super().__init__()
        self.grid = grid
        self.entry = Precise(width, WIDTH)
        self.place = Precise(2, WIDTH, bias=False)
        self.paint = nn.Sequential(*parts.activated([Conv(WIDTH, WIDTH, 1) for _ in range(DEPTH - 1)]))
        self.exit = Conv(WIDTH, grid.stride**2 * grid.channels, 1)
        rows, columns = (
            (2 * torch.arange(count) + 1 - count) / max(grid.rows, grid.columns) for count in (grid.rows, grid.columns)
        )
        self.coordinates: Tensor
        self.register_buffer("coordinates", torch.stack(torch.meshgrid(rows, columns, indexing="ij"), -1), False)

    def forward(self, z: Tensor, dtype: torch.dtype) -> Tensor:
        cells = (self.entry(z).to(dtype)[:, None, None] + self.place(self.coordinates).to(dtype)).relu_()
        return self.grid.crop(tiles_to_pixels(self.exit(self.paint(cells.permute(0, 3, 1, 2))), self.grid.stride))


def broadcast(shapes: Shapes) -> Networks:
    halvings = min(parts.halvings_to(GRID_SIDE, shapes.inputs), MOST_HALVINGS)
    grid, patch = Grid(shapes.inputs, halvings + 1), 2 ** (halvings - 1)
    encoder = Stack(
        parts.Planes(grid),
        Conv(grid.channels, ENCODER_CHANNELS, patch, patch),
        parts.relu(),
        *parts.activated([Conv(*pair, 4, 2, 1) for pair in pairwise([ENCODER_CHANNELS] * 3)]),
        parts.FlattenCells(),
        *parts.dense([ENCODER_CHANNELS * grid.cells, ENCODER_WIDTH, ENCODER_WIDTH]),
        Precise(ENCODER_WIDTH, shapes.head),
    )
    return Networks(encoder, BroadcastDecoder(Grid(shapes.inputs, halvings), shapes.code))
