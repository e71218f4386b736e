"""Runs a model over many items, a cache-sized batch at a time."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from disvae_cli.config.errors import Progress
from disvae_cli.core.batch import Batch
from disvae_cli.core.model import Model
from disvae_cli.core.shards import spread, team_size
from disvae_cli.records.codes import Encoded
from disvae_cli.training.runtime import exact_kernels

# Input values in one batch: a CPU is fastest while the activations stay in its cache, and a GPU when it is full.
CPU_VALUES, GPU_VALUES, MOST_ITEMS = 1 << 19, 1 << 24, 8192
BATCHES_A_ROUND = 16  # for each thread, between two reports of progress


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """With no dropout, and with batch norms that learn nothing. Each layer then has the mode that it had."""
    modes = [(layer, layer.training) for layer in module.modules()]
    module.eval()
    yield
    for layer, mode in modes:
        layer.training = mode


def batches(model: Model, count: int) -> Iterator[slice]:
    values = CPU_VALUES if model.head.weight.is_cpu else GPU_VALUES
    size = max(1, min(MOST_ITEMS, values // math.prod(model.shape[:2])))
    for start in range(0, count, size):
        yield slice(start, start + size)


@exact_kernels()
def encode_rows(
    model: Model, fetch: Callable[[np.ndarray], Batch], rows: np.ndarray, progress: Progress = None
) -> Encoded:
    @torch.inference_mode()
    def encode(part: slice) -> list[np.ndarray | None]:
        batch = model.prepared(fetch(rows[part]))
        posterior = model.posterior(batch)
        code = model.whole_code(posterior.code, batch)
        kl = posterior.kl() if model.latent.stores_kl else None
        measured = (0, code.shape[1] - model.latent.size)  # such latents have no variance and no KL
        logvar, kl = (None if one is None else functional.pad(one, measured) for one in (posterior.logvar, kl))
        if model.classes:
            learnt_kl = model.classes.kl(code, cast(Tensor, logvar))[:, : model.latent.size]
            kl = functional.pad(learnt_kl, measured)
        return [None if one is None else one.float().cpu().numpy() for one in (code, logvar, kl)]

    parts, at_once = list(batches(model, len(rows))), BATCHES_A_ROUND * team_size()
    encoded = []
    for start in range(0, len(parts), at_once):
        own = parts[start : start + at_once]
        encoded += spread(encode, own)
        if progress is not None:
            progress(min(own[-1].stop, len(rows)), len(rows))
    mean, logvar, kl = (None if one[0] is None else np.concatenate(one) for one in zip(*encoded, strict=True))
    return Encoded(cast(np.ndarray, mean), logvar, model.describe(), kl)
