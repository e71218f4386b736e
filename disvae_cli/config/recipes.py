"""Recipes: named sets of defaults that fill in whatever the user left open."""

import math
from dataclasses import replace
from typing import Any

from disvae_cli.config.errors import DisvaeError, suggestion
from disvae_cli.config.methods import NETWORKS
from disvae_cli.config.option import flag
from disvae_cli.config.training import POSES, Config

# Locatello et al. (2019), with none of our additions.
PAPER: dict[str, Any] = {
    "arch": "locatello",
    "steps": 300_000,
    "batch_size": 64,
    "lr": 1e-4,
    "optimiser": "adam",
    "lr_schedule": "constant",
    "warm_up": 0.0,
    "alignments": 0,
    "rings": "keep",
    "prior": "normal",
}
POSE_STEPS = 4000  # with the pose taken out, far less is left to learn
FAST: dict[str, Any] = {
    "arch": "broadcast",
    "steps": 14_000,
    "batch_size": 64,
    "lr": 2e-3,
    "optimiser": "muon",
    "lr_schedule": "trapezoid",
    "warm_up": 0.25,
    "alignments": 20,
    "rings": "cut",
    "prior": "normal",
}
# For pictures of only black and white. Twice the batch halves the share of a step that one core must do alone.
TWO_TONE: dict[str, Any] = FAST | {"arch": "mosaic", "steps": 5600, "batch_size": 128, "lr": 6e-3, "warm_up": 0.4}
# For a table, unless the user has asked for a penalty or a loss of the papers.
TABLE: dict[str, Any] = FAST | {
    "arch": "residual",
    "batch_size": 128,
    "lr": 3e-3,
    "optimiser": "adam",
    "warm_up": 0.7,
    "alignments": 18,
    "prior": "learnt",
}
TABLE_LIKELIHOODS = ("learnt", "counts")
TABLE_EPOCHS, TABLE_STEPS, COUNT_STEPS = 200, (600, 4000), 1500
OUR_ADDITIONS = ("optimiser", "lr_schedule", "warm_up", "alignments", "rings", "prior")
DEFAULT_LATENTS = 10
NATS_PER_BETA, LEAST_BETA, MOST_BETA = 100, 0.01, 4.0
FOLLOW_LENGTH = ("alignments", "rings")  # the recipe's choices that depend on --steps

# These bound the size of a model, at about 250 million weights, and of a batch.
MAX_SIDE, MAX_IMAGE_VALUES, MAX_MLP_VALUES, MAX_BATCH_VALUES = 1024, 1 << 22, 100_000, 1 << 28


def fast_steps(items: int) -> int:
    """A small set is soon learnt, and then learnt by heart, so the run grows with the root of its size."""
    return max(200, 100 * round(math.sqrt(items) / 2))


def resolve(
    config: Config,
    items: int,
    shape: tuple[int, ...],
    factor_count: int,
    counts: bool = False,
    is_two_tone: bool = False,
) -> Config:
    """Fill in the open settings for `items` training items, and refuse those that cannot work together."""
    entry = config.entry
    if config.recipe == "paper":
        chosen = PAPER | {name: value for name, value in entry.paper.items() if name not in entry.options}
    elif len(shape) == 1 and _leaves_table_open(config):
        steps = min(max(100 * round(TABLE_EPOCHS * items / TABLE["batch_size"] / 100), TABLE_STEPS[0]), TABLE_STEPS[1])
        likelihood = config.likelihood or ("counts" if counts else "learnt")
        # Counts are noisy, so there is little fine detail to wait for.
        chosen = TABLE | {
            "steps": min(steps, COUNT_STEPS) if likelihood == "counts" else steps,
            "likelihood": likelihood,
        }
        chosen |= {"warm_up": 0.0} if config.init else {}
        if "beta" in config.automatic:
            config = replace(config, method_options={**config.method_options, "beta": 1.0})
    elif config.arch == "mosaic" or (is_two_tone and _leaves_pictures_open(config)):
        chosen = TWO_TONE | dict(entry.fast)
        chosen["batch_size"] = 2 * entry.fast.get("batch_size", FAST["batch_size"])
        chosen["steps"] = min(TWO_TONE["steps"], max(200, fast_steps(items) // 2))
    else:
        chosen = FAST | dict(entry.fast)
        chosen["steps"] = min(chosen["steps"], fast_steps(items), POSE_STEPS if config.pose else chosen["steps"])
    chosen.setdefault("likelihood", "bernoulli")
    if len(shape) == 1 and chosen["arch"] != "residual":
        chosen |= {"arch": "mlp", "likelihood": "gaussian"}
    if entry.latent == "circular" or (entry.latent == "quantised" and config.warm_up == 0):
        chosen["alignments"] = 0
    chosen["latents"] = (
        factor_count if entry.latent == "circular" else DEFAULT_LATENTS + len(config.guide) + len(config.pose_latents)
    )
    # Alignment's cost grows with the pairs of latents. This spacing holds it to a few per cent of the run.
    steps, latents = config.steps or chosen["steps"], config.latents or DEFAULT_LATENTS
    spacing = (
        max(60, latents**2 // 2)
        if chosen["arch"] == "residual"
        else max(500, 5 * latents**2) // (2 if chosen["arch"] == "mosaic" else 1)
    )
    chosen["alignments"] = min(chosen["alignments"], steps // spacing)
    if entry.latent != "gaussian" or not (chosen["alignments"] if config.alignments is None else config.alignments):
        chosen["rings"] = "keep"
    chosen = {name: value for name, value in chosen.items() if getattr(config, name) is None}
    config = replace(config, **chosen, automatic=config.automatic | chosen.keys())
    check(config, shape)
    return config


def _leaves_pictures_open(config: Config) -> bool:
    """Its learning rate is too high for Adam, and for a plug-in's method it is untried."""
    is_usual = config.entry.is_built_in and "arch" not in config.entry.fast and config.optimiser != "adam"
    return config.arch is None and is_usual and not config.told


def _leaves_table_open(config: Config) -> bool:
    if config.method not in ("beta-vae", "vae") or config.arch not in (None, "residual"):
        return False
    if config.likelihood is None:
        return config.method == "vae" or "beta" in config.automatic
    return config.likelihood in TABLE_LIKELIHOODS


def suited_beta(explainable: float) -> float:
    """From the nats by which a perfect model would beat the mean image.

    With few, a high beta collapses every latent.
    """
    return float(f"{min(max(explainable / NATS_PER_BETA, LEAST_BETA), MOST_BETA):.2g}")


def stretched(config: Config, steps: int) -> Config:
    """A resolved config at another length. What the recipe chose for the old one is open again."""
    if steps == config.steps:
        return config
    reopened: dict[str, Any] = dict.fromkeys(config.automatic.intersection(FOLLOW_LENGTH))
    if config.entry.latent != "gaussian":  # whether it has a soft start is for good
        reopened.clear()
    if config.rings == "cut":  # a cut is for good, and needs alignments
        reopened.pop("rings", None)
        if steps < config.steps:
            reopened.clear()
    return replace(config, steps=steps, automatic=config.automatic - {"steps"}, **reopened)


def guess_automatic(config: Config, shape: tuple[int, ...]) -> frozenset[str]:
    """Where there is no record of who chose a value, the recipe did if it would choose the same."""
    reopened: dict[str, Any] = dict.fromkeys(FOLLOW_LENGTH)
    fresh = resolve(replace(config, **reopened), 1, shape, 1)
    return frozenset(name for name in FOLLOW_LENGTH if getattr(fresh, name) == getattr(config, name))


def check_size(config: Config, shape: tuple[int, ...]) -> None:
    """Refuse a resolved config that is too large for items of this shape, before anything is allocated."""
    is_table, values = len(shape) == 1, math.prod(shape)
    limit = MAX_MLP_VALUES if config.arch in ("mlp", "residual") else MAX_IMAGE_VALUES
    if values > limit or (not is_table and max(shape) > MAX_SIDE):
        raise DisvaeError(
            f"Items of shape {' x '.join(map(str, shape))} are too large for --arch {config.arch}, which takes up to "
            f"{limit:,} values" + ("." if is_table else f" and {MAX_SIDE:,} pixels a side. Lower --image-size.")
        )
    if values * config.batch_size > MAX_BATCH_VALUES:
        raise DisvaeError(f"--batch-size can be at most {MAX_BATCH_VALUES // values:,} for items of this size.")


def check(config: Config, shape: tuple[int, ...]) -> None:
    entry, is_table = config.entry, len(shape) == 1
    check_size(config, shape)
    if entry.largest_batch is not None and config.batch_size > entry.largest_batch:
        raise DisvaeError(f"{config.method} compares all items of a batch: keep --batch-size to {entry.largest_batch}.")
    for name in OUR_ADDITIONS:
        if config.recipe == "paper" and (value := getattr(config, name)) != PAPER[name]:
            raise DisvaeError(f"{flag(name)} {value} is no part of the published protocol. It needs --recipe fast.")
    if is_table and config.arch not in ("mlp", "residual") and NETWORKS[config.arch].is_built_in:
        raise DisvaeError(f"--arch {config.arch} is for images. A table needs --arch mlp.")
    if is_table and config.likelihood == "bernoulli":
        raise DisvaeError("--likelihood bernoulli is for pixels between 0 and 1. Leave it out for a table.")
    if not is_table and (config.likelihood in TABLE_LIKELIHOODS or config.arch == "residual"):
        raise DisvaeError("--arch residual, and --likelihood learnt or counts, are for tables.")
    _check_steering(config, is_table)
    if config.prior == "learnt" and config.method not in ("beta-vae", "vae"):
        raise DisvaeError("--prior learnt is for vae and beta-vae.")
    if config.alignments and entry.latent == "circular":
        raise DisvaeError(f"--alignments does not apply to {config.method}: circles cannot be rotated into each other.")
    if config.alignments and entry.latent == "quantised" and (config.rings == "cut" or not config.warm_up):
        raise DisvaeError(
            f"{config.method} is aligned before its latents are rounded: that needs --warm-up, and --rings keep."
        )
    if config.rings == "cut" and not (config.alignments or config.init):
        raise DisvaeError("--rings cut is part of alignment, and this run has no --alignments.")
    if config.batch_size < entry.smallest_batch:
        raise DisvaeError(
            f"{config.method} takes statistics over a batch, so --batch-size must be at least {entry.smallest_batch}."
        )


def tile_margin(stride: int) -> int:
    """By how many pixels a tile of the broadcast decoder reaches over each neighbour."""
    return min(2, stride // 4)


def _check_steering(config: Config, is_table: bool) -> None:
    for name in ("guide", "covariates", "pose"):
        if getattr(config, name) and config.entry.latent != "gaussian":
            raise DisvaeError(f"{flag(name)} needs Gaussian latents, which {config.method} does not have.")
    for name in set(config.pose) - POSES.keys():
        raise DisvaeError(f"--pose cannot include '{name}'. {suggestion(name, POSES)}")
    if config.pose and is_table:
        raise DisvaeError("--pose is for pixels, and not for a table or --features.")
    if config.guide_items and not config.guide:
        raise DisvaeError("--guide-items needs --guide.")
    names = [*config.guide, *config.covariates, *config.pose_latents]
    for name in {name for name in names if names.count(name) > 1}:
        raise DisvaeError(f"'{name}' is named twice among --guide, --covariates and --pose.")
    if config.latents < (least := max(1, len(config.guide)) + len(config.pose_latents)):
        raise DisvaeError(f"--guide and --pose take their latents from --latents, which must be at least {least}.")
