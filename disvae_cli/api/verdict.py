"""A few plain lines on whether a run is any good, and the one next thing to try."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from disvae_cli.config.errors import DisvaeError, quietly
from disvae_cli.data.load import is_built_in
from disvae_cli.records.scores import Evaluation
from disvae_cli.runs.run import Run

POOR_FIT, BEHIND_PCA = 0.8, 0.02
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
    scores, learnt = evaluation.scores if evaluation else {}, ~run.sample.poses
    active, count = int(run.sample.active()[learnt].sum()), int(learnt.sum())
    if not active:
        return ["No latent is in use."]
    lines = [f"{active} of {count} latents are in use."]
    if evaluation and "explained" in scores:
        items = "held-out items" if evaluation.settings["held_out"] else "the items"
        beside = (
            f"; PCA with as many components explains {scores['explained_pca']:.0%}" if "explained_pca" in scores else ""
        )
        lines[0] += f" They explain {scores['explained']:.0%} of the variance of {items}{beside}."
    if (best := _step_before_overfitting(run)) is not None:
        return [
            *lines,
            f"It overfits: the held-out loss was lowest at step {best:,}.",
            f"Try more data, or --steps {best}.",
        ]
    lines += ["Its held-out loss shows no overfitting."] * bool(run.holdout)
    return [*lines, _advice(run, scores, active == count)]


def _step_before_overfitting(run: Run) -> int | None:
    loss = run.holdout.get("loss", np.zeros(0))
    loss = loss[:-1] if run.config.arch == "residual" else loss  # the table recipe's last step may swap the model
    if not len(loss):
        return None
    has_risen = loss[-1] - loss.min() > max(1.0, OVERFIT_RISE * (loss[0] - loss.min()))
    return int(run.holdout["step"][loss.argmin()]) if has_risen else None


def _advice(run: Run, scores: Mapping[str, float], is_full: bool) -> str:
    config, form, explained = run.config, run.preprocessing, scores.get("explained", 1.0)
    is_photographs = not (form.is_table or is_built_in(config.data) or config.pose) and form.shape[2] in (1, 3)
    if is_photographs and explained < POOR_FIT:
        return "That is a poor fit. If these are photographs, try --features facebook/dinov2-small."
    if is_full:
        return f"With every latent in use there may be more to find. Try --latents {2 * config.latents}."
    if explained < scores.get("explained_pca", 0.0) - BEHIND_PCA:
        return (
            "That is behind PCA. Try " + ("a lower --beta, or " * ("beta" in config.method_options)) + "more --steps."
        )
    return "Look at the traversals." + " If they are not the axes that you want, try --guide." * (not config.guide)
