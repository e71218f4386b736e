"""Small untrained objectives, and batches for them."""

import numpy as np
import torch

from disvae_cli.config.data_options import IN_MEMORY, DataOptions
from disvae_cli.config.methods import METHODS, NETWORKS
from disvae_cli.config.recipes.choice import resolve
from disvae_cli.config.recipes.recipe import DataFacts
from disvae_cli.config.training import Config
from disvae_cli.core.batch import Batch
from disvae_cli.core.objective import build_objective
from disvae_cli.data.load import load_dataset
from disvae_cli.records.forms.pictures import PictureForm
from disvae_cli.records.latents import LabelScale

ONE = torch.tensor(1.0)
SHAPE = (16, 16, 1)


def needs(method, label="factor_0"):
    """The options without which a method cannot run."""
    return {METHODS[method].label: label} if METHODS[method].label else {}


def make(method, shape=SHAPE, items=1000, **options):
    config = resolve(
        Config.from_dict({"method": method, **needs(method), **options}), DataFacts("pictures", items, shape)
    )
    torch.manual_seed(0)
    return build_objective(config, PictureForm(shape, condition=LabelScale("factor_0", 0, 1)), items)


def batch_for(method, size=8, progress=1.0):
    torch.manual_seed(1)
    views = () if METHODS[method].batches == "items" else (2,)
    x = torch.randint(256, (size, *views, *SHAPE), dtype=torch.uint8)
    return Batch(
        x=x, progress=torch.tensor(progress), warmth=ONE, shift=torch.rand(size, 2) * 6, label=torch.randn(size, 1)
    )


IMAGE_NETWORKS = [name for name in NETWORKS if name != "residual"]


def plain_table(columns):
    """The form of a table of numbers that are standardised already."""
    return load_dataset(DataOptions(data=IN_MEMORY), array=np.array([[-1.0] * columns, [1.0] * columns])).preprocessing
