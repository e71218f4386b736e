"""Chooses a run's recipe, fills in its open settings, and names the result."""

from dataclasses import replace
from typing import Any

from disvae_cli.config.errors import DisvaeError
from disvae_cli.config.methods import SPACES
from disvae_cli.config.recipes.built_in import RECIPES
from disvae_cli.config.recipes.recipe import DEFAULT_LATENTS, DataFacts, Recipe, Settings, check_config
from disvae_cli.config.studies import is_rule
from disvae_cli.config.training import PATH_OPTIONS, Config

FOLLOW_LENGTH = ("alignments", "rings")  # the recipe's choices that depend on --steps
# A title names these where the user departed from the recipe. The rest only say how long and how fast to train.
MODEL_SETTINGS = ("arch", "latents", "likelihood", "prior", "optimiser", "lr_schedule", "warm_up", *FOLLOW_LENGTH)


def choose(config: Config, facts: DataFacts) -> Recipe:
    if config.recipe != "fast":
        recipe = RECIPES[config.recipe]
        if facts.kind not in recipe.kinds:
            wanted = " or ".join(recipe.kinds).replace("table", "a table, or --features")
            raise DisvaeError(f"--recipe {recipe.name} is for {wanted}. Leave it out, and one is chosen for this data.")
        return recipe
    if config.arch == "mosaic" and facts.kind == "pictures":
        return RECIPES["two-tone"]
    return next(one for one in RECIPES.values() if one.suits(facts) and not one.obstacle(config))


def change_of_recipe(config: Config, facts: DataFacts) -> str | None:
    """A note for the user, if one of their options made `--recipe fast` pass over the data's usual recipe."""
    usual, chosen = choose(Config.from_dict({}), facts), choose(config, facts)
    if config.recipe != "fast" or config.init or chosen is usual:
        return None
    cause = usual.obstacle(config) or f"--arch {config.arch}"
    keep = (
        f" To keep it, add --recipe {usual.name}." if cause in ("--beta", "--guide", "--covariates", "--pose") else ""
    )
    return f"Because of {cause}, this run has the recipe {chosen.name}, and not this data's usual {usual.name}.{keep}"


def resolve(config: Config, facts: DataFacts) -> Config:
    """Fill in the open settings, and refuse those that cannot work together."""
    recipe, entry = choose(config, facts), config.entry
    chosen: Settings = {"latents": DEFAULT_LATENTS + len(config.guide) + len(config.pose_latents)} | recipe.choices(
        config, facts
    )
    if entry.batches == "shifts":
        chosen["latents"] = facts.factor_count

    aligned = SPACES[entry.latent].aligned
    if aligned == "never" or (aligned == "before rounding" and config.warm_up == 0):
        chosen["alignments"] = 0
    room = (config.steps or chosen["steps"]) // recipe.alignment_spacing(config.latents or DEFAULT_LATENTS)
    chosen["alignments"] = min(chosen["alignments"], room)
    alignments = chosen["alignments"] if config.alignments is None else config.alignments
    if entry.latent != "gaussian" or not alignments:
        chosen["rings"] = "keep"

    settings = {name: chosen[name] for name in ("latents", *recipe.defaults) if getattr(config, name) is None}
    if config.recipe != recipe.name:
        settings["recipe"] = recipe.name
    options = dict(config.method_options)
    options |= {name: chosen[name] for name in options if name in chosen and name in config.automatic}
    config = replace(config, **settings, method_options=options, automatic=config.automatic | settings.keys())
    recipe.check(config, facts)
    check_config(config, facts)
    return config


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


def title(config: Config) -> str:
    """What a resolved config trains, for the head of a table."""
    if config.recipe == "linear":
        return ", ".join(["PCA with aligned axes", *circumstances(config), "recipe linear"])
    options = [f"{name} {_text(value)}" for name, value in config.method_options.items() if _is_named(config, name)]
    usual = RECIPES[config.recipe].defaults | {"latents": DEFAULT_LATENTS}
    departures = [
        f"{name.replace('_', '-')} {_text(getattr(config, name))}"
        for name in MODEL_SETTINGS
        if name not in config.automatic and getattr(config, name) != usual[name]
    ]
    method = " + ".join([config.method, *config.terms])
    return ", ".join([method, *options, *departures, *circumstances(config), f"recipe {config.recipe}"])


def circumstances(config: Config) -> list[str]:
    """What a run was told, and how its data was chosen."""
    parts = list(config.supervision)
    if is_rule(config.correlate):
        parts.append(f"correlated {config.correlate}")
    if is_rule(config.withhold):
        parts.append(f"without {config.withhold}")
    if config.features:
        parts.append(f"features of {config.features}")
    return parts


def _is_named(config: Config, option: str) -> bool:
    """A method's weights always are, and its other options if the user gave them."""
    value = config.method_options[option]
    if value is None or option in PATH_OPTIONS:
        return False
    is_weight = isinstance(value, float) and option not in ("guide_weight", "covariate_weight", "start_beta")
    return is_weight or option not in config.automatic


def _text(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)
