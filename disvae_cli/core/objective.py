"""What every method provides, and what the loop gives it."""

from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from disvae_cli.config.run import Config
from disvae_cli.core.model import Model, Spec

Terms = dict[str, tuple[Tensor | float, Tensor]]  # name: (weight, value)


class Batch(NamedTuple):
    x: Tensor  # B x item, or B x 2 x item for pairs
    progress: Tensor  # the share of the run that is done
    warmth: Tensor  # rises from 0 to 1 over the recipe's warm-up; always 1 without one
    shift: Tensor | None = None  # B x D angles that take a pair's first item to its second; NaN where unknown

    def warmed(self, weight: float, start: float = 0.0) -> Tensor:
        """A penalty's weight on its way up from `start`, where the objective is the plain VAE's."""
        return weight - (1 - self.warmth) * max(weight - start, 0.0)


@dataclass
class Loss:
    """The loss is the sum of the weighted terms. `watched` values are only logged."""

    terms: Terms
    kl_per_latent: Tensor | None = None
    watched: dict[str, Tensor] = field(default_factory=dict)


@dataclass
class Group:
    """Parameters that share optimiser settings. One with its own `lr` is outside the recipe: plain, constant Adam."""

    parameters: list[nn.Parameter]
    lr: float | None = None
    betas: tuple[float, float] = (0.9, 0.999)
    weight_decay: float = 0.0
    clip: float | None = None  # bound on each gradient element


class Objective(nn.Module):
    """A model and its loss. `loss` must suit a CUDA graph: fixed shapes, and no tensor's value read in Python."""

    model: Model
    logged: list[str]  # the name of each number that `forward` reports

    def loss(self, batch: Batch) -> Loss:
        raise NotImplementedError

    def groups(self) -> list[Group]:
        return [Group(list(self.parameters()))]

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The loss, and everything to log as one vector."""
        loss = self.loss(batch)
        values, parts = {}, []
        for name, (weight, value) in loss.terms.items():
            values[name] = value
            if isinstance(weight, Tensor) or weight != 1:
                values[f"{name}_weight"] = weight if isinstance(weight, Tensor) else value.new_full((), weight)
                values[f"{name}_weighted"] = value = weight * value
            parts.append(value)
        total = sum(parts[1:], parts[0])
        values |= {**loss.watched, "loss": total}
        with torch.no_grad():
            numbers = torch.stack(list(values.values()))
            self.logged = list(values)
            if loss.kl_per_latent is not None:
                numbers = torch.cat([numbers, loss.kl_per_latent])
                self.logged += ["kl_per_latent"] * len(loss.kl_per_latent)
        return total, numbers


# Options that shape the batches, which the sampler reads and the objective does not.
SAMPLER_OPTIONS = ("pairs", "changes", "labelled")


def build_objective(config: Config, shape: tuple[int, ...], items: int) -> Objective:
    """The objective of a resolved config, for `items` training items of the given shape."""
    module, name = config.entry.objective.split(":")
    kind = getattr(import_module(f"disvae_cli.core.objectives.{module}"), name)
    options: dict[str, Any] = {key: v for key, v in config.method_options.items() if key not in SAMPLER_OPTIONS}
    spec = Spec(
        shape, config.arch, config.latents, config.likelihood, items, config.recipe == "paper", config.rings == "cut"
    )
    return kind(spec, **config.entry.fixed, **options)
