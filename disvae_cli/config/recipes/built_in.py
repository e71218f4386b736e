"""The recipes. `--recipe fast` takes the first of them that suits the data and that no option stands against."""

import math
from typing import ClassVar

from disvae_cli.config.errors import DisvaeError
from disvae_cli.config.option import flag
from disvae_cli.config.recipes.recipe import TABLE_LIKELIHOODS, DataFacts, Recipe, Settings
from disvae_cli.config.training import Config

POSE_STEPS = 4000  # with the pose taken out, far less is left to learn
TABLE_EPOCHS, FEWEST_TABLE_STEPS = 200, 400
# Counts are noisy: there is little fine detail to wait for, and more epochs or larger updates fit the noise.
COUNT_EPOCHS, FEWEST_COUNT_STEPS = 60, 300
COUNT_SETTINGS: Settings = {"steps": 1500, "batch_size": 128, "lr": 3e-3}


def steps_for(items: int) -> int:
    """A small set is soon learnt, and then learnt by heart, so the run grows with the root of its size."""
    return max(200, 100 * round(math.sqrt(items) / 2))


class PictureRecipe(Recipe):
    name, kinds = "pictures", ("pictures",)
    defaults: ClassVar[Settings] = {
        "arch": "broadcast",
        "likelihood": "bernoulli",
        "prior": "normal",
        "steps": 14_000,
        "batch_size": 64,
        "lr": 2e-3,
        "optimiser": "muon",
        "lr_schedule": "trapezoid",
        "warm_up": 0.25,
        "alignments": 20,
        "rings": "cut",
    }
    stage_names: tuple[str, ...] = ("alignment:Align", "alignment:SilenceCollapsed", "classes:FindClasses")
    guide_stage = "guide:PseudoLabels"

    def choices(self, config: Config, facts: DataFacts) -> Settings:
        chosen = self.defaults | dict(config.entry.fast) | {"start_beta": facts.suited_beta}
        chosen |= config.entry.suited(facts.explainable)
        chosen["steps"] = min(chosen["steps"], steps_for(facts.items))
        if config.pose:
            chosen["steps"] = min(chosen["steps"], POSE_STEPS)
        if config.method == "beta-vae" and config.likelihood in (None, "bernoulli"):
            chosen["beta"] = facts.suited_beta
        return chosen


class TwoToneRecipe(PictureRecipe):
    """For pictures of only black and white. Twice the batch halves the share of a step that one core must do alone."""

    name = "two-tone"
    defaults: ClassVar[Settings] = PictureRecipe.defaults | {
        "arch": "mosaic",
        "steps": 5600,
        "batch_size": 128,
        "lr": 6e-3,
        "warm_up": 0.4,
    }

    def suits(self, facts: DataFacts) -> bool:
        return facts.is_two_tone

    def obstacle(self, config: Config) -> str | None:
        if config.arch:
            return f"--arch {config.arch}"
        if "arch" in config.entry.fast:
            return f"--method {config.method}"
        if config.optimiser == "adam":  # for which its learning rate is too high
            return "--optimiser adam"
        return next((flag(name) for name in ("guide", "covariates", "pose") if getattr(config, name)), None)

    def choices(self, config: Config, facts: DataFacts) -> Settings:
        batch_size = 2 * config.entry.fast.get("batch_size", PictureRecipe.defaults["batch_size"])
        steps = min(self.defaults["steps"], max(200, steps_for(facts.items) // 2))
        return super().choices(config, facts) | {"batch_size": batch_size, "steps": steps}

    def alignment_spacing(self, latents: int) -> int:
        return super().alignment_spacing(latents) // 2


class PlainTableRecipe(Recipe):
    """The papers' losses on a table, with plain networks."""

    name, kinds = "plain-table", ("table",)
    defaults: ClassVar[Settings] = PictureRecipe.defaults | {"arch": "mlp", "likelihood": "gaussian"}
    stage_names = ("tables:LeaveOutStrays", "alignment:Align", "alignment:SilenceCollapsed", "classes:FindClasses")
    guide_stage = "guide:TablePseudoLabels"

    def choices(self, config: Config, facts: DataFacts) -> Settings:
        chosen: Settings = self.defaults | dict(config.entry.fast) | {"arch": "mlp", "start_beta": facts.suited_beta}
        chosen["steps"] = min(chosen["steps"], steps_for(facts.items))
        return chosen | config.entry.suited(facts.explainable) | dict(config.entry.table)


class TableRecipe(Recipe):
    name, kinds = "table", ("table",)
    defaults: ClassVar[Settings] = PictureRecipe.defaults | {
        "arch": "residual",
        "likelihood": "learnt",
        "prior": "learnt",
        "steps": 1600,
        "batch_size": 256,
        "lr": 8e-3,
        "optimiser": "adam",
        "warm_up": 0.7,
        "alignments": 12,
    }
    stage_names: tuple[str, ...] = (
        "tables:LeaveOutStrays",
        "tables:LinearStart",
        "tables:Prune",
        "alignment:Align",
        "tables:FallBackToPCA",
        "classes:FindClasses",
    )
    guide_stage = "guide:LinearPseudoLabels"
    alignment_sweeps, guided_alone_share = 5, 0.0

    def obstacle(self, config: Config) -> str | None:
        if config.method not in ("beta-vae", "vae"):
            return f"--method {config.method}"
        if config.arch not in (None, "residual"):
            return f"--arch {config.arch}"
        if config.likelihood:
            return None if config.likelihood in TABLE_LIKELIHOODS else f"--likelihood {config.likelihood}"
        return "--beta" if config.method == "beta-vae" and "beta" not in config.automatic else None

    def choices(self, config: Config, facts: DataFacts) -> Settings:
        likelihood = config.likelihood or ("counts" if facts.has_counts else "learnt")
        chosen: Settings = self.defaults | {"likelihood": likelihood}
        epochs, fewest = TABLE_EPOCHS, FEWEST_TABLE_STEPS
        if likelihood == "counts":
            chosen |= COUNT_SETTINGS
            epochs, fewest = COUNT_EPOCHS, FEWEST_COUNT_STEPS
        steps = 100 * round(epochs * facts.items / chosen["batch_size"] / 100)
        chosen["steps"] = min(max(steps, fewest), chosen["steps"])
        if config.init:
            chosen["warm_up"] = 0.0
        return chosen | {"beta": 1.0}

    def alignment_spacing(self, latents: int) -> int:
        return max(60, latents**2 // 2)

    def check(self, config: Config, facts: DataFacts) -> None:
        if config.arch != "residual":
            raise DisvaeError(f"--recipe {self.name} needs --arch residual. Try --recipe plain-table.")


class LinearRecipe(TableRecipe):
    """PCA with aligned axes. Its one update changes nothing, and gives the run a loss to report."""

    name = "linear"
    defaults = TableRecipe.defaults | {"steps": 1, "lr": 0.0, "alignments": 0, "rings": "keep", "warm_up": 0.0}
    stage_names = ("tables:LeaveOutStrays", "tables:OnlyPCA")

    def choices(self, config: Config, facts: DataFacts) -> Settings:
        return super().choices(config, facts) | {"steps": 1, "lr": 0.0}

    def check(self, config: Config, facts: DataFacts) -> None:
        super().check(config, facts)
        unused = {"method": "beta-vae", "guide": (), "terms": (), "init": None, "steps": 1, "lr": 0.0}
        for name, usual in unused.items():
            if getattr(config, name) != usual:
                raise DisvaeError(f"--recipe linear trains no network, so {flag(name)} does not apply. Leave it out.")


class PaperRecipe(Recipe):
    """Locatello et al. (2019), or the method's own paper, with none of disvae's additions."""

    name, kinds = "paper", ("pictures", "table")
    without_additions: ClassVar[Settings] = {
        "optimiser": "adam",
        "lr_schedule": "constant",
        "warm_up": 0.0,
        "alignments": 0,
        "rings": "keep",
        "prior": "normal",
    }
    defaults = without_additions | {
        "arch": "locatello",
        "likelihood": "bernoulli",
        "steps": 300_000,
        "batch_size": 64,
        "lr": 1e-4,
    }
    guide_stage = "guide:GivenLabels"

    def choices(self, config: Config, facts: DataFacts) -> Settings:
        protocol = {name: value for name, value in config.entry.paper.items() if name not in config.entry.options}
        chosen = self.defaults | protocol | {"start_beta": facts.suited_beta}
        return chosen | ({"arch": "mlp", "likelihood": "gaussian"} if facts.kind == "table" else {})

    def check(self, config: Config, facts: DataFacts) -> None:
        added = [name for name, usual in self.without_additions.items() if getattr(config, name) != usual]
        if config.arch in ("broadcast", "mosaic", "residual"):
            added.append("arch")
        if config.likelihood in TABLE_LIKELIHOODS:
            added.append("likelihood")
        if added:
            option = f"{flag(added[0])} {getattr(config, added[0])}"
            raise DisvaeError(f"{option} is no part of the published protocol. It needs --recipe fast.")


RECIPES = {
    recipe.name: recipe
    for recipe in (TwoToneRecipe(), PictureRecipe(), TableRecipe(), PlainTableRecipe(), LinearRecipe(), PaperRecipe())
}
