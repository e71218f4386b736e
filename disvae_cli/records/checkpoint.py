"""What a checkpoint holds."""

import json
import zlib
from dataclasses import dataclass, fields
from pathlib import Path
from typing import get_origin

import numpy as np

from disvae_cli.config.training import Config
from disvae_cli.records.forms.form import Form
from disvae_cli.records.latents import Latent

Arrays = dict[str, np.ndarray]
TRACKED = "scores/"  # starts the names, in the history, of the scores taken during training


@dataclass(frozen=True)
class Facts:
    """What a checkpoint says of its training, besides the settings."""

    step: int
    items: int  # that were trained on
    fingerprint: str  # of the data
    supervision: str  # a fingerprint of the labels or pairs, for the methods that train on them
    seconds: float  # of training, over all sessions
    device: str
    precision: str
    world_size: int
    versions: dict[str, str]
    terms: dict[str, float]  # of the objective, on a sample of the training items; none after `align`
    space: str  # the name of its latent space, which a run needs even without its method's plug-in
    plugin_source: str = ""  # a digest, if any part of it came from a plug-in
    is_linear: bool = False  # the model is PCA, by request or because the networks did no better
    aligned_afterwards: bool = False
    weights_id: str = ""  # as it was before a migration, so that the run still knows its codes and scores
    own_model: bool = False  # a plug-in's method changed the model, which so cannot be built without it

    def check(self) -> None:
        """Raises TypeError or ValueError for what no run could have written."""
        for entry in fields(self):
            if not isinstance(getattr(self, entry.name), get_origin(entry.type) or entry.type):  # type: ignore[arg-type]
                raise TypeError(f"its '{entry.name}' is of the wrong type")
        if min(self.step, self.items, self.seconds) <= 0 or not np.isfinite(list(self.terms.values())).all():
            raise ValueError("its counts are impossible")


@dataclass(frozen=True, repr=False)
class Checkpoint:
    path: Path
    config: Config
    preprocessing: Form
    facts: Facts
    latents: tuple[Latent, ...]
    arrays: dict[str, Arrays]  # by group


def checksum(array: np.ndarray) -> int:
    return zlib.crc32(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


def weights_id(step: int, weights: Arrays) -> str:
    checksums = {name: checksum(weight) for name, weight in weights.items()}
    return f"{step}-{zlib.crc32(json.dumps(checksums, sort_keys=True).encode()):08x}"
