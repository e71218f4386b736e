"""Gives each label a latent.

A loss on a few labelled items is learnt by heart. So a default run first trains without labels, then has a small
model label every item (training/pseudo_labels.py), and pulls the guided latents to these labels. The other latents
sit out for a while, so that the decoder takes what it can from the guided ones. Reconstruction does not
shape those, or it would fill them with whatever costs most pixels.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from disvae_cli.config.recipes.built_in import RECIPES
from disvae_cli.config.training import Config
from disvae_cli.core.batch import Batch
from disvae_cli.core.objective import Forward, Terms
from disvae_cli.core.spaces.learnt_prior import CorrelatedPosterior
from disvae_cli.core.spec import Spec
from disvae_cli.core.steering.covariates import STRENGTH, dependence

DEVIATION = 0.05  # of a guided latent about its label
FREE_SHARE = 0.35  # of a run, before the labels come


def labelling_share(config: Config) -> float:
    """When the items are labelled. A finished run gives codes at once."""
    return 0.0 if config.init else FREE_SHARE


class Guide(nn.Module):
    targets: Tensor  # N x K, for every item of the data; under the paper's recipe, NaN where there is no label
    started: Tensor

    def __init__(self, spec: Spec, guide_weight: float) -> None:
        super().__init__()
        config, self.weight, self.count = spec.config, guide_weight, len(spec.config.guide)
        start = labelling_share(config)
        self.is_paper = config.recipe == "paper"
        self.alone_until = start + RECIPES[config.recipe].guided_alone_share * (1 - start)
        self.register_buffer("started", torch.zeros(()))

    def prepare(self, forward: Forward) -> None:
        """Hide the guided latents before the labels come, and the others just after."""
        if self.is_paper:
            return
        posterior = forward.posterior
        forward.detached = is_guided = torch.arange(posterior.code.shape[-1], device=self.started.device) < self.count
        forward.visible = torch.where(
            is_guided, self.started, 1 - self.started * (forward.batch.progress < self.alone_until)
        )
        if not isinstance(posterior, CorrelatedPosterior):
            posterior.code, posterior.logvar = posterior.code * forward.visible, posterior.logvar * forward.visible

    def forward(self, forward: Forward) -> Terms:
        if self.is_paper:
            return {"labels": (self.weight, self._published(forward))}
        targets, (guided, free) = self.targets[forward.batch.rows], forward.sample.tensor_split([self.count], -1)
        misfit = 0.5 * ((guided - targets) / DEVIATION).square().sum(-1).mean()
        leak = dependence(free.flatten(0, -2), torch.cat([targets, targets.square(), targets**3], -1).flatten(0, -2))
        return {"labels": (self.weight * self.started, misfit), "label_dependence": (STRENGTH * self.started, leak)}

    def _published(self, forward: Forward) -> Tensor:
        """Locatello et al. (2020): the first means of a labelled batch as logits, summed over its items and labels."""
        batch = Batch(
            {name.removeprefix("labelled_"): one for name, one in forward.batch.items() if name.startswith("labelled_")}
        )
        logits, targets = (
            forward.model.posterior(batch).code[:, : self.count],
            self.targets[batch.rows],
        )
        return ((functional.softplus(logits) - logits * targets.nan_to_num()) * ~targets.isnan()).sum()
