"""Between a checkpoint's arrays and a model's tensors."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from disvae_cli.config.methods import NETWORKS, SPACES
from disvae_cli.core.model import Model
from disvae_cli.core.objective import build_objective
from disvae_cli.core.spec import Spec
from disvae_cli.core.steering.readout import attach_readouts
from disvae_cli.records.checkpoint import Checkpoint
from disvae_cli.store.checkpoint import damaged


def load_tensors(run: Checkpoint, group: str, tensors: Mapping[str, Tensor]) -> None:
    """Fill tensors from a checkpoint group, in place, so that each keeps its device and memory layout."""
    stored = run.arrays.get(group, {})
    if {name: t.shape for name, t in tensors.items()} != {name: a.shape for name, a in stored.items()}:
        raise damaged(run.path, f"its {group} does not match its config")
    for name, tensor in tensors.items():
        tensor.copy_(torch.from_numpy(stored[name].astype(stored[name].dtype.newbyteorder("="))))


def as_arrays(tensors: Mapping[str, Tensor]) -> dict[str, np.ndarray]:
    return {name: tensor.cpu().numpy().copy(order="C") for name, tensor in tensors.items()}


def load_model(run: Checkpoint) -> Model:
    """A method or a term only trains a model, so its plug-in is needed only if it changed the model itself."""
    config, form = run.config, run.preprocessing
    if config.arch not in NETWORKS or run.facts.space not in SPACES or run.facts.own_model:
        config.require_plugins()
    with torch.random.fork_rng([]):
        spec = Spec(config, form, run.facts.space, run.facts.items)
        model = build_objective(config, form, spec.items).model if run.facts.own_model else Model(spec)
    load_tensors(run, "model", model.state_dict())
    model.label_scales = tuple(latent.scale for latent in run.latents if latent.scale)
    attach_readouts(model, run.arrays.get("readout", {}))
    model.classes.restore(run.arrays.get("classes", {}), torch.device("cpu"))
    return model
