"""Gathers what a run's report shows."""

from typing import Any

import numpy as np

from disvae_cli.api.evaluate import evaluate
from disvae_cli.api.traverse import most_cells, traverse
from disvae_cli.api.verdict import verdict
from disvae_cli.config.errors import Progress
from disvae_cli.config.scores import GROUPS, MEANINGS, VITAL, WITHHELD, choose_scores, score_of
from disvae_cli.data.dataset import Dataset
from disvae_cli.data.load import is_built_in
from disvae_cli.figures.heat_map import heat_map
from disvae_cli.figures.torus import torus
from disvae_cli.records.scores import Evaluation
from disvae_cli.records.sweep import HEADLINE
from disvae_cli.records.traversal import Swept, Traversal
from disvae_cli.reports import charts, example_views
from disvae_cli.reports.explorer import Explorer, explorer
from disvae_cli.reports.live import decoder_graph, live_decoder, scatter
from disvae_cli.reports.page import figure_uri, render
from disvae_cli.runs.examples import Examples, data_if_at_hand, take_examples, take_extremes
from disvae_cli.runs.run import Run
from disvae_cli.runs.scores.kept_scores import kept_evaluation

TABLE_VALUES, ROW_CELLS = 1 << 22, 2
SLIDER_STEPS, SLIDER_ITEMS, PICTURE_PAIRS = 17, 4, 12


def run_page(run: Run, hardware: dict[str, Any], progress: Progress, data_options: dict[str, Any], items: Any) -> str:
    dataset = data_if_at_hand(run, progress, data_options)
    evaluation = _evaluation(run, dataset, hardware, progress, data_options)
    graph = decoder_graph(run)
    is_real = graph is None and dataset is not None and not run.preprocessing.shown.is_table
    traversal = _fine_traversal(
        run, hardware, evaluation, data_options | {"real": is_real} | ({"items": items} if items else {})
    )
    live = graph and live_decoder(graph, traversal)
    sliders = explorer(traversal, with_frames=not live)
    examples, shown = _show_data(run, dataset, hardware, traversal) if dataset else (None, None)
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


def _evaluation(
    run: Run, dataset: Dataset | None, hardware: dict[str, Any], progress: Progress, data_options: dict[str, Any]
) -> Evaluation | None:
    kept = None if data_options else kept_evaluation(run, dataset)
    if dataset is None or (kept and dataset.factors is None):
        return kept
    if dataset.factors is None:
        return evaluate(
            run, metrics=[*VITAL, "explained_pca", "kl"], loaded=dataset, progress=progress, **hardware, **data_options
        )
    if (
        kept
        and kept.factor_names
        and kept.levels
        and not kept.settings["excluded_factors"]
        and {*choose_scores()} <= {*kept.scores, *kept.skipped}
    ):
        return kept
    return evaluate(run, levels=True, loaded=dataset, progress=progress, **hardware, **data_options)


def _show_data(
    run: Run, dataset: Dataset, hardware: dict[str, Any], traversal: Traversal
) -> tuple[Examples, dict[str, Any]]:
    from disvae_cli.runs.inference import Inference

    inference, form = Inference(run, **hardware), run.preprocessing
    examples = take_examples(dataset, inference)
    is_sampled = is_built_in(dataset.source) or len(examples.rows) == len(dataset) or run.sample.circles.any()
    ends = examples if is_sampled else take_extremes(dataset, inference, example_views.EXTREME_ITEMS)
    moved = traversal.moved_columns(ROW_CELLS) if form.shown.is_table else [[] for _ in traversal.latents]
    held = run.held_out(dataset)
    rows = np.random.default_rng(0).permutation(held if len(held) else examples.rows)
    rows = rows[: min(len(examples.rows), TABLE_VALUES // form.shape[0]) if form.is_table else PICTURE_PAIRS]
    ids, inputs = dataset.ids(rows), dataset.items[rows]
    codes = inference.encode(dataset.items, rows).mean
    decoded = inference.decode(codes, inference.context(dataset.items, rows))
    shown: dict[str, Any] = {
        "source": dataset.source,
        "is_own": dataset.fingerprint == run.fingerprint,
        "searched": len(dataset) if ends is not examples else len(examples.rows),
        "fitted": len(rows),
        "held_out": bool(len(held)),
        "extremes": [
            (one, example_views.extremes(dataset, ends.rows, ends.encoded, one, columns))
            for one, columns in zip(traversal.latents, moved, strict=True)
        ],
    }
    if form.pictures:
        return examples, shown
    if form.is_table:
        shown["ids"] = ids[: example_views.SHOWN_ROWS]
        shown["columns"] = example_views.column_fits(form, form.in_own_units(inputs), form.in_own_units(decoded))
    else:
        shown["pairs"] = example_views.picture_pairs(ids, inputs, decoded, codes)
    return examples, shown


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
