"""Gathers what a run's report shows."""

from typing import Any

import numpy as np

from disvae_cli.api.evaluate import evaluate
from disvae_cli.api.traverse import most_cells, traverse
from disvae_cli.api.verdict import verdict
from disvae_cli.config.scores import GROUPS, MEANINGS, VITAL, WITHHELD, score_of
from disvae_cli.data.dataset import Dataset
from disvae_cli.figures.heat_map import heat_map
from disvae_cli.figures.torus import torus
from disvae_cli.records.scores import Evaluation
from disvae_cli.records.sweep import HEADLINE
from disvae_cli.records.traversal import Swept, Traversal
from disvae_cli.reports import charts
from disvae_cli.reports.explorer import EXTREME_ITEMS, Explorer, explorer, extremes
from disvae_cli.reports.kinds import parts_for
from disvae_cli.reports.live import decoder_graph, live_decoder, scatter
from disvae_cli.reports.page import figure_uri, render
from disvae_cli.runs.examples import Examples, take_examples, take_extremes
from disvae_cli.runs.job import Job
from disvae_cli.runs.run import Run
from disvae_cli.runs.scores.kept_scores import kept_evaluation

SLIDER_STEPS, SLIDER_ITEMS, ROW_CELLS = 17, 4, 2


def run_page(job: Job, items: Any) -> str:
    run, dataset = job.run, job.dataset_if_at_hand()
    evaluation = _evaluation(job, dataset)
    graph = decoder_graph(run)
    is_real = graph is None and dataset is not None and parts_for(run.preprocessing).shows_real_items
    traversal = _fine_traversal(
        run, job.hardware, evaluation, job.data_options | {"real": is_real} | ({"items": items} if items else {})
    )
    live = graph and live_decoder(graph, traversal)
    sliders = explorer(traversal, with_frames=not live)
    examples, shown = _show_data(job, traversal) if dataset else (None, None)
    circles = None
    if run.sample.circles.any():
        plot = torus(examples.encoded.mean, examples.factors) if examples else torus(run.sample.mean, None)
        circles = figure_uri(plot, "png")
    return render(
        "run.html",
        run=run,
        summary=run.summary(),
        collapse=None if run.sample.active().any() else run.collapse_advice,
        verdict=verdict(run, evaluation),
        explorer=sliders,
        live=live,
        is_real=is_real,
        points=scatter(examples) if examples else None,
        torus=circles,
        data=shown,
        evaluation=evaluation,
        heat_map=figure_uri(heat_map(evaluation)) if evaluation and evaluation.information is not None else None,
        curves=_curves(run),
        kl_chart=_kl_chart(run, traversal.latents),
        groups=GROUPS,
        meanings=MEANINGS,
        headline=[name for name in HEADLINE if name not in (*VITAL, *WITHHELD)],
    )


def explore(run: Run, hardware: dict[str, Any]) -> Explorer:
    return explorer(_fine_traversal(run, hardware, None, {}))


def _fine_traversal(
    run: Run, hardware: dict[str, Any], evaluation: Evaluation | None, data_options: dict[str, Any]
) -> Traversal:
    sample = run.sample
    steps = SLIDER_STEPS - int(sample.circles.all())  # a circle's last step would repeat its first
    steps = max(steps, *(len(latent.classes) for latent in run.latents))
    cells_each = steps * (int(sample.active().sum()) or run.config.latents)
    count = max(1, min(SLIDER_ITEMS, most_cells(run) // cells_each))
    return traverse(
        run,
        steps=steps,
        count=None if "items" in data_options else count,
        evaluation=evaluation,
        **hardware,
        **data_options,
    )


def _evaluation(job: Job, dataset: Dataset | None) -> Evaluation | None:
    kept = None if job.data_options else kept_evaluation(job.run, dataset, in_full=dataset is not None)
    if kept or dataset is None:
        return kept
    options = {"loaded": dataset, "progress": job.progress, **job.hardware, **job.data_options}
    if dataset.factors is None:
        return evaluate(job.run, metrics=[*VITAL, "explained_pca", "kl"], statistics=True, **options)
    return evaluate(job.run, levels=True, **options)


def _show_data(job: Job, traversal: Traversal) -> tuple[Examples, dict[str, Any]]:
    run, dataset, inference, form = job.run, job.dataset, job.inference, job.run.preprocessing
    examples = take_examples(job)
    is_sampled = dataset.is_drawn or len(examples.rows) == len(dataset) or run.sample.circles.any()
    ends = examples if is_sampled or run.sample.class_latents.any() else take_extremes(job, EXTREME_ITEMS)
    moved = zip(traversal.latents, traversal.moved_columns(ROW_CELLS), strict=True)
    shown: dict[str, Any] = {
        "source": dataset.source,
        "is_own": dataset.fingerprint == run.fingerprint,
        "searched": len(dataset) if ends is not examples else len(examples.rows),
        "extremes": [(latent, extremes(ends, latent, columns)) for latent, columns in moved],
    }
    if form.displayed is not form:  # features cannot be drawn
        return examples, shown
    parts = parts_for(form)
    held = job.seen.new_rows(dataset, len(examples.rows)) if job.seen else np.arange(0)
    rows = (held if len(held) else np.random.default_rng(0).permutation(examples.rows))[: parts.reconstructed]
    codes = job.encode(rows).mean
    decoded = inference.decode(codes, inference.context(dataset.items, rows))
    shown |= {"fitted": len(rows), "held_out": bool(len(held))}
    return examples, shown | parts.reconstructions(dataset.ids(rows), dataset.items[rows], decoded, codes)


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
