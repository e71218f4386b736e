"""What every method provides, and what the loop gives it."""

from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor, nn

from disvae_cli.config.errors import DisvaeError
from disvae_cli.config.methods import TERMS
from disvae_cli.config.training import Config
from disvae_cli.core.batch import Batch
from disvae_cli.core.model import Model
from disvae_cli.core.spec import Spec
from disvae_cli.records.forms.form import Form

Terms = dict[str, tuple[Tensor | float, Tensor]]  # name: (weight, value)


class Forward:
    """A batch's way through the model. Each part is computed when first asked for, and may be set before that."""

    def __init__(self, model: Model, batch: Batch) -> None:
        self.model, self.batch = model, model.prepared(batch)
        self.posterior = model.posterior(self.batch)
        self.visible: Tensor | None = None  # 0 for each latent that the decoder is not to see
        self.detached: Tensor | None = None  # true for each latent that the reconstruction is not to shape

    @cached_property
    def sample(self) -> Tensor:
        z = self.posterior.sample()
        return z if self.visible is None else z * self.visible

    @cached_property
    def reconstruction(self) -> Tensor:
        z = self.sample if self.detached is None else torch.where(self.detached, self.sample.detach(), self.sample)
        return self.model.reconstruction(z, self.batch).mean()

    @cached_property
    def kl(self) -> Tensor:
        """For each latent, averaged over the items."""
        kl = self.posterior.kl()
        return kl.mean(tuple(range(kl.ndim - 1)))

    def warmed(self, weight: float, start: float = 0.0) -> Tensor:
        """A penalty's weight on its way up from `start`, where the objective is the plain VAE's."""
        return weight - (1 - self.batch.warmth) * max(weight - start, 0.0)


@dataclass
class Loss:
    """The loss is the sum of the weighted terms. `watched` values are only logged."""

    terms: Terms
    watched: dict[str, Tensor] = field(default_factory=dict)


@dataclass
class Group:
    """Parameters that share optimiser settings. One with its own `lr` is outside the recipe: plain, constant Adam."""

    parameters: list[nn.Parameter]
    lr: float | None = None
    betas: tuple[float, float] = (0.9, 0.999)
    weight_decay: float = 0.0
    late: bool = False  # its learning rate is 0 until the axes have settled
    clip: float | None = None  # bound on each gradient element


class Objective(nn.Module):
    """A model and its loss. `loss` must suit a CUDA graph: fixed shapes, and no tensor's value read in Python."""

    logged: list[str]  # the name of each number that `forward` reports

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.model = Model(spec)
        self.added = nn.ModuleDict()  # each maps a `Forward` to more terms

    def loss(self, forward: Forward) -> Loss:
        raise NotImplementedError

    def groups(self) -> list[Group]:
        """Parameters that need settings of their own. The others follow the recipe."""
        return []

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The loss, and everything to log as one vector."""
        forward = Forward(self.model, batch)
        for term in self.added.values():
            if hasattr(term, "prepare"):
                term.prepare(forward)  # type: ignore[operator]
        loss = self.loss(forward)
        for term in self.added.values():
            loss.terms |= term(forward)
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
            if forward.posterior.logvar is not None:  # and so a KL
                numbers = torch.cat([numbers, forward.kl])
                self.logged += ["kl_per_latent"] * len(forward.kl)
        return total, numbers


def build_objective(config: Config, form: Form, items: int) -> Objective:
    """The objective of a resolved config, for `items` training items."""
    spec = Spec(config, form, config.space, items)
    objective = config.entry.call(spec=spec, **config.method_options)
    if not isinstance(objective, Objective):
        raise DisvaeError(f"The method {config.method} must be a subclass of disvae_cli.plugin.Objective.")
    for name in config.added_terms:
        objective.added[name] = TERMS[name].call(spec=spec, **config.method_options)
    return objective
