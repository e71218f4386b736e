"""A coarse spatial broadcast decoder (after Watters et al., 2019), with an encoder that starts from patches.

Every cell of a coarse grid sees the same code and its own coordinates, and one small network paints the cell's tile
of pixels. Moving a thing then takes only a linear change of the code, which favours latents that mean one thing.
Neighbouring tiles overlap and fade into each other, so that their edges do not show.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn

from disvae_cli.core.layers import Conv, Precise, Stack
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
        self.side = grid.stride + 2 * tile_margin(grid.stride)
        self.exit = Conv(WIDTH, self.side**2 * grid.channels, 1)
        # What sets each cell apart, whatever the code. It helps where things keep their place, and would keep those
        # that move from being drawn alike everywhere, so it is learnt only once the axes have settled.
        self.late = nn.Parameter(torch.zeros(grid.rows, grid.columns, WIDTH))
        self.window: Tensor
        self.register_buffer("window", _fade(self.side, grid.stride))
        for name, cells, pixels in (("down", grid.rows, grid.height), ("across", grid.columns, grid.width)):
            covered = (
                torch.arange(cells)[:, None] * grid.stride + torch.arange(self.side) - tile_margin(grid.stride)
            ).flatten()
            self.register_buffer(
                name, (covered[:, None] == torch.arange(pixels)).float(), False
            )  # painted x image pixels
        self.coordinates: Tensor
        self.register_buffer("coordinates", cell_coordinates(grid), False)

    def forward(self, z: Tensor, dtype: torch.dtype) -> Tensor:
        cells = (self.entry(z).to(dtype)[:, None, None] + (self.place(self.coordinates) + self.late).to(dtype)).relu_()
        tiles = self.exit(self.paint(cells.permute(0, 3, 1, 2))).permute(0, 2, 3, 1)
        # N x rows x columns x side x side x C, to N x C x (rows side) x (columns side)
        planes = tiles.unflatten(3, (self.side, self.side, -1)).permute(0, 5, 1, 3, 2, 4).flatten(4).flatten(2, 3)
        across, down = (self._blend(self.get_buffer(name)).to(dtype) for name in ("across", "down"))
        return (down.T @ (planes @ across)).permute(0, 2, 3, 1)

    def _blend(self, covers: Tensor) -> Tensor:
        weights = covers * self.window.repeat(len(covers) // self.side)[:, None]
        return weights / weights.sum(0)


def tile_margin(stride: int) -> int:
    """By how many pixels a tile reaches over each neighbour."""
    return min(2, stride // 4)


def _fade(side: int, stride: int) -> Tensor:
    rising = (torch.arange(side) + 0.5) / max(0.5, side - stride)
    return torch.minimum(rising, rising.flip(0)).clamp(max=1)


def cell_coordinates(grid: Grid) -> Tensor:
    """rows x columns x 2, within -1 to 1."""
    rows, columns = (
        (2 * torch.arange(count) + 1 - count) / max(grid.rows, grid.columns) for count in (grid.rows, grid.columns)
    )
    return torch.stack(torch.meshgrid(rows, columns, indexing="ij"), -1)


def broadcast(shapes: Shapes) -> Networks:
    encoder, grid = patch_encoder(shapes)
    return Networks(encoder, BroadcastDecoder(grid, shapes.code))


def patch_encoder(shapes: Shapes) -> tuple[Stack, Grid]:
    """With the grid of the decoder's cells."""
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
    return encoder, Grid(shapes.inputs, halvings)
