"""What a run's settings come to, once its data is known. No torch is needed for this."""

import hashlib
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from disvae_cli.config.data_options import DATA_OPTIONS
from disvae_cli.config.errors import DisvaeError, Progress, notes
from disvae_cli.config.methods import METHODS
from disvae_cli.config.option import flag
from disvae_cli.config.recipes.choice import change_of_recipe, resolve
from disvae_cli.config.recipes.recipe import DataFacts
from disvae_cli.config.studies import is_rule
from disvae_cli.config.training import INCIDENTAL, Config, train_options
from disvae_cli.data.dataset import Dataset
from disvae_cli.data.rows import random_rows
from disvae_cli.data.supervision import guide_labels
from disvae_cli.records.forms.pictures import PictureForm
from disvae_cli.records.forms.table import FeatureForm
from disvae_cli.runs.features import load_items
from disvae_cli.runs.run import Run, open_run
from disvae_cli.training.samplers import varying

STRUCTURE = ("arch", "latents", "features", "covariates", "pose")  # the settings that give the weights their shapes


def resolved(config: Config, dataset: Dataset, rows: np.ndarray) -> Config:
    """Every setting filled in, and every path made absolute so that the run works from any folder."""
    form, options = dataset.preprocessing, dict(config.method_options)
    if options.get("pairs"):
        options["pairs"] = str(Path(options["pairs"]).absolute())
    factors = config.factors and str(Path(config.factors).absolute())
    features = form.features["model"] if isinstance(form, FeatureForm) else None
    config = replace(config, data=dataset.source, factors=factors, features=features, method_options=options)
    facts = data_facts(config, dataset, rows)
    change, config = change_of_recipe(config, facts), resolve(config, facts)
    if change:
        notes.info(change)
    return config


def data_facts(config: Config, dataset: Dataset, rows: np.ndarray) -> DataFacts:
    form = dataset.preprocessing
    facts = DataFacts(form.kind, len(rows), form.shape, has_counts=form.has_counts)
    if config.entry.batches == "shifts" and (count := len(varying(dataset.factors))):
        facts = replace(facts, factor_count=count)
    if not isinstance(form, PictureForm):
        return replace(facts, explainable=form.shape[0])
    pixels = _some_pictures(dataset, rows)
    is_two_tone = bool(((pixels == 0) | (pixels == 255)).all())
    return replace(facts, is_two_tone=is_two_tone, explainable=_explainable(pixels / np.float32(255)))


def _some_pictures(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    count = max(16, min(256, (1 << 22) // math.prod(dataset.preprocessing.shape)))
    return dataset.items[rows[random_rows(len(rows), count, seed=0)]]


def _explainable(pixels: np.ndarray) -> float:
    """The Bernoulli loss of the mean image, less that of a perfect copy, in nats."""

    def entropy(shares: np.ndarray) -> float:
        return -float(sum((part * np.log(part + 1e-9)).sum(dtype=np.float64) for part in (shares, 1 - shares)))

    return entropy(pixels.mean(0)) - entropy(pixels) / len(pixels)


def supervision_of(config: Config, dataset: Dataset, rows: np.ndarray) -> str:
    """A fingerprint of whatever the labels decide in training."""
    if is_rule(config.correlate) or is_rule(config.withhold):
        return hashlib.sha256(rows.tobytes() + _labels_used(config, dataset).encode()).hexdigest()
    return _labels_used(config, dataset)


def _labels_used(config: Config, dataset: Dataset) -> str:
    given = [guide_labels(config, dataset)[1]] if config.guide else []
    content = b"".join(part.tobytes() for part in [*given, *dataset.extras.values()])
    paired = _pairing(config, dataset)
    return hashlib.sha256(content + paired.encode()).hexdigest() if content else paired


def _pairing(config: Config, dataset: Dataset) -> str:
    if config.entry.batches == "items":
        return ""
    if pairs := config.method_options.get("pairs"):
        from disvae_cli.data.labels import read_pairs

        return hashlib.sha256(read_pairs(Path(pairs), dataset).tobytes()).hexdigest()
    return "" if dataset.factors is None else hashlib.sha256(dataset.factors.values.tobytes()).hexdigest()


def inherited(given: dict[str, Any]) -> dict[str, Any]:
    """With --init, the options that the user leaves out are those that they chose for that run."""
    if not (init := given.get("init")):
        return given
    run = open_run(init[0] if isinstance(init, list) else init)
    config, stored = run.config, run.config.to_dict()
    for name in STRUCTURE:
        if (
            name in given
            and given[name] != [stored[name]]
            and train_options()[name].parse(name, given[name]) != getattr(config, name)
        ):
            raise DisvaeError(f"--init takes the weights of {run.name}, so {flag(name)} must stay {stored[name]}.")
    dropped = {
        "init",
        "seed",
        *INCIDENTAL,
        "precision",
        *(config.automatic - {*STRUCTURE, "likelihood", "prior", *config.method_options}),
    }
    if given.get("data", config.data) != config.data:
        dropped |= {*DATA_OPTIONS, "pairs"}
    if given.get("method", config.method) != config.method:
        dropped |= set(getattr(METHODS.get(config.method), "options", config.method_options))
    kept = {name: value for name, value in stored.items() if name not in dropped and value is not None}
    if any(latent.kind == "radius" for latent in run.latents):
        given = given | {"rings": "cut"}
    return kept | given | {"init": str(run.path.absolute())}


def starting_run(config: Config) -> Run | None:
    return open_run(config.init) if config.init else None


def training_data(config: Config, earlier: Run | None, array: np.ndarray | None, progress: Progress) -> Dataset:
    """In the form that the weights of an earlier run expect, if there is one."""
    dataset = load_items(config, config, earlier.preprocessing if earlier else None, array, progress, config.holdout)
    if earlier and dataset.foreign and dataset.fingerprint != earlier.fingerprint:
        raise DisvaeError(f"{dataset.source} is not in the units of {earlier.name}: {dataset.foreign}. Convert it.")
    return dataset
