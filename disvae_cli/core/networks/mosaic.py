"""The broadcast networks, for pictures of only black and white.

These have no shading in which a tile's edge could show, so tiles need not overlap. What is hard is the outline. A
small network works that out once for the picture, and every cell's second layer is told the result.
"""

import torch
from torch import Tensor, nn

from disvae_cli.core.layers import Conv, Linear, Precise, tiles_to_pixels
from disvae_cli.core.networks.broadcast import WIDTH, cell_coordinates, patch_encoder
from disvae_cli.core.networks.parts import Decoder, Grid, Networks, Shapes, relu

# The first layer's ramps start steeper than usual, and the outline's part weaker, so that places are learnt first.
STEEPNESS, OUTLINE_GAIN = 2.0, 0.3


class MosaicDecoder(Decoder):
    def __init__(self, grid: Grid, width: int) -> None:
        super().__init__()
        self.grid = grid
        self.entry = Precise(width, 2 * WIDTH)
        self.outline = nn.Sequential(nn.ReLU(), Linear(WIDTH, WIDTH), relu(), Linear(WIDTH, WIDTH))
        self.place = Precise(2, WIDTH, bias=False)
        self.mix = Conv(WIDTH, WIDTH, 1)
        self.paint = nn.Sequential(relu(), Conv(WIDTH, WIDTH, 1), relu())
        self.exit = Conv(WIDTH, grid.stride**2 * grid.channels, 1)
        self.coordinates: Tensor
        self.register_buffer("coordinates", STEEPNESS * cell_coordinates(grid), False)

    def forward(self, z: Tensor, dtype: torch.dtype) -> Tensor:
        where, what = self.entry(z).to(dtype).chunk(2, 1)
        cells = (STEEPNESS * where[:, None, None] + self.place(self.coordinates).to(dtype)).relu_()
        mixed = self.mix(cells.permute(0, 3, 1, 2)).add_(OUTLINE_GAIN * self.outline(what)[:, :, None, None])
        return self.grid.crop(tiles_to_pixels(self.exit(self.paint(mixed)), self.grid.stride))


def mosaic(shapes: Shapes) -> Networks:
    encoder, grid = patch_encoder(shapes)
    return Networks(encoder, MosaicDecoder(grid, shapes.code))
