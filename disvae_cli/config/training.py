"""The settings of a training run."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from disvae_cli.config.catalog import Entry, Method, merged_options
from disvae_cli.config.data_options import DataOptions
from disvae_cli.config.errors import DisvaeError
from disvae_cli.config.methods import METHODS, NETWORKS, SPACES, TERMS
from disvae_cli.config.option import Option, declared, flag, option, parse_all
from disvae_cli.config.scores import choose_scores
from disvae_cli.config.studies import is_rule, parse_correlation, parse_region

RECIPE_NAMES = ("fast", "paper", "linear", "table", "plain-table", "pictures", "two-tone")
PATH_OPTIONS = ("data", "factors", "pairs")
# These say how a run is carried out, not which run it is.
INCIDENTAL = ("device", "cuda_graph", "checkpoint_every", "evaluate_every", "track", "tensorboard")
_MODEL, _TRAINING, _RECIPE, _HARDWARE, _STEERING, _STUDIES = (
    {"panel": name} for name in ("Model", "Training", "Recipe", "Hardware", "Steering", "Studies")
)
POSES = {
    "rotation": ("rotation",),
    "shift": ("shift_x", "shift_y"),
    "scale": ("scale",),
    "flip": ("flip",),
}  # and their latents


@dataclass(frozen=True)
class Config(DataOptions):
    """A run's settings. Those with no default here are chosen by the recipe, from the method and the data."""

    method: str = option(str, "beta-vae", "The objective.", panel="Method")
    terms: tuple[str, ...] = option(tuple, (), "Terms from a plug-in, to add to the loss.", panel="Method")
    recipe: str = option(
        str,
        "fast",
        "How to train. fast picks a recipe that suits the data, paper is the published protocol, and linear "
        "is PCA with aligned axes.",
        choices=RECIPE_NAMES,
        **_RECIPE,
    )
    arch: str = option(str, None, "The networks.", **_MODEL)
    guide: tuple[str, ...] = option(tuple, (), "Give each of these labels a latent, with its name.", **_STEERING)
    guide_items: int | None = option(int, None, "Use the labels of only this many random items.", low=1, **_STEERING)
    covariates: tuple[str, ...] = option(
        tuple, (), "Known nuisances, such as a batch, to keep out of the latents.", **_STEERING
    )
    pose: tuple[str, ...] = option(
        tuple,
        (),
        f"Any of {', '.join(POSES)}: these get latents of their own, and the others ignore them.",
        **_STEERING,
    )
    features: str | None = option(
        str,
        None,
        "Learn from a frozen vision model's features: a Hugging Face name, or a folder.",
        metavar="MODEL",
        **_MODEL,
    )
    init: str | None = option(str, None, "Start from this run's weights and settings.", metavar="RUN", **_MODEL)
    latents: int = option(int, None, "How many latents. Usually 10.", low=1, high=1024, **_MODEL)
    likelihood: str = option(
        str,
        None,
        "The reconstruction loss.",
        choices=("bernoulli", "gaussian", "laplace", "learnt", "counts"),
        **_MODEL,
    )
    prior: str = option(
        str, None, "The standard normal, or a shape learnt for each latent.", choices=("normal", "learnt"), **_RECIPE
    )
    steps: int = option(int, None, "How many updates. The default suits the data.", low=1, high=10**9, **_TRAINING)
    batch_size: int = option(int, None, "Items, or pairs, in a step of one process.", low=1, high=65536, **_TRAINING)
    lr: float = option(float, None, "The learning rate at its peak.", low=0, **_TRAINING)
    seed: int = option(int, 0, "Fixes the initial weights, batches and noise.", low=0, high=2**32 - 1, **_TRAINING)
    holdout: float | None = option(
        float,
        None,
        "The share of items to keep out of training, and report on. Default: a tenth, up to 1,000 items; none with "
        "--recipe paper.",
        low=0,
        high=0.9,
        **_TRAINING,
    )
    subsample: float | None = option(
        float, None, "Train on only this share of the training items, drawn at random.", low=0, high=1, **_STUDIES
    )
    subsample_seed: int = option(int, 0, "Fixes the items that --subsample draws.", low=0, high=2**32 - 1, **_STUDIES)
    correlate: str | None = option(
        str, None, "Train where two factors go together, as in scale~posX=0.8.", metavar="RULE", **_STUDIES
    )
    withhold: str | None = option(
        str, None, "Keep a region out of training, as in 'shape=heart and posX>50%'.", metavar="RULE", **_STUDIES
    )
    evaluate_every: int | None = option(int, None, "Score the model every so many steps.", low=1, **_STUDIES)
    track: tuple[str, ...] = option(tuple, (), "What --evaluate-every scores. Default: mig,explained.", **_STUDIES)
    tensorboard: bool = option(bool, False, "Write TensorBoard logs into the run folder.", **_STUDIES)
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
    method_options: Mapping[str, Any] = field(default_factory=dict)  # also those of its networks and terms
    automatic: frozenset[str] = field(default=frozenset(), compare=False)  # what the recipe chose, and not the user

    @property
    def entry(self) -> Method:
        return METHODS[self.method]

    @property
    def space(self) -> str:
        """The name of its latent space."""
        return "learnt-prior" if self.prior == "learnt" else self.entry.latent

    @property
    def condition(self) -> str | None:
        """The label that its method asks for in each batch."""
        entry = METHODS.get(self.method)
        return self.method_options.get(entry.label) if entry and entry.label else None

    @property
    def labels_used(self) -> tuple[str, ...]:
        """Those that the user named for training to see."""
        return (*self.guide, *self.covariates, *filter(None, [self.condition]))

    @property
    def added_terms(self) -> tuple[str, ...]:
        return (*self.terms, *(name for name in ("guide", "covariates") if getattr(self, name)))

    @property
    def pose_latents(self) -> tuple[str, ...]:
        """They come last in the code."""
        return tuple(name for pose, names in POSES.items() if pose in self.pose for name in names)

    @property
    def supervision(self) -> list[str]:
        """What it knew besides the items."""
        words = {"guided by": self.guide, "given": self.covariates, "apart from": self.pose}
        return [f"{word} {' and '.join(names)}" for word, names in words.items() if names]

    def parts(self) -> dict[str, Entry | None]:
        """Its method, latent space, networks and terms. An entry is None if its plug-in is not loaded."""
        parts: dict[str, Entry | None] = {f"the method {self.method}": METHODS.get(self.method)}
        if self.method in METHODS:
            parts[f"the latent space {self.entry.latent}"] = SPACES.get(self.entry.latent)
        if self.arch:
            parts[f"the networks {self.arch}"] = NETWORKS.get(self.arch)
        return parts | {f"the term {name}": TERMS.get(name) for name in self.added_terms}

    @property
    def is_built_in(self) -> bool:
        return all(part and part.is_built_in for part in self.parts().values())

    @property
    def plugin_source(self) -> str:
        """A digest of the source of its parts that are not built in, or "" if they all are."""
        sources = "".join(part.source for part in self.parts().values() if part)
        return hashlib.sha256(sources.encode()).hexdigest()[:8] if sources else ""

    def to_dict(self) -> dict[str, Any]:
        """Flat and plain: what config.yaml holds."""
        values = {"method": self.method, **self.method_options, **{name: getattr(self, name) for name in _COMMON}}
        return {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}

    @classmethod
    def from_dict(cls, given: Mapping[str, Any]) -> Config:
        """Check the given options, and refuse those of other methods."""
        values = parse_all(train_options(), given)
        config = cls(**{name: values.pop(name) for name in list(values) if name in _COMMON})
        config.require_plugins()
        config._check_studies()
        own = config.own_options()
        if foreign := sorted(values.keys() - own.keys()):
            name = foreign[0]
            raise DisvaeError(f"{flag(name)} does not apply to {config.method}. It is an option of {users_of(name)}.")
        chosen, published = parse_all(own, values), {}
        if config.entry.label and not chosen.get(config.entry.label):
            raise DisvaeError(f"{config.method} needs a label. Name one with {flag(config.entry.label)}.")
        if config.recipe == "paper":  # which trains on every item
            config, published = replace(config, holdout=config.holdout or 0.0), dict(config.entry.paper)
        options: dict[str, Any] = {}
        for name, entry in own.items():
            default = published.get(name, entry.default)
            options[name] = chosen.get(name, default * options[entry.follows] if entry.follows else default)
        return replace(config, method_options=options, automatic=frozenset(own.keys() - values.keys()))

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Config:
        """A saved run's, whose plug-ins need not be loaded. Their options are then taken as they are."""
        config = cls(**parse_all(_COMMON, {name: stored.get(name) for name in _COMMON}))
        if not all(re.fullmatch(r"[\w.-]+", name) for name in (config.method, config.arch, *config.terms)):
            raise ValueError("no entry has such a name")
        own, options = config.own_options(), {name: value for name, value in stored.items() if name not in _COMMON}
        return replace(config, method_options=options | parse_all(own, {name: options.get(name) for name in own}))

    def _check_studies(self) -> None:
        if is_rule(self.correlate):
            parse_correlation(str(self.correlate))
        if is_rule(self.withhold):
            parse_region(str(self.withhold), "--withhold")
        if self.track and not self.evaluate_every:
            raise DisvaeError("--track needs --evaluate-every.")
        choose_scores(self.track, "--track")
        if self.tensorboard and find_spec("tensorboard") is None:
            raise DisvaeError("--tensorboard needs the tensorboard extra. Install it with: pip install tensorboard")

    def own_options(self) -> dict[str, Option]:
        return {name: one for part in self.parts().values() if part for name, one in part.options.items()}

    def require_plugins(self) -> None:
        if missing := [name for name, part in self.parts().items() if part is None]:
            raise DisvaeError(
                f"This needs {' and '.join(missing)}, which disvae does not have built in. "
                "Load the plug-in with --plugin FILE, or install its package."
            )


_COMMON = declared(Config)
DEVICE_OPTIONS = {name: _COMMON[name] for name in ("device", "precision")}


def entry_options() -> dict[str, Option]:
    return merged_options(_all_parts(), "Method")


def train_options() -> dict[str, Option]:
    """Asked for anew each time, since a plug-in adds to them."""
    choices: dict[str, Iterable[str]] = {
        "method": METHODS,
        "terms": [name for name, term in TERMS.items() if not term.is_built_in],
        "arch": NETWORKS,
    }
    named = {name: replace(_COMMON[name], choices=tuple(catalog)) for name, catalog in choices.items()}
    return {"method": named["method"], **entry_options(), **_COMMON} | named


def users_of(option: str) -> str:
    return ", ".join(part.name for part in _all_parts() if option in part.options)


def _all_parts() -> list[Entry]:
    return [*METHODS.values(), *SPACES.values(), *NETWORKS.values(), *TERMS.values()]


def gather(config_file: str | Path | None, flags: Mapping[str, Any]) -> dict[str, Any]:
    """The options that the user gave, unparsed: a flag wins over the config file."""
    given = {name: value for name, value in flags.items() if value is not None}
    if config_file is None:
        return given
    from disvae_cli.config.yaml_file import read_yaml  # --help has no use for yaml

    return {name: value for name, value in read_yaml(Path(config_file)).items() if value is not None} | given
