"""What a model is built from."""

from dataclasses import dataclass

from disvae_cli.config.training import Config
from disvae_cli.records.forms.form import Form


@dataclass(frozen=True)
class Spec:
    config: Config  # resolved
    form: Form
    space: str  # the latent space's name in its catalog
    items: int  # in the training set
