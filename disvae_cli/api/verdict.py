"""A few plain lines on whether a run is any good, and the one next thing to try."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from disvae_cli.config.errors import DisvaeError, quietly
from disvae_cli.config.recipes.recipe import TABLE_LIKELIHOODS
from disvae_cli.data.load import is_built_in
from disvae_cli.records.scores import Evaluation
from disvae_cli.runs.run import Run

POOR_FIT, NOTHING_LEFT = 0.8, 0.95  # shares of the variance
CLEAR_LEAD, BEHIND_PCA = 0.05, 0.02  # over PCA's share
OVERFIT_RISE = 0.1  # of all that the held-out loss had fallen


def quick_evaluation(run: Run) -> Evaluation | None:
    """Only what the verdict needs, and not kept. None if the data is not at hand."""
    from disvae_cli.runs.scores.code_source import open_source
    from disvae_cli.runs.scores.scoring import Request, Scoring

    request = Request(("explained", "explained_pca"))
    try:
        with quietly():
            source = open_source(run, None, run.config.device, "auto", None)
            return Scoring(replace(source, factors=None), request, None).evaluate()
    except DisvaeError:
        return None


def verdict(run: Run, evaluation: Evaluation | None) -> list[str]:
    learnt = ~run.sample.poses
    active, count = int(run.sample.active()[learnt].sum()), int(learnt.sum())
    if not active:
        return ["No latent is in use, apart from the pose." if run.config.pose else "No latent is in use."]
    lines = [f"{active} of {count} latents are in use."]
    scores: Mapping[str, float] = {}
    if evaluation and "explained" in evaluation.scores:
        lines[0] += " " + _fit(run, evaluation)
        scores = evaluation.scores if evaluation.settings["held_out"] else {}  # no advice rests on training items
    if run.recipe != run.config.recipe:
        lines.append("Rows that were kept aside showed no gain from a non-linear model, so this run is PCA.")
    if kept := run.stability:
        lines += kept.sentences([latent.name for latent in run.latents])
    else:
        lines.append("Before you name a latent, check that it returns in other runs, with `disvae stability`.")
    if (best := _step_before_overfitting(run)) is not None:
        return [
            *lines,
            f"It overfits: the held-out loss was lowest at step {best:,}.",
            f"Try more data, or --steps {best}.",
        ]
    return [*lines, _advice(run, scores, active == count)]


def _fit(run: Run, evaluation: Evaluation) -> str:
    scores, settings = evaluation.scores, evaluation.settings
    text = f"They explain {_percent(scores['explained'])} of the variance of"
    if not settings["held_out"]:
        is_training = settings.get("fit_is_of_training", True)
        return f"{text} the training items; none were held out." if is_training else f"{text} these items."
    text += f" {settings['fit_rows']:,} held-out items"
    if strays := settings.get("stray_rows"):
        text += f", not counting {strays:,} far from all the others"
    if "explained_pca" in scores and not run.facts.is_linear:
        text += f"; PCA with as many components explains {_percent(scores['explained_pca'])}"
    return text + "."


def _percent(share: float) -> str:
    """Nothing short of a perfect fit is rounded to one."""
    return f"{min(share, 0.9999):.2%}" if share > 0.99 else f"{share:z.0%}"


def _step_before_overfitting(run: Run) -> int | None:
    loss = run.holdout.get("loss", np.zeros(0))
    if not len(loss) or run.facts.is_linear or run.config.guide:  # a guide's terms join the loss halfway
        return None
    has_risen = loss[-1] - loss.min() > max(1.0, OVERFIT_RISE * (loss[0] - loss.min()))
    return int(run.holdout["step"][loss.argmin()]) if has_risen else None


def _advice(run: Run, scores: Mapping[str, float], is_full: bool) -> str:
    config, form = run.config, run.preprocessing
    explained = scores.get("explained", 1.0)
    lead = explained - scores.get("explained_pca", explained)
    may_be_photographs = form.may_be_photographs and not (is_built_in(config.data) or config.pose)
    if may_be_photographs and explained < POOR_FIT and lead < CLEAR_LEAD:
        return "That is a poor fit. If these are photographs, try --features facebook/dinov2-small."
    if lead < -BEHIND_PCA and config.likelihood == "counts":
        return "PCA minimises this very error, and a model of counts does not. Compare the two by `disvae evaluate`."
    if lead < -BEHIND_PCA and not run.facts.is_linear:
        weaker = (
            "a lower --beta, or "
            if config.likelihood not in TABLE_LIKELIHOODS and "beta" in config.method_options
            else ""
        )
        return f"That is behind PCA. Try {weaker}more --steps."
    if is_full and explained < NOTHING_LEFT:
        return f"With every latent in use there may be more to find. Try --latents {2 * config.latents}."
    if config.guide or config.recipe == "linear":
        return "Look at the traversals."
    return "Look at the traversals. If they are not the axes that you want, try --guide."
