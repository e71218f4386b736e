"""Class latents that were found after training: another way to write the same code.

Where some latents fall into clusters, an item's class is the nearest cluster, and those latents then hold only its
offset from that cluster's centre. The class takes the place of a latent that had next to nothing left to hold.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from disvae_cli.core.layers import one_hot
from disvae_cli.core.spaces.gaussian import GaussianPosterior
from disvae_cli.records.checkpoint import Arrays
from disvae_cli.records.latents import Latent


class ClassLatent(nn.Module):
    centres: Tensor  # K x D, and 0 in the latents that are not clustered
    shares: Tensor  # K: of the training items in each class
    spreads: Tensor  # D: the deviation of a draw about its centre, and 0 in the latents that are not clustered

    def __init__(self, place: int, arrays: Arrays) -> None:
        super().__init__()
        self.place = place
        for name, array in arrays.items():
            self.register_buffer(name, torch.tensor(array), persistent=False)

    def forward(self, code: Tensor) -> Tensor:
        """From the encoder's N x D means."""
        distances = ((code[:, None] - self.centres) * (self.spreads > 0)).square().sum(2)
        classes = distances.argmin(1)
        return self._with_place(code - self.centres[classes], classes.to(code.dtype))

    def undone(self, code: Tensor) -> Tensor:
        is_offset = torch.arange(code.shape[1], device=code.device) != self.place
        return code * is_offset + self._one_hot(code) @ self.centres

    def kl(self, code: Tensor, logvar: Tensor, before: Tensor) -> Tensor:
        """Under a prior that draws a class by its share, and then an offset. `before` serves the other latents."""
        spreads = self.spreads.clamp(min=1e-6)
        offsets = GaussianPosterior(code / spreads, logvar - 2 * spreads.log()).kl()
        kl = torch.where(self.spreads > 0, offsets, before)
        return self._with_place(kl, self._one_hot(code) @ -self.shares.log())

    def described(self, latents: Sequence[Latent]) -> list[Latent]:
        is_clustered = (self.spreads > 0).tolist()
        changed = [replace(one, kind="within") if is_clustered[at] else one for at, one in enumerate(latents)]
        names = tuple(map(str, range(len(self.centres))))
        changed[self.place] = Latent(latents[self.place].name, "class", classes=names)
        return changed

    def _one_hot(self, code: Tensor) -> Tensor:
        return one_hot(code[:, self.place], len(self.centres))

    def _with_place(self, values: Tensor, own: Tensor) -> Tensor:
        is_place = torch.arange(values.shape[1], device=values.device) == self.place
        return torch.where(is_place, own[:, None], values)


class FoundClasses(nn.Sequential):
    """A model's class latents, which share no latent. Most models have none."""

    def undone(self, code: Tensor) -> Tensor:
        for latent in self._latents():
            code = latent.undone(code)
        return code

    def kl(self, code: Tensor, logvar: Tensor) -> Tensor:
        kl = GaussianPosterior(code, logvar).kl()
        for latent in self._latents():
            kl = latent.kl(code, logvar, kl)
        return kl

    def described(self, latents: Sequence[Latent]) -> Sequence[Latent]:
        for latent in self._latents():
            latents = latent.described(latents)
        return latents

    def arrays(self) -> Arrays:
        """Under "PLACE/NAME"."""
        return {
            f"{latent.place}/{name}": buffer.cpu().numpy()
            for latent in self._latents()
            for name, buffer in latent.named_buffers()
        }

    def restore(self, stored: Arrays, device: torch.device) -> None:
        for place in sorted({int(name.partition("/")[0]) for name in stored}):
            own = {name: stored[f"{place}/{name}"] for name in ("centres", "shares", "spreads")}
            self.append(ClassLatent(place, own).to(device))

    def _latents(self) -> list[Any]:
        return list(self)
