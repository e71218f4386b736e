"""Gathers what a run's report shows."""

from typing import Any

import numpy as np

from disvae_cli.api.evaluate import evaluate
from disvae_cli.api.verdict import verdict
from disvae_cli.config.scores import FIT, GROUPS, VITAL, WITHHELD, score_of
from disvae_cli.data.dataset import Dataset
from disvae_cli.data.rows import random_rows
from disvae_cli.figures.heat_map import MOST_FACTORS, MOST_LATENTS
from disvae_cli.figures.torus import torus
from disvae_cli.records.scores import Evaluation
from disvae_cli.records.sweep import HEADLINE
from disvae_cli.records.traversal import Swept
from disvae_cli.reports import charts
from disvae_cli.reports.cards import explore
from disvae_cli.reports.kinds import PICTURE_PAIRS, parts_for
from disvae_cli.reports.page import figure_uri, render
from disvae_cli.runs.examples import EXAMPLES
from disvae_cli.runs.job import Job
from disvae_cli.runs.run import Run
from disvae_cli.runs.scores.kept_scores import kept_evaluation


def run_page(job: Job) -> str:
    run, dataset = job.run, job.dataset_if_at_hand()
    evaluation = _evaluation(job, dataset)
    fit = _reconstructions(job) if dataset else None
    explorer = explore(job, evaluation, fit["rows"] if fit else None)
    circles = None
    if run.sample.circles.any():
        pool = explorer.items.pool if explorer.items else None
        circles = figure_uri(torus(pool.encoded.mean, pool.factors) if pool else torus(run.sample.mean, None), "png")
    return render(
        "run.html",
        run=run,
        summary=run.summary(),
        collapse=None if run.sample.active().any() else run.collapse_advice,
        verdict=verdict(run, evaluation),
        explorer=explorer,
        torus=circles,
        data=dataset,
        fit=fit,
        evaluation=evaluation,
        heat_map=_heat_map(evaluation) if evaluation else None,
        curves=_curves(run),
        kl_chart=_kl_chart(run, explorer.traversal.latents),
        groups=GROUPS,
        fit_group=FIT,
        headline=[name for name in HEADLINE if name not in (*VITAL, *WITHHELD)],
    )


def _evaluation(job: Job, dataset: Dataset | None) -> Evaluation | None:
    kept = None if job.data_options else kept_evaluation(job.run, dataset, in_full=dataset is not None)
    if kept or dataset is None:
        return kept
    options = {"loaded": dataset, "progress": job.progress, **job.hardware, **job.data_options}
    if dataset.factors is None:
        return evaluate(job.run, metrics=[*VITAL, "explained_pca", "kl"], statistics=True, **options)
    return evaluate(job.run, levels=True, **options)


def _reconstructions(job: Job) -> dict[str, Any]:
    """Of held-out items, if there are any. `rows` has those that the page may name."""
    dataset, inference, form = job.dataset, job.inference, job.run.preprocessing
    if form.displayed is not form:  # features cannot be drawn
        return {"rows": np.arange(0), "count": 0}
    parts = parts_for(form)
    held = job.seen.new_rows(dataset, EXAMPLES) if job.seen else np.arange(0)
    rows = held if len(held) else random_rows(len(dataset), EXAMPLES, seed=0)
    rows = np.random.default_rng(0).permutation(rows)[: parts.reconstructed]
    decoded = inference.decode(job.encode(rows).mean, inference.context(dataset.items, rows))
    about = {"rows": rows[:PICTURE_PAIRS], "count": len(rows), "held_out": bool(len(held))}
    return about | parts.reconstructions(dataset.items[rows], decoded)


def _heat_map(evaluation: Evaluation) -> dict[str, Any] | None:
    """Each factor's shares beyond chance, in the latents that have any, the most informative first."""
    if (information := evaluation.information) is None:
        return None
    shares = np.where(information > evaluation.chance[:, None], information, 0)
    best = shares.max(0)
    latents = [latent for latent in np.argsort(-best, kind="stable")[:MOST_LATENTS].tolist() if best[latent]]
    rows = dict(zip(evaluation.factor_names, shares[:MOST_FACTORS, latents].tolist(), strict=False))
    return {"latents": latents, "rows": rows}


def _curves(run: Run) -> dict[str, str]:
    """The loss and its terms. A weight is shown only if it moves."""
    history, holdout, curves = run.history, run.holdout, {}
    for name in sorted(history, key=lambda name: (name != "loss", name != "reconstruction", name.endswith("_weight"))):
        values, is_weight = history[name], name.endswith("_weight")
        if values.ndim > 1 or name == "step" or name.endswith("_weighted") or (is_weight and not np.ptp(values)):
            continue
        held_out = (holdout["step"], holdout[name]) if name in holdout and not is_weight else None
        title = " ".join("KL" if word == "kl" else word for word in name.split("_"))
        curves[title[:1].upper() + title[1:]] = figure_uri(charts.training_curve((history["step"], values), held_out))
    scores = run.score_history
    for name, values in scores.items():
        if name != "step" and (taken := np.isfinite(values)).any():
            curve = scores["step"][taken], values[taken]
            curves[f"Score: {score_of(name).title}"] = figure_uri(charts.training_curve(curve, None))
    return curves


def _kl_chart(run: Run, latents: tuple[Swept, ...]) -> str | None:
    if "kl_per_latent" not in run.history:
        return None
    names = {
        latent.index: " ".join(filter(None, [latent.name, latent.factor])) for latent in latents if not latent.is_pose
    }
    return figure_uri(charts.kl_per_latent(run.history["step"], run.history["kl_per_latent"], names))
