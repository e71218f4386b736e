"""Sweep one latent at a time, and decode."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from disvae_cli.api.views import view_of
from disvae_cli.config.errors import DisvaeError, Progress, notes
from disvae_cli.config.inspecting import TRAVERSE_OPTIONS
from disvae_cli.data.rows import random_rows
from disvae_cli.records.codes import Encoded
from disvae_cli.records.scores import MATCH_INFORMATION, Evaluation
from disvae_cli.records.traversal import Average, Swept, TableTraversal, Traversal
from disvae_cli.runs.edits import latent_index
from disvae_cli.runs.examples import POOL, find_rows, take_examples
from disvae_cli.runs.job import Job
from disvae_cli.runs.run import Run
from disvae_cli.runs.scores.kept_scores import kept_evaluation
from disvae_cli.store.images import FIGURE_SUFFIXES, write_figure

STEPS, CIRCLE_STEPS = 9, 8
ANIMATED_STEPS, ANIMATED_ITEMS = 20, 5
USUAL_LEVELS = 16  # a quantised latent with up to this many shows them all
USUAL_LATENTS, MOST_CLASS_STEPS = 32, 32
AVERAGED_ROWS = 128
COVERED_PERCENTILES = (1, 99)
PRIOR_RANGE = (-2.0, 2.0)  # for an inactive latent, on which the data covers next to nothing
MOST_CELLS, MOST_VALUES = 8192, 1 << 27


def traverse(
    run: str | Path | Run | None = None,
    *,
    output: str | Path | None = None,
    torus: str | Path | None = None,
    force: bool = False,
    evaluation: Evaluation | None = None,
    progress: Progress = None,
    **options: Any,
) -> Traversal:
    """Decode sweeps of each latent. `options` are those of `disvae traverse`: latents, steps, range, items and so on.

    `output` is a PNG or GIF; for a table, a plot or CSV. `torus` is a plot of where circular latents put the data.
    `evaluation` names each latent's factor; by default it is the one that the run's folder holds.
    """
    job = traversal_job(run, options, force, progress)
    output, torus = _checked_outputs(job, output, torus)
    animated = output is not None and output.suffix.lower() == ".gif"
    traversal = traversal_of(job, job.options, evaluation or kept_evaluation(job.run), animated=animated)
    if output is not None:
        view_of(traversal.preprocessing).write_traversal(output, traversal)
    if torus is not None:
        _write_torus(torus, job)
    return traversal


def traversal_job(run: str | Path | Run | None, options: dict[str, Any], force: bool, progress: Progress) -> Job:
    return Job(
        run, TRAVERSE_OPTIONS, options | {name: _plain(options.get(name)) for name in TRAVERSE_OPTIONS}, force, progress
    )


def traversal_of(
    job: Job, chosen: dict[str, Any], evaluation: Evaluation | None, animated: bool = False, from_data: bool = False
) -> Traversal:
    """`chosen` has parsed options. With `from_data`, it starts from the data even if the stored codes would do."""
    run = job.run
    steps = _choose_steps(run, chosen.get("steps"), animated)
    latents, left_out = _choose_latents(run, chosen.get("latents", ()), steps, evaluation)
    span = _parse_range(run, chosen.get("range", ()))
    if not run.sample.active().any():
        notes.warning(run.collapse_advice)
    if chosen.get("items") and chosen.keys() & {"count", "seed"}:
        raise DisvaeError("--items names the starting items, so --count and --seed do not apply.")
    count = _choose_count(run, len(chosen.get("items", ())) or chosen.get("count"), len(latents) * steps, animated)

    form = run.preprocessing.displayed
    is_real = chosen.get("real", False) or form is not run.preprocessing  # features cannot be drawn
    items, start_rows, starts = _choose_starts(job, count, from_data or is_real or bool(job.data_options))
    values = np.stack([_sweep_values(run, latent, steps, span) for latent in latents]).astype(np.float32)
    codes = np.tile(starts[:, None, None], (1, *values.shape, 1))  # I x L x S x D
    for row, latent in enumerate(latents):
        codes[:, row, :, latent.index] = values[row]
    real_ids = None
    if is_real:
        codes, rows = _nearest_items(job, codes, latents)
        real_ids = np.reshape(job.dataset.ids(rows.ravel()), rows.shape)
        decoded = form.from_stored(np.nan_to_num(job.dataset.displayed[np.r_[start_rows, rows.ravel()]]))
    else:
        decoded = form.from_decoder(job.inference.decode(np.concatenate([starts, codes.reshape(-1, codes.shape[-1])])))
    kind, of_table = view_of(form).traversal, {}
    if issubclass(kind, TableTraversal):
        is_chosen = is_real or bool(chosen.keys() & {"items", "count", "seed", "steps", "range"})
        of_table = {"average": _average(job, latents), "is_chosen": is_chosen}
    return kind(
        title=f"{run.name}: {run.title}",
        preprocessing=form,
        real_ids=real_ids,
        items=items,
        latents=latents,
        left_out=left_out,
        values=values,
        start_rows=start_rows,
        start_codes=starts,
        starts=decoded[: len(starts)],
        codes=codes,
        decoded=decoded[len(starts) :].reshape(*codes.shape[:3], *form.shape),
        **of_table,
    )


def _average(job: Job, latents: Sequence[Swept]) -> Average:
    run = job.run
    starts = run.sample.mean[random_rows(len(run.sample.mean), AVERAGED_ROWS, seed=0)]
    steps = max(_choose_steps(run, None, animated=False), *(len(latent.classes) for latent in run.latents))
    values = np.stack([_sweep_values(run, latent, steps, None) for latent in latents]).astype(np.float32)
    curves = np.empty((*values.shape, *run.preprocessing.shape))
    for (row, step), value in np.ndenumerate(values):
        codes = starts.copy()
        codes[:, latents[row].index] = value
        curves[row, step] = job.inference.decode(codes).mean(0)
    return Average(len(starts), values, run.preprocessing.from_decoder(curves))


def _nearest_items(job: Job, codes: np.ndarray, latents: Sequence[Swept]) -> tuple[np.ndarray, np.ndarray]:
    """For I x L x S x D codes: those of the nearest real items, and their I x L x S rows."""
    pool = take_examples(job, POOL)
    places = np.array(
        [[pool.along(sweep, one.index) for sweep, one in zip(own, latents, strict=True)] for own in codes]
    )
    return pool.encoded.mean[places], pool.rows[places]


def most_cells(run: Run) -> int:
    """How many decoded items one traversal may hold."""
    return min(MOST_CELLS, MOST_VALUES // math.prod(run.preprocessing.displayed.shape))


def _plain(value: Any) -> Any:
    return list(value) if isinstance(value, range | np.ndarray) else value


def _checked_outputs(job: Job, output: str | Path | None, torus: str | Path | None) -> tuple[Path | None, Path | None]:
    run = job.run
    if torus is not None and not run.sample.circles.any():
        raise DisvaeError(f"--torus needs latents on circles, which {run.config.method} does not have.")
    if torus is not None and output is not None and Path(torus).resolve() == Path(output).resolve():
        raise DisvaeError("--output and --torus name the same file. Choose two.")
    suffixes = view_of(run.preprocessing.displayed).traversal_suffixes
    return job.output(output, suffixes), job.output(torus, FIGURE_SUFFIXES)


def _choose_latents(
    run: Run, words: Sequence[str], steps: int, evaluation: Evaluation | None
) -> tuple[tuple[Swept, ...], tuple[Swept, ...]]:
    """Those to sweep, and the rest."""
    sample, kept = run.sample, run.stability
    kl, variance, active = sample.kl(), sample.variance(), sample.active()
    known = {
        str(index): Swept(
            **vars(run.latents[index]),
            index=index,
            kl=None if kl is None else float(kl[index]),
            variance=float(variance[index]),
            active=bool(active[index]),
            labels=_labels_of(index, evaluation) if evaluation and active[index] else (),
            stability=kept.stability[index] if kept else None,
        )
        for index in sample.order().tolist()
    }
    is_all = [word.lower() for word in words] == ["all"]
    keys = list(dict.fromkeys(str(latent_index(run, word, "--latents")) for word in words if not is_all))
    if is_all:
        keys = list(known)
    elif not keys:
        keys = [key for key, latent in known.items() if latent.active or not active.any()]
        if len(keys) > (room := max(1, min(USUAL_LATENTS, most_cells(run) // steps))):
            notes.info(f"Showing the leading {room} of {len(keys)} latents. `traverse --latents` chooses others.")
        keys = keys[:room]
    return tuple(known.pop(key) for key in keys), tuple(known.values())


def _labels_of(latent: int, evaluation: Evaluation) -> tuple[str, ...]:
    """The labels whose best latent it is. Where that is not cross-validated, it must hold a good share of them."""
    labels = [name for name, best in evaluation.best_latents().items() if best == latent]
    if evaluation.labels_lead or evaluation.information is None:
        return tuple(labels)
    shares = dict(zip(evaluation.factor_names, evaluation.information[:, latent] - evaluation.chance, strict=True))
    return tuple(name for name in labels if shares[name] >= MATCH_INFORMATION)


def _parse_range(run: Run, words: Sequence[str]) -> tuple[float, float] | None:
    if not words:
        return None
    if run.sample.kind in ("circular", "quantised"):
        way = "once round their circles" if run.sample.kind == "circular" else "through their levels"
        raise DisvaeError(f"--range does not apply to {run.config.method}, whose latents go {way}.")
    try:
        low, high = (-float(words[0]), float(words[0])) if len(words) == 1 else map(float, words)
    except ValueError:
        low = high = math.nan
    if not -1e6 <= low < high <= 1e6:
        raise DisvaeError(f"--range takes LOW,HIGH such as -3,3, rising and within a million, not {','.join(words)}.")
    return low, high


def _choose_steps(run: Run, asked: int | None, animated: bool) -> int:
    if run.sample.kind == "quantised":
        return min(asked or USUAL_LEVELS, run.arrays["model"]["latent.levels"].shape[1])
    if asked or animated:
        return asked or ANIMATED_STEPS
    classes = max(len(latent.classes) for latent in run.latents)  # each class has a step
    return CIRCLE_STEPS if run.sample.circles.all() else max(STEPS, min(classes, MOST_CLASS_STEPS))


def _choose_count(run: Run, asked: int | None, cells_each: int, animated: bool) -> int:
    most = most_cells(run)
    count = asked or max(1, min(ANIMATED_ITEMS if animated else 1, most // cells_each))
    if count * cells_each > most:
        raise DisvaeError(
            f"That traversal has {count * cells_each:,} cells, and the limit for this run is {most:,}. "
            "Ask for fewer --latents, --steps or starting items."
        )
    return count


def _choose_starts(job: Job, count: int, from_data: bool) -> tuple[tuple[str, ...], np.ndarray, np.ndarray]:
    """The starting items' names, their rows, and their I x D codes. The run's stored sample spares reading data."""
    names, seed = job.options.get("items"), job.options.get("seed")
    if names:
        rows = find_rows(job.dataset, names)
        codes = job.encode(rows).mean
    else:
        pool = take_examples(job) if from_data else None
        encoded, pool_rows = (pool.encoded, pool.rows) if pool else (job.run.sample, job.run.sample_rows)
        order = np.random.default_rng(seed or 0).permutation(len(pool_rows))
        if seed is None:
            typical = _most_typical(encoded)
            order = np.r_[typical, order[order != typical]]
        rows, codes = pool_rows[order[:count]], encoded.mean[order[:count]]
    has_ids = (names or from_data) and job.dataset.names
    return tuple(job.dataset.ids(rows) if has_ids else (f"row {row}" for row in rows)), rows, codes


def _most_typical(encoded: Encoded) -> int:
    return int(np.square(encoded.mean - np.median(encoded.mean, axis=0)).sum(1).argmin())


def _sweep_values(run: Run, latent: Swept, steps: int, span: tuple[float, float] | None) -> np.ndarray:
    sample = run.sample
    if latent.is_circle:
        return np.linspace(-np.pi, np.pi, steps, endpoint=False)
    if latent.kind == "rotation" and not span:
        return np.linspace(-180, 180, steps)
    if latent.classes or (latent.class_names and not span):
        codes = [latent.code_for(name) for name in latent.class_names]
        return np.take(codes, np.linspace(0, len(codes) - 1, steps).round().astype(int))
    if latent.kind == "quantised":
        levels = np.sort(run.arrays["model"]["latent.levels"][latent.index])
        return levels[np.linspace(0, len(levels) - 1, steps).round().astype(int)]
    covered = np.percentile(sample.mean[:, latent.index], COVERED_PERCENTILES) if latent.active else PRIOR_RANGE
    low, high = span or covered
    return np.linspace(low, high, steps)


def _write_torus(path: Path, job: Job) -> None:
    from disvae_cli.figures.torus import torus

    pool = take_examples(job) if job.dataset_if_at_hand() else None
    write_figure(path, torus(pool.encoded.mean, pool.factors) if pool else torus(job.run.sample.mean, None))
