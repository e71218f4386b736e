"""Polar coordinates for pairs of Gaussian latents.

A network draws a cyclic factor, such as a hue or an orientation, as a ring in two latents, and gradient descent
cannot cut that ring open. This layer can: it shows the prior an angle and a radius, and the networks the same ring.
"""

import math

import torch
from torch import Tensor, nn

from disvae_cli.core.layers import may_skip_work
from disvae_cli.records.latents import ANGLE_GAIN, RING_ROLES

NO_END = 1e9


class Rings(nn.Module):
    """The identity until `cut` is called. Masks stand in for branches, so that a CUDA graph survives a cut."""

    partners: Tensor  # D x D: swaps the two latents of each ring, and zeroes the others
    radial: Tensor  # D: 0 for a radius that has been dropped, so that its angle alone stands for the pair
    roles: Tensor  # 3 x D: whether each latent is plain, an angle or a radius
    reach: Tensor  # D: for the angle along an open curve, where its ends lie. Otherwise NO_END.

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("partners", torch.zeros(size, size))
        self.register_buffer("radial", torch.ones(size))
        self.register_buffer("roles", torch.eye(3, 1).repeat(1, size))
        self.register_buffer("reach", torch.full((size,), NO_END))
        # A radius's gain and offset on its way to the prior, then on its way back. Apart, they let it collapse.
        self.scaling = nn.Parameter(torch.zeros(4, size))

    def unwrap(self, point: Tensor) -> Tensor:
        """From the encoder's coordinates to the code's."""
        if self._is_idle():
            return point
        plain, is_angle, is_radius = self.roles
        other = point @ self.partners + plain  # the added 1 keeps plain latents away from the singular origin
        radius = torch.addcmul(self.scaling[1], self.scaling[0], torch.hypot(point, other))
        return (
            (plain * point)
            .addcmul(is_angle, other.atan2(point), value=ANGLE_GAIN)
            .addcmul(is_radius * self.radial, radius)
        )

    def wrap(self, code: Tensor) -> Tensor:
        """From the code's coordinates to the decoder's."""
        if self._is_idle():
            return code
        plain, is_angle, is_radius = self.roles
        angle = (code / ANGLE_GAIN).clamp(-self.reach, self.reach)
        radius = torch.addcmul(self.scaling[3], self.scaling[2], code * self.radial)
        across, up = (radius @ self.partners) * angle.cos(), radius * (angle @ self.partners).sin()
        return (plain * code).addcmul(is_angle, across).addcmul(is_radius, up)

    def kinds(self) -> list[str]:
        roles = self.roles.argmax(0).masked_fill(self.reach < NO_END, RING_ROLES.index("curve"))
        return [RING_ROLES[role] for role in roles.tolist()]

    def _is_idle(self) -> bool:
        """Until the first cut the masks change nothing, and they are a good part of a small model's step."""
        return may_skip_work(self, self.partners) and not self.partners.any()

    @torch.no_grad()
    def cut(self, angle: int, radius: int, mean_radius: float, spread: float, is_closed: bool) -> None:
        """From now on, show two latents as their angle and their standardised radius."""
        self.reach[angle] = NO_END if is_closed else math.pi
        self.partners[angle, radius] = self.partners[radius, angle] = 1
        self.roles[:, [angle, radius]] = self.roles.new_tensor([[0, 0], [1, 0], [0, 1]])
        self.scaling[:, radius] = self.scaling.new_tensor([1 / spread, -mean_radius / spread, spread, mean_radius])
