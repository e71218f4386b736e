"""The recipe's alignment step: between two updates, change the latents' coordinates to more independent ones."""

import numpy as np
import torch

from disvae_cli.alignment.rings import find_rings
from disvae_cli.alignment.rotation import aligning_rotation
from disvae_cli.config.errors import notes
from disvae_cli.core.batch import Batch
from disvae_cli.core.model import Model
from disvae_cli.records.codes import ACTIVE_VARIANCE, Encoded
from disvae_cli.training.inference import batches, evaluating
from disvae_cli.training.runtime import Runtime


def align_model(model: Model, codes: Encoded, runtime: Runtime, may_cut: bool, sweeps: int) -> None:
    """Rotate the axes, then cut any rings. Latents that hardly vary, or already polar, stay as they are."""
    codes = codes.only(~codes.poses)
    assert codes.logvar is not None
    # Codes that are not finite are left to the next update, which reports the divergence.
    if np.isfinite(codes.mean).all() and codes.logvar.max() < 80:
        means = codes.mean * ((codes.variance() > ACTIVE_VARIANCE) & codes.turnable())
        rotation = aligning_rotation(means, sweeps).astype(np.float32)
        model.rotate(runtime.tensor(rotation))
        for ring in find_rings(means @ rotation.T, rotation**2 @ np.exp(codes.logvar).mean(0)) if may_cut else ():
            model.cut_ring(ring.latents, runtime.tensor(ring.centre), ring.emptiest, ring.radius, ring.spread)
            angle, radius = (codes.latents[index].name for index in ring.latents)
            if ring.clusters:
                model.drop(ring.latents[1])
                notes.info(f"Merged {angle} and {radius}, which held {ring.clusters} clusters, into {angle}.")
                continue
            notes.info(f"Cut a ring open: {angle} is now its angle, whose ends meet, and {radius} its radius.")
    runtime.copy_from_first(model)


@torch.no_grad()
def align_unrounded(model: Model, sample: Batch, runtime: Runtime) -> None:
    with evaluating(model):
        codes = torch.cat(
            [model.posterior(Batch(x=sample.x[part])).continuous for part in batches(model, len(sample.x))]
        )
    if codes.isfinite().all():
        model.rotate(runtime.tensor(aligning_rotation(codes.cpu().numpy(), 1).astype(np.float32)))
    runtime.copy_from_first(model)
