"""Changes to a model's latent axes, made in place between two updates so that a CUDA graph survives them."""

import math
from typing import cast

import torch
from torch import Tensor, nn

from disvae_cli.alignment.rings import Ring
from disvae_cli.core.adapters import RBF_CENTRES
from disvae_cli.core.layers import he
from disvae_cli.core.model import Model
from disvae_cli.core.spaces.gaussian import Gaussian
from disvae_cli.core.spaces.rings import Rings
from disvae_cli.records.latents import ANGLE_GAIN


@torch.no_grad()
def rotate(model: Model, rotation: Tensor) -> None:
    """Turn the first latents by an orthogonal matrix: a mean m becomes `rotation @ m`.

    Decoded means stay as they were. A diagonal covariance cannot turn with them, so log-variances are blended.
    """
    head, width = model.head, min(2 * len(rotation), model.latent.head_width)  # quantised latents have no variances
    mixing = torch.block_diag(rotation, rotation.square())[:width, :width]
    head.weight[:width] = mixing @ head.weight[:width]
    head.bias[:width] = mixing @ head.bias[:width]
    reading = model.decoder.entry.weight[:, : len(rotation)]
    reading.copy_(reading @ rotation.T)


@torch.no_grad()
def remix(layer: nn.Linear, matrix: Tensor) -> None:
    """Make a layer that gives means m and their log-variances give `matrix @ m`, with log-variances to match."""
    squares = matrix.square()
    mixing = torch.block_diag(matrix, squares / squares.sum(1, keepdim=True))
    layer.weight.copy_(mixing @ layer.weight)
    layer.bias.copy_(mixing @ layer.bias)
    layer.bias[len(matrix) :] += squares.sum(1).log()


@torch.no_grad()
def drop(model: Model, index: int) -> None:
    """Make a Gaussian latent the prior itself, with a code of exactly 0; or hold a quantised one at one level."""
    space = model.latent
    rows = [index, space.rotatable + index] if space.rotatable else [index]
    if space.describe()[index].kind == "radius":  # the angle needs both of the ring's means
        rows = rows[1:]
        _rings(model).radial[index] = 0
    model.head.weight[rows] = 0
    model.head.bias[rows] = 0


@torch.no_grad()
def cut_ring(model: Model, ring: Ring) -> None:
    """Make two latents the angle and the radius about the ring's centre. Decoded means stay as they were."""
    (angle, radius), size = ring.latents, model.latent.size
    head, entry = model.head, model.decoder.entry
    centre = head.bias.new_tensor(ring.centre)
    head.bias[[angle, radius]] -= centre
    entry.bias.add_(entry.weight[:, [angle, radius]] @ centre)
    # The angle wraps at pi, so the ring is turned until its emptiest direction lies there.
    cos, sin = -math.cos(ring.emptiest), -math.sin(ring.emptiest)
    rotation = torch.eye(size, device=centre.device)
    rotation[[angle, angle, radius, radius], [angle, radius, angle, radius]] = centre.new_tensor([cos, sin, -sin, cos])
    rotate(model, rotation)
    _rings(model).cut(angle, radius, ring.radius, ring.spread, ring.is_closed)
    head.bias[size + angle] += 2 * math.log(ANGLE_GAIN / ring.radius)
    head.bias[size + radius] -= 2 * math.log(ring.spread)


@torch.no_grad()
def restart_latents(model: Model) -> None:
    """Forget what each latent meant, and keep what the networks can see and draw."""
    space, reading = cast(Gaussian, model.latent), model.decoder.entry.weight
    he(model.head, gain=0.1)
    nn.init.normal_(reading[:, : space.size], std=0.5 / space.size**0.5)
    guide = reading[:, model.adapter.slices.get("guide", slice(0))]
    if guide.numel():
        nn.init.normal_(guide, std=0.3 / (guide.shape[1] / RBF_CENTRES) ** 0.5)
    space.reset()


def _rings(model: Model) -> Rings:
    return cast(Rings, cast(Gaussian, model.latent).rings)
