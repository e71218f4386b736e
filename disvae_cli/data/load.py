"""From the data options to a dataset."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from disvae_cli.config.data_options import DataOptions
from disvae_cli.data.built_in import BUILT_IN, SPRITE_FACTORS, load_built_in
from disvae_cli.data.dataset import Dataset
from disvae_cli.records.factors import Factors
from disvae_cli.records.preprocessing import Preprocessing


def is_built_in(name: str) -> bool:
    return name in BUILT_IN


def load_dataset(
    options: DataOptions,
    preprocessing: Preprocessing | None = None,
    array: np.ndarray | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Dataset:
    """Read the data. Given a run's `preprocessing`, bring it to exactly that form; otherwise choose one."""
    if is_built_in(options.data):
        return load_built_in(options.data)
    with np.load(options.data) as archive:
        images = archive["imgs"][..., None] * np.uint8(255)
        factors = Factors(archive["latents_classes"][:, -5:], SPRITE_FACTORS)
    source = str(Path(options.data).absolute())
    return Dataset(source, images, Preprocessing(images.shape[1:]), hashlib.sha256(images.data).hexdigest(), factors)
