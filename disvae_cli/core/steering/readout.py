"""A table's guided latent, computed by the very regressions whose cross-validated score is printed.

The encoder only imitates those, and with few rows it does so badly. See `training.pseudo_labels.Machine`.
"""

from typing import Any

import torch
from torch import Tensor, nn

from disvae_cli.records.checkpoint import Arrays
from disvae_cli.records.latents import LabelScale


class Readout(nn.Module):
    def __init__(self, arrays: Arrays, scale: LabelScale) -> None:
        super().__init__()
        self.arrays, self.label_scale = arrays, scale
        self.machines = sum(name.endswith(".bias") for name in arrays)
        for name, array in arrays.items():
            self.register_buffer(name.replace(".", "_"), torch.tensor(array), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        """N x F features to N codes."""
        levels = self.get_buffer("levels")
        scores = sum((self._machine(number, features) for number in range(self.machines)), self.get_buffer("mean"))
        if scores.shape[1] == 1:
            values = scores[:, 0].clamp(levels[0], levels[-1])
        elif self.arrays["is_class"] and len(levels) == 2 and self.arrays["levels"].tolist() == [0, 1]:
            values = scores[:, 1].clamp(0, 1)  # which rounds to the better class, and says how sure that is
        else:
            values = levels[scores.argmax(1)]
        return (values - self.label_scale.centre) / self.label_scale.spread

    def _machine(self, number: int, features: Tensor) -> Tensor:
        parts = ("centre", "scale", "support", "weights", "bias")
        centre, scale, support, weights, bias = (self.get_buffer(f"{number}_{part}") for part in parts)
        u = (features - centre) @ scale if scale.ndim == 2 else (features - centre) * scale
        if len(support):
            u = (2 * u @ support.T - u.square().sum(1, keepdim=True) - support.square().sum(1)).exp()
        return bias + u @ weights


def attach_readouts(model: Any, stored: Arrays) -> None:
    """`stored` has each one's arrays under "LATENT/NAME"."""
    for index, scale in enumerate(model.label_scales):
        own = {name.partition("/")[2]: array for name, array in stored.items() if name.startswith(f"{index}/")}
        if own:
            model.adapter.readouts[str(index)] = Readout(own, scale).to(model.head.weight.device)
