"""What a recipe is, and the checks that hold for all of them."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

from disvae_cli.config.catalog import Method
from disvae_cli.config.errors import DisvaeError, suggestion
from disvae_cli.config.methods import NETWORKS, SPACES
from disvae_cli.config.option import flag
from disvae_cli.config.training import POSES, Config

DEFAULT_LATENTS = 10
TABLE_LIKELIHOODS = ("learnt", "counts")
# These bound the size of a model, at about 250 million weights, and of a batch.
MAX_SIDE, MAX_IMAGE_VALUES, MAX_MLP_VALUES, MAX_BATCH_VALUES = 1024, 1 << 22, 100_000, 1 << 28
NATS_PER_BETA, LEAST_BETA, MOST_BETA = 100, 0.01, 4.0

Settings = dict[str, Any]


@dataclass(frozen=True)
class DataFacts:
    """All that a recipe may know of the training items."""

    kind: str
    items: int
    shape: tuple[int, ...]
    factor_count: int = 2  # for a method that has one latent for each factor
    has_counts: bool = False
    is_two_tone: bool = False
    explainable: float = NATS_PER_BETA * MOST_BETA  # the nats by which a perfect model would beat the mean item

    @property
    def suited_beta(self) -> float:
        """With little to explain, a high beta collapses every latent."""
        return float(f"{min(max(self.explainable / NATS_PER_BETA, LEAST_BETA), MOST_BETA):.2g}")


class Recipe:
    name: str
    kinds: tuple[str, ...]  # of data
    defaults: ClassVar[Settings]
    # The stages, as "module:class" under training/stages. The last one joins them in a guided run.
    stage_names: tuple[str, ...] = ()
    guide_stage: str
    alignment_sweeps = 1  # over the pairs of latents, in one alignment
    guided_alone_share = 0.3  # of the steps after labelling, in which the decoder sees only the guided latents

    def suits(self, facts: DataFacts) -> bool:
        """Whether `--recipe fast` considers it for this data."""
        return facts.kind in self.kinds

    def obstacle(self, config: Config) -> str | None:
        """The option, if any, that makes `--recipe fast` pass it over."""
        return None

    def choices(self, config: Config, facts: DataFacts) -> Settings:
        """A value for every setting, and for any option of the method whose default should suit the data."""
        raise NotImplementedError

    def alignment_spacing(self, latents: int) -> int:
        """Alignment's cost grows with the pairs of latents. This many steps hold it to a few per cent of the run."""
        return max(500, 5 * latents**2)

    def check(self, config: Config, facts: DataFacts) -> None:
        """Refuse a resolved config that it cannot train."""

    def stages(self, config: Config) -> list[str]:
        names = [*self.stage_names, self.guide_stage] if config.guide else self.stage_names
        return [f"disvae_cli.training.stages.{name}" for name in names]


def check_size(config: Config, shape: tuple[int, ...]) -> None:
    """Refuse a resolved config that is too large for items of this shape, before anything is allocated."""
    values, sides = math.prod(shape), " x ".join(map(str, shape))
    limit = MAX_MLP_VALUES if config.arch in ("mlp", "residual") else MAX_IMAGE_VALUES
    too_large = f"Items of shape {sides} are too large for --arch {config.arch}, which takes up to {limit:,} values"
    if len(shape) > 1 and (values > limit or max(shape) > MAX_SIDE):
        raise DisvaeError(f"{too_large} and {MAX_SIDE:,} pixels a side. Lower --image-size.")
    if values > limit:
        raise DisvaeError(f"{too_large}.")
    if values * config.batch_size > MAX_BATCH_VALUES:
        raise DisvaeError(f"--batch-size can be at most {MAX_BATCH_VALUES // values:,} for items of this size.")


def check_config(config: Config, facts: DataFacts) -> None:
    """Refuse the settings of a resolved config that cannot work together."""
    check_size(config, facts.shape)
    _KIND_CHECKS[facts.kind](config)
    _check_method(config)
    _check_steering(config)


def _check_table(config: Config) -> None:
    if config.arch not in ("mlp", "residual") and NETWORKS[config.arch].is_built_in:
        raise DisvaeError(f"--arch {config.arch} is for images. A table takes --arch residual or mlp.")
    if config.likelihood == "bernoulli":
        raise DisvaeError("--likelihood bernoulli is for pixels between 0 and 1. Leave it out for a table.")
    if config.pose:
        raise DisvaeError("--pose is for pixels, and not for a table or --features.")


def _check_pictures(config: Config) -> None:
    if config.likelihood in TABLE_LIKELIHOODS or config.arch == "residual":
        raise DisvaeError("--arch residual, and --likelihood learnt or counts, are for tables.")


_KIND_CHECKS = {"table": _check_table, "pictures": _check_pictures}


def _check_method(config: Config) -> None:
    entry, method, aligned = config.entry, config.method, SPACES[config.space].aligned
    if entry.largest_batch is not None and config.batch_size > entry.largest_batch:
        raise DisvaeError(f"{method} compares all items of a batch: keep --batch-size to {entry.largest_batch}.")
    if config.batch_size < entry.smallest_batch:
        raise DisvaeError(
            f"{method} takes statistics over a batch, so --batch-size must be at least {entry.smallest_batch}."
        )
    if config.prior == "learnt" and not takes_learnt_prior(entry):
        raise DisvaeError(f"{method} has a prior of its own, so --prior learnt and --recipe table do not apply to it.")
    if config.alignments and aligned == "never":
        raise DisvaeError(f"--alignments does not apply to {method}, whose latents cannot be rotated into each other.")
    if config.alignments and aligned == "before rounding" and not config.warm_up:
        raise DisvaeError(f"{method} is aligned before its latents are rounded, and that needs --warm-up.")
    if config.rings == "cut" and entry.latent != "gaussian":
        raise DisvaeError(f"--rings cut needs Gaussian latents, so {method} takes only --rings keep.")
    if config.rings == "cut" and not (config.alignments or config.init):
        raise DisvaeError("--rings cut is part of alignment, and this run has no --alignments.")


def takes_learnt_prior(entry: Method) -> bool:
    """The other built-in methods' losses assume the standard normal. A plug-in's author decides for it."""
    return entry.latent == "gaussian" and (entry.name in ("vae", "beta-vae") or not entry.is_built_in)


def _check_steering(config: Config) -> None:
    for name in ("guide", "covariates", "pose"):
        if getattr(config, name) and config.entry.latent != "gaussian":
            raise DisvaeError(f"{flag(name)} needs Gaussian latents, which {config.method} does not have.")
    if unknown := [name for name in config.pose if name not in POSES]:
        raise DisvaeError(f"--pose cannot include '{unknown[0]}'. {suggestion(unknown[0], POSES)}")
    if config.guide_items and not config.guide:
        raise DisvaeError("--guide-items needs --guide.")
    names = [*config.guide, *config.covariates, *config.pose_latents]
    if twice := [name for name in names if names.count(name) > 1]:
        raise DisvaeError(f"'{twice[0]}' is named twice among --guide, --covariates and --pose.")
    least = max(1, len(config.guide)) + len(config.pose_latents)
    if config.latents < least:
        raise DisvaeError(f"--guide and --pose take their latents from --latents, which must be at least {least}.")
