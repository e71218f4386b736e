"""The methods: each one's options, what it needs, and its published protocol. No torch is needed to read this."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from disvae_cli.config.option import Option, flag


@dataclass(frozen=True)
class Method:
    objective: str  # "module:Class" in core/objectives; the class takes the options and `fixed` as keywords
    summary: str
    options: Mapping[str, Option] = field(default_factory=dict)
    fixed: Mapping[str, Any] = field(default_factory=dict)
    latent: Literal["gaussian", "quantised", "circular"] = "gaussian"
    batches: Literal["items", "pairs", "shifts"] = "items"
    smallest_batch: int = 1
    largest_batch: int | None = None
    paper: Mapping[str, Any] = field(default_factory=dict)  # where its protocol departs from recipes.PAPER or `options`
    fast: Mapping[str, Any] = field(default_factory=dict)  # likewise for recipes.FAST


def _weight(default: float, help: str) -> Option:
    return Option(float, default, help, low=0)


_BETA = _weight(4.0, "Weight of the KL term, or of the total correlation in beta-tcvae.")
_GAMMA = _weight(10.0, "Weight of the capacity or total-correlation penalty.")
_LAMBDA_OD = _weight(10.0, "Weight of the covariances between latents.")
_LAMBDA_D = Option(float, 10.0, "Weight of each latent's departure from unit variance.", low=0, follows="lambda_od")
_PAIR_OPTIONS = {
    "beta": _BETA,
    "pairs": Option(str, None, "A table of id pairs to train on, instead of pairs found from labels.", metavar="FILE"),
    "changes": Option(int, 1, "How many factors may differ within a pair found from labels.", low=1),
}

METHODS: dict[str, Method] = {
    "vae": Method("beta_vae:BetaVAE", "The plain evidence lower bound.", fixed={"beta": 1.0}),
    "beta-vae": Method("beta_vae:BetaVAE", "Weights the KL term by beta.", {"beta": _BETA}),
    "cc-vae": Method(
        "cc_vae:CapacityVAE",
        "Holds the KL at a capacity that rises during training.",
        {"gamma": _GAMMA, "capacity": _weight(25.0, "The KL to end on, in nats.")},
        paper={"gamma": 1000.0},
        fast={"warm_up": 0.0},
    ),
    "beta-tcvae": Method(
        "beta_tcvae:BetaTCVAE",
        "Weights only the total correlation within the KL.",
        {"beta": replace(_BETA, default=6.0)},
        smallest_batch=2,
        largest_batch=4096,
    ),
    "factor-vae": Method(
        "factor_vae:FactorVAE",
        "Penalises the total correlation that a discriminator estimates.",
        {"gamma": _GAMMA},
        smallest_batch=2,
    ),
    "dip-vae-i": Method(
        "dip_vae:DipVAE",
        "Pulls the covariance of the means towards the identity.",
        {"lambda_od": _LAMBDA_OD, "lambda_d": _LAMBDA_D},
        fixed={"include_noise": False},
        smallest_batch=2,
    ),
    "dip-vae-ii": Method(
        "dip_vae:DipVAE",
        "Pulls the covariance of the samples towards the identity.",
        {"lambda_od": _LAMBDA_OD, "lambda_d": replace(_LAMBDA_D, default=1.0)},
        fixed={"include_noise": True},
        smallest_batch=2,
    ),
    "ada-gvae": Method(
        "ada_vae:AdaVAE",
        "Learns from pairs, averaging the latents that they seem to share.",
        _PAIR_OPTIONS,
        fixed={"product": False},
        batches="pairs",
        fast={"batch_size": 32},
    ),
    "ada-mlvae": Method(
        "ada_vae:AdaVAE",
        "Learns from pairs, multiplying the posteriors that they seem to share.",
        _PAIR_OPTIONS,
        fixed={"product": True},
        batches="pairs",
        fast={"batch_size": 32},
    ),
    "qlae": Method(
        "qlae:QLAE",
        "An autoencoder whose latents each take one of a few learnt values.",
        {
            "levels": Option(int, 10, "How many values each latent can take.", low=2, high=1024),
            "weight_decay": _weight(1.0, "Decoupled decay of the networks' weights."),
        },
        latent="quantised",
        paper={"arch": "style", "steps": 200_000, "batch_size": 128, "lr": 1e-3, "weight_decay": 0.1},
        fast={"warm_up": 0.0},
    ),
    "lsbd-vae": Method(
        "lsbd_vae:LsbdVAE",
        "Puts each latent on a circle that known transformations rotate.",
        {
            "equivariance": _weight(100.0, "Weight of the equivariance term."),
            "labelled": Option(float, 1.0, "The share of items whose transformations are known.", low=0, high=1),
        },
        latent="circular",
        batches="shifts",
        paper={"steps": 61_500, "batch_size": 50, "lr": 1e-3, "likelihood": "gaussian"},
        fast={"warm_up": 0.0, "arch": "burgess", "steps": 3000, "batch_size": 32},
    ),
}


def _default_text(option: Option) -> str:
    multiple = f" x {flag(option.follows)}" if option.follows else ""
    return "" if option.default is None else f" ({str(option.default).removesuffix('.0')}{multiple})"


def _merged_options() -> dict[str, Option]:
    """One flag for each name, whose help gives every method's default."""
    merged = {}
    for name in dict.fromkeys(name for method in METHODS.values() for name in method.options):
        users = {key: method.options[name] for key, method in METHODS.items() if name in method.options}
        uses = ", ".join(key + _default_text(own) for key, own in users.items())
        first = next(iter(users.values()))
        merged[name] = replace(first, default=None, help=f"{first.help} For {uses}.", panel="Method")
    return merged


METHOD_OPTIONS = _merged_options()
