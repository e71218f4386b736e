"""A guided latent as the decoder of pictures also sees it."""

import torch
from torch import Tensor

BUMPS, REACH = 13, 2.4


def label_bumps(guided: Tensor) -> Tensor:
    """N x K standardised labels to how near each is to some fixed values.

    Classes then need not look like their neighbours.
    """
    spacing = 2 * REACH / (BUMPS - 1)
    places = torch.arange(BUMPS, device=guided.device) * spacing - REACH
    offsets = (guided[..., None] - places) / spacing
    return (-offsets * offsets).exp().flatten(1)
