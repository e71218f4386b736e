"""Everything that a plug-in needs. See docs/plugins.md."""

from disvae_cli.config.catalog import Method, Metric, Network, Score, Term
from disvae_cli.config.option import Option
from disvae_cli.config.plugins import register
from disvae_cli.core.batch import Batch
from disvae_cli.core.model import Spec
from disvae_cli.core.networks.parts import Shapes
from disvae_cli.core.objective import Forward, Group, Loss, Objective

__all__ = [
    "Batch",
    "Forward",
    "Group",
    "Loss",
    "Method",
    "Metric",
    "Network",
    "Objective",
    "Option",
    "Score",
    "Shapes",
    "Spec",
    "Term",
    "register",
]
