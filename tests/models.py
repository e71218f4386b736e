"""Small untrained objectives, and batches for them."""

import torch

from disvae_cli.config import recipes
from disvae_cli.config.methods import METHODS, NETWORKS
from disvae_cli.config.training import Config
from disvae_cli.core.batch import Batch
from disvae_cli.core.objective import build_objective
from disvae_cli.records.preprocessing import Preprocessing

ONE = torch.tensor(1.0)
SHAPE = (16, 16, 1)


def make(method, shape=SHAPE, items=1000, **options):
    config = recipes.resolve(Config.from_dict({"method": method, **options}), items, shape, factor_count=2)
    torch.manual_seed(0)
    return build_objective(config, Preprocessing(shape), items)


def batch_for(method, size=8, progress=1.0):
    torch.manual_seed(1)
    views = () if METHODS[method].batches == "items" else (2,)
    x = torch.randint(256, (size, *views, *SHAPE), dtype=torch.uint8)
    return Batch(x=x, progress=torch.tensor(progress), warmth=ONE, shift=torch.rand(size, 2) * 6)


IMAGE_NETWORKS = [name for name in NETWORKS if name != "residual"]
