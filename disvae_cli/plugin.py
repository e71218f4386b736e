"""Everything that a plug-in needs. See docs/plugins.md."""

from disvae_cli.config.catalog import Method, Metric, Network, Score, Space, Term
from disvae_cli.config.option import Option
from disvae_cli.config.plugins import register
from disvae_cli.core.batch import Batch
from disvae_cli.core.networks.parts import Shapes
from disvae_cli.core.objective import Forward, Group, Loss, Objective
from disvae_cli.core.spaces.base import LatentSpace, Posterior
from disvae_cli.core.spaces.gaussian import GaussianPosterior
from disvae_cli.core.spec import Spec
from disvae_cli.records.latents import Latent

__all__ = [
    "Batch",
    "Forward",
    "GaussianPosterior",
    "Group",
    "Latent",
    "LatentSpace",
    "Loss",
    "Method",
    "Metric",
    "Network",
    "Objective",
    "Option",
    "Posterior",
    "Score",
    "Shapes",
    "Space",
    "Spec",
    "Term",
    "register",
]
