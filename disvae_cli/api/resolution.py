"""What a run's settings come to, once its data is known. No torch is needed for this."""

import hashlib
from dataclasses import replace
from pathlib import Path

from disvae_cli.config import recipes
from disvae_cli.config.run import Config
from disvae_cli.data.dataset import Dataset
from disvae_cli.training.samplers import varying


def resolved(config: Config, dataset: Dataset, items: int) -> Config:
    """Every setting filled in, and every path made absolute so that the run works from any folder."""
    options = dict(config.method_options)
    if options.get("pairs"):
        options["pairs"] = str(Path(options["pairs"]).absolute())
    factors = config.factors and str(Path(config.factors).absolute())
    config = replace(config, data=dataset.source, factors=factors, method_options=options)
    circles = len(varying(dataset.factors)) or 2 if config.entry.latent == "circular" else 0
    return recipes.resolve(config, items, dataset.preprocessing.shape, circles)


def supervision_of(config: Config, dataset: Dataset) -> str:
    if config.entry.batches == "items":
        return ""
    if pairs := config.method_options.get("pairs"):
        from disvae_cli.data.pairs import read_pairs

        return hashlib.sha256(read_pairs(Path(pairs), dataset).tobytes()).hexdigest()
    return "" if dataset.factors is None else hashlib.sha256(dataset.factors.values.tobytes()).hexdigest()
