"""The built-in methods, latent spaces and networks: their options, what they need, and their published protocols."""

from dataclasses import replace
from typing import Any

from disvae_cli.config.catalog import Method, Network, Space, Term, enter
from disvae_cli.config.option import Option

_OBJECTIVES, _SPACES = "disvae_cli.core.objectives.", "disvae_cli.core.spaces."


def _weight(default: float, help: str) -> Option:
    return Option(float, default, help, low=0)


_BETA = _weight(4.0, "Weight of the KL term, or of the total correlation in beta-tcvae.")
_GAMMA = _weight(10.0, "Weight of the capacity or total-correlation penalty.")
_CAPACITY = _weight(25.0, "The KL of the Gaussian latents to end on, in nats.")
_LAMBDA_OD = _weight(10.0, "Weight of the covariances between latents.")
_LAMBDA_D = Option(float, 1.0, "Weight of each latent's departure from unit variance.", low=0, follows="lambda_od")
_LEVELS = Option(int, 32, "How many values each latent can take.", low=2, high=1024)
_START_BETA = _weight(4.0, "Weight of the KL before the latents are rounded. The default suits the data.")
_PAIR_OPTIONS = {
    "beta": _BETA,
    "pairs": Option(str, None, "A table of id pairs to train on, instead of pairs found from labels.", metavar="FILE"),
    "changes": Option(int, 1, "How many factors may differ within a pair found from labels.", low=1),
}


def _joint_weights(explainable: float) -> dict[str, Any]:
    """The paper's suit MNIST. With less to explain, they put every item in one class, or fill the Gaussians first."""
    return {} if explainable >= 200 else {"gamma": float(f"{explainable / 10:.2g}"), "capacity": 0.0}


enter(
    Method("vae", _OBJECTIVES + "beta_vae:BetaVAE", "The plain evidence lower bound.", fixed={"beta": 1.0}),
    Method("beta-vae", _OBJECTIVES + "beta_vae:BetaVAE", "Weights the KL term by beta.", {"beta": _BETA}),
    Method(
        "cc-vae",
        _OBJECTIVES + "cc_vae:CapacityVAE",
        "Holds the KL at a capacity that rises during training.",
        {"gamma": _GAMMA, "capacity": _CAPACITY},
        paper={"gamma": 1000.0},
        fast={"warm_up": 0.0},
    ),
    Method(
        "beta-tcvae",
        _OBJECTIVES + "beta_tcvae:BetaTCVAE",
        "Weights only the total correlation within the KL.",
        {"beta": replace(_BETA, default=6.0)},
        smallest_batch=2,
        largest_batch=4096,
    ),
    Method(
        "factor-vae",
        _OBJECTIVES + "factor_vae:FactorVAE",
        "Penalises the total correlation that a discriminator estimates.",
        {"gamma": _GAMMA},
        smallest_batch=2,
    ),
    Method(
        "dip-vae-i",
        _OBJECTIVES + "dip_vae:DipVAE",
        "Pulls the covariance of the means towards the identity.",
        {"lambda_od": _LAMBDA_OD, "lambda_d": replace(_LAMBDA_D, default=0.1)},
        fixed={"include_noise": False},
        paper={"lambda_d": 10.0},
        smallest_batch=2,
    ),
    Method(
        "dip-vae-ii",
        _OBJECTIVES + "dip_vae:DipVAE",
        "Pulls the covariance of the samples towards the identity.",
        {"lambda_od": _LAMBDA_OD, "lambda_d": _LAMBDA_D},
        fixed={"include_noise": True},
        smallest_batch=2,
    ),
    Method(
        "ada-gvae",
        _OBJECTIVES + "ada_vae:AdaVAE",
        "Learns from pairs, averaging the latents that they seem to share.",
        _PAIR_OPTIONS,
        fixed={"product": False},
        batches="pairs",
        fast={"batch_size": 32},
    ),
    Method(
        "ada-mlvae",
        _OBJECTIVES + "ada_vae:AdaVAE",
        "Learns from pairs, multiplying the posteriors that they seem to share.",
        _PAIR_OPTIONS,
        fixed={"product": True},
        batches="pairs",
        fast={"batch_size": 32},
    ),
    Method(
        "qlae",
        _OBJECTIVES + "qlae:QLAE",
        "An autoencoder whose latents each take one of a few learnt values.",
        {
            "levels": _LEVELS,
            "start_beta": _START_BETA,
            "weight_decay": _weight(0.1, "Decoupled decay of the networks' weights."),
        },
        latent="quantised",
        paper={"arch": "style", "steps": 200_000, "batch_size": 128, "lr": 1e-3, "levels": 10},
        fast={"warm_up": 0.7},
    ),
    Method(
        "tripod",
        _OBJECTIVES + "tripod:Tripod",
        "Quantised latents that are kept independent, and from interacting in the decoder.",
        {
            "levels": _LEVELS,
            "lambda_m": _weight(1e-4, "Weight of the latents' multi-information."),
            "lambda_h": _weight(1e-4, "Weight of the Hessian penalty."),
            "start_beta": _START_BETA,
            "hessian_items": Option(int, 2, "For how many items of a batch the Hessian penalty is taken.", low=1),
        },
        latent="fixed-levels",
        smallest_batch=2,
        largest_batch=4096,
        paper={"arch": "style", "steps": 250_000, "lr": 2e-4, "lambda_h": 1e-2, "hessian_items": 64, "levels": 12},
        fast={"warm_up": 0.7},
    ),
    Method(
        "lsbd-vae",
        _OBJECTIVES + "lsbd_vae:LsbdVAE",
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
    Method(
        "joint-vae",
        _OBJECTIVES + "joint_vae:JointVAE",
        "Class latents beside Gaussian ones, each kind held at a capacity that rises during training.",
        {
            "gamma": replace(_GAMMA, default=30.0),
            "capacity": replace(_CAPACITY, default=5.0),
            "classes": Option(int, 10, "How many classes a class latent has.", low=2, high=256),
            "class_latents": Option(int, 1, "How many of the latents, the last ones, are classes.", low=1),
        },
        latent="joint",
        paper={"arch": "burgess", "steps": 94_000, "lr": 5e-4},
        fast={"warm_up": 0.0},
        table={"optimiser": "adam", "batch_size": 256, "lr": 3e-3},
        suited=_joint_weights,
    ),
    Method(
        "ivae",
        _OBJECTIVES + "ivae:IVAE",
        "The evidence lower bound, under a prior that depends on a label.",
        {
            "condition": Option(str, None, "The label that the prior depends on.", metavar="LABEL"),
            "beta": replace(_BETA, default=1.0),
        },
        latent="conditional",
        label="condition",
        # With squared errors, this beta is the bound for a decoder whose noise has a variance of 0.005.
        table={"beta": 0.01, "warm_up": 0.0, "steps": 2000, "batch_size": 256, "lr": 5e-3},
    ),
)
enter(
    Space("gaussian", _SPACES + "gaussian:Gaussian", aligned="throughout"),
    Space("learnt-prior", _SPACES + "learnt_prior:LearntPrior", aligned="throughout"),
    Space("quantised", _SPACES + "quantised:Quantised", aligned="before rounding"),
    Space("fixed-levels", _SPACES + "quantised:Quantised", aligned="before rounding", fixed={"is_bounded": True}),
    Space("circular", _SPACES + "circular:Circular"),
    Space("joint", _OBJECTIVES + "joint_vae:Joint", aligned="throughout"),
    Space("conditional", _OBJECTIVES + "ivae:Conditional", aligned="by label"),
)
enter(
    Network("burgess", "disvae_cli.core.networks.convolutional:burgess"),
    Network("locatello", "disvae_cli.core.networks.convolutional:locatello"),
    *(
        Network(name, f"disvae_cli.core.networks.{name}:{name}")
        for name in ("broadcast", "mosaic", "style", "mlp", "residual")
    ),
)
enter(
    Term(
        "guide", "disvae_cli.core.steering.guide:Guide", options={"guide_weight": _weight(1.0, "Weight of the labels.")}
    ),
    Term(
        "covariates",
        "disvae_cli.core.steering.covariates:Unrelated",
        options={"covariate_weight": _weight(1.0, "Weight of the latents' dependence on the covariates.")},
    ),
)
METHODS, NETWORKS, SPACES, TERMS = Method.catalog, Network.catalog, Space.catalog, Term.catalog
