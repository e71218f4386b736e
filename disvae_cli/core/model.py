"""An encoder, a latent space, a decoder and a likelihood: all that `encode`, `decode` and `traverse` need."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from disvae_cli.core.latents import Latent
from disvae_cli.core.layers import glorot, he
from disvae_cli.core.likelihoods import Likelihood
from disvae_cli.core.networks.broadcast import broadcast
from disvae_cli.core.networks.convolutional import burgess, locatello
from disvae_cli.core.networks.mlp import mlp
from disvae_cli.core.networks.style import style
from disvae_cli.core.rings import ANGLE_GAIN, Rings
from disvae_cli.records import latents as records

ARCHITECTURES = {build.__name__: build for build in (burgess, locatello, broadcast, style, mlp)}


@dataclass(frozen=True)
class Spec:
    shape: tuple[int, ...]  # (H, W, C) or (F,)
    arch: str
    latents: int
    likelihood: str
    items: int  # in the training set
    published_init: bool = False
    rings: bool = False  # whether pairs of Gaussian latents may be given polar coordinates


class Model(nn.Module):
    """Items are uint8 images or float32 table rows, with any leading axes. Results are float32 in any precision."""

    def __init__(self, spec: Spec, latent: Latent) -> None:
        super().__init__()
        self.shape, self.latent, self.dtype = spec.shape, latent, torch.float32
        self.likelihood = Likelihood(spec.likelihood, is_table=len(spec.shape) == 1)
        self.encoder, self.decoder = ARCHITECTURES[spec.arch](spec.shape, latent.in_width, latent.out_width)
        self.rings = Rings(spec.latents) if spec.rings else None
        self._initialise(spec.published_init)

    @property
    def head(self) -> nn.Linear:
        head = self.encoder[-1]
        assert isinstance(head, nn.Linear)
        return head

    def _initialise(self, published: bool) -> None:
        self.apply(glorot if published else he)
        if not published:
            he(self.head, gain=0.3)
            he(self.decoder.entry, gain=0.5)
            he(self.decoder.exit, gain=0.3)
            nn.init.uniform_(self.decoder.entry.bias, -0.5, 0.5)

    def posterior(self, items: Tensor) -> Any:
        leading = items.shape[: -len(self.shape)]
        head = self.encoder(_scaled(items.reshape(-1, *self.shape), self.dtype))
        posterior = self.latent(head.view(*leading, -1))
        if self.rings is not None:
            posterior.code = self.rings.unwrap(posterior.code)
        return posterior

    def _output(self, z: Tensor) -> Tensor:
        return self.decoder(z if self.rings is None else self.rings.wrap(z), self.dtype)

    def reconstruction(self, z: Tensor, items: Tensor) -> Tensor:
        """Each item's reconstruction loss from its embedded latents `z`."""
        values = math.prod(self.shape)
        output = self._output(z.reshape(-1, z.shape[-1])).reshape(-1, values)
        return self.likelihood.loss(output, _scaled(items.reshape(-1, values), torch.float32)).view(z.shape[:-1])

    def decode(self, code: Tensor) -> Tensor:
        """N x D codes to pixels in [0, 1], or to standardised rows."""
        return self.likelihood.mean(self._output(self.latent.embed(code)))

    @torch.no_grad()
    def start_from_mean(self, items: Tensor) -> None:
        """Make the untrained decoder draw the images' mean colour, so that the first updates need not."""
        if not self.likelihood.is_table and (bias := self.decoder.exit.bias) is not None:
            colour = _scaled(items, torch.float32).mean((0, 1, 2)).logit(1e-3)
            bias.view(-1, len(colour)).copy_(colour)

    def describe(self) -> tuple[records.Latent, ...]:
        if self.rings is None:
            return records.described([self.latent.kind] * self.latent.size)
        return records.described(records.RING_ROLES[role] for role in self.rings.roles.argmax(0).tolist())

    @torch.no_grad()
    def rotate(self, rotation: Tensor) -> None:
        """Turn Gaussian latents by an orthogonal D x D matrix, in place: a mean m becomes `rotation @ m`.

        Decoded means stay as they were. A diagonal covariance cannot turn with them, so log-variances are blended.
        """
        mixing = torch.block_diag(rotation, rotation.square())
        self.head.weight.copy_(mixing @ self.head.weight)
        self.head.bias.copy_(mixing @ self.head.bias)
        self.decoder.entry.weight.copy_(self.decoder.entry.weight @ rotation.T)

    @torch.no_grad()
    def cut_ring(
        self, latents: tuple[int, int], centre: Tensor, direction: float, radius: float, spread: float
    ) -> None:
        """Make two latents the angle and radius about `centre`, cut open at `direction`. Decoded means stay put."""
        assert self.rings is not None
        (first, second), size, entry = latents, self.latent.size, self.decoder.entry
        self.head.bias[[first, second]] -= centre
        entry.bias.add_(entry.weight[:, [first, second]] @ centre)
        rotation, cos, sin = torch.eye(size, device=centre.device), -math.cos(direction), -math.sin(direction)
        rotation[[first, first, second, second], [first, second, first, second]] = centre.new_tensor(
            [cos, sin, -sin, cos]
        )
        self.rotate(rotation)  # the cut is where the angle wraps, at pi
        self.rings.cut(first, second, radius, spread)
        self.head.bias[size + first] += 2 * math.log(ANGLE_GAIN / radius)
        self.head.bias[size + second] -= 2 * math.log(spread)


def _scaled(items: Tensor, dtype: torch.dtype) -> Tensor:
    return items.to(dtype) if items.is_floating_point() else items.to(dtype).mul_(1 / 255)
