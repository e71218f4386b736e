"""The settings of a training run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from disvae_cli.config.catalog import METHOD_OPTIONS, METHODS, Method
from disvae_cli.config.data_options import DataOptions
from disvae_cli.config.errors import DisvaeError
from disvae_cli.config.option import declared, flag, option, parse_all

PATH_OPTIONS = ("data", "factors", "pairs")
_MODEL, _TRAINING, _RECIPE, _HARDWARE = ({"panel": name} for name in ("Model", "Training", "Recipe", "Hardware"))


@dataclass(frozen=True)
class Config(DataOptions):
    """A run's settings. Those with no default here are chosen by the recipe, from the method and the data."""

    method: str = option(str, "beta-vae", "The objective.", choices=tuple(METHODS), panel="Method")
    recipe: str = option(
        str, "fast", "disvae's own way to train, or the published protocol.", choices=("fast", "paper"), **_RECIPE
    )
    arch: str = option(
        str, None, "The networks.", choices=("burgess", "locatello", "broadcast", "style", "mlp"), **_MODEL
    )
    latents: int = option(int, None, "How many latents. Usually 10.", low=1, high=1024, **_MODEL)
    likelihood: str = option(
        str, None, "The reconstruction loss.", choices=("bernoulli", "gaussian", "laplace"), **_MODEL
    )
    steps: int = option(int, None, "How many updates. The default suits the data.", low=1, high=10**9, **_TRAINING)
    batch_size: int = option(int, None, "Items, or pairs, in a step of one process.", low=1, high=65536, **_TRAINING)
    lr: float = option(float, None, "The learning rate at its peak.", low=0, **_TRAINING)
    seed: int = option(int, 0, "Fixes the initial weights, batches and noise.", low=0, high=2**32 - 1, **_TRAINING)
    holdout: float = option(
        float, 0.0, "The share of items to keep out of training, and report on.", low=0, high=0.9, **_TRAINING
    )
    checkpoint_every: int = option(int, 2000, "Steps between checkpoints.", low=1, **_TRAINING)
    optimiser: str = option(str, None, "What updates the hidden layers.", choices=("muon", "adam"), **_RECIPE)
    lr_schedule: str = option(str, None, "How the learning rate moves.", choices=("trapezoid", "constant"), **_RECIPE)
    warm_up: float = option(
        float, None, "The share of the run after which the penalty has its full weight.", low=0, high=0.7, **_RECIPE
    )
    alignments: int = option(int, None, "How often to rotate the latent axes in a run.", low=0, high=1000, **_RECIPE)
    rings: str = option(
        str, None, "Whether alignment cuts a ring in two latents into an angle.", choices=("cut", "keep"), **_RECIPE
    )
    device: str = option(str, "auto", "Where to compute.", choices=("auto", "cpu", "cuda", "mps"), **_HARDWARE)
    precision: str = option(
        str,
        "auto",
        "auto is bf16 for images, where the hardware has it.",
        choices=("auto", "fp32", "bf16"),
        **_HARDWARE,
    )
    cuda_graph: bool = option(bool, False, "On one CUDA device, replay each step as a graph. Untried.", **_HARDWARE)
    method_options: Mapping[str, Any] = field(default_factory=dict)
    automatic: frozenset[str] = field(default=frozenset(), compare=False)  # what the recipe chose, and not the user

    @property
    def entry(self) -> Method:
        return METHODS[self.method]

    @property
    def title(self) -> str:
        """The method with its options and recipe, for the head of a table."""
        numbers = [f"{name} {value:g}" for name, value in self.method_options.items() if isinstance(value, float)]
        return ", ".join([self.method, *numbers, f"recipe {self.recipe}"])

    def to_dict(self) -> dict[str, Any]:
        """Flat and plain: what config.yaml holds."""
        values = {"method": self.method, **self.method_options, **{name: getattr(self, name) for name in _COMMON}}
        return {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}

    @classmethod
    def from_dict(cls, given: Mapping[str, Any]) -> "Config":
        """Check the given options, and refuse those of other methods."""
        values = parse_all(TRAIN_OPTIONS, given)
        method = values.get("method", cls.method)
        own = METHODS[method].options
        for name in values.keys() & METHOD_OPTIONS.keys() - own.keys():
            users = ", ".join(key for key, entry in METHODS.items() if name in entry.options)
            raise DisvaeError(f"{flag(name)} does not apply to {method}. It is an option of {users}.")
        published = METHODS[method].paper if values.get("recipe") == "paper" else {}
        method_options: dict[str, Any] = {}
        for name, entry in own.items():
            default = entry.default * method_options[entry.follows] if entry.follows else entry.default
            method_options[name] = values.pop(name, published.get(name, default))
        return cls(**values, method_options=method_options)


_COMMON = declared(Config)
TRAIN_OPTIONS = {"method": _COMMON["method"], **METHOD_OPTIONS, **_COMMON}
DEVICE_OPTIONS = {name: _COMMON[name] for name in ("device", "precision")}


def gather(config_file: str | Path | None, flags: Mapping[str, Any]) -> dict[str, Any]:
    """The options that the user gave, unparsed: a flag wins over the config file."""
    given = {name: value for name, value in flags.items() if value is not None}
    if config_file is None:
        return given
    from disvae_cli.config.yaml_file import read_yaml  # --help has no use for yaml

    return {name: value for name, value in read_yaml(Path(config_file)).items() if value is not None} | given
