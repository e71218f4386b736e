"""Sweep one latent at a time, and decode."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from disvae_cli.config.errors import DisvaeError, Progress, notes
from disvae_cli.config.inspecting import TRAVERSE_OPTIONS
from disvae_cli.config.option import parse_all
from disvae_cli.data.dataset import Dataset
from disvae_cli.records.codes import Encoded
from disvae_cli.records.scores import Evaluation
from disvae_cli.records.traversal import Swept, Traversal
from disvae_cli.runs.edits import latent_index
from disvae_cli.runs.examples import POOL, data_if_at_hand, find_rows, take_examples
from disvae_cli.runs.outputs import Inputs
from disvae_cli.runs.run import Run, open_run
from disvae_cli.runs.scores.kept_scores import kept_evaluation
from disvae_cli.store.figures import FIGURE_SUFFIXES, write_figure

if TYPE_CHECKING:
    from disvae_cli.runs.inference import Inference

STEPS, CIRCLE_STEPS = 9, 8
ANIMATED_STEPS, ANIMATED_ITEMS, LOOP_SECONDS = 20, 5, 3.0
USUAL_LEVELS = 16  # a quantised latent with up to this many shows them all
USUAL_LATENTS = 32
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
    device: str | None = None,
    precision: str | None = None,
    progress: Progress = None,
    **options: Any,
) -> Traversal:
    """Decode sweeps of each latent. `options` are those of `disvae traverse`: latents, steps, range, items and so on.

    `output` is a PNG or GIF; for a table, a plot or CSV. `torus` is a plot of where circular latents put the data.
    `evaluation` names each latent's factor; by default it is the one that the run's folder holds.
    """
    run = open_run(run)
    chosen = parse_all(TRAVERSE_OPTIONS, {name: _plain(options.pop(name, None)) for name in TRAVERSE_OPTIONS})
    data_options = {name: value for name, value in options.items() if value is not None}
    output, torus = _checked_outputs(run, output, torus, force, Inputs(run, data_options))
    animated = output is not None and output.suffix.lower() == ".gif"
    steps = _choose_steps(run, chosen.get("steps"), animated)
    latents, left_out = _choose_latents(run, chosen.get("latents", ()), steps, evaluation or kept_evaluation(run))
    span = _parse_range(run, chosen.get("range", ()))
    names, is_real = chosen.get("items", ()), chosen.get("real", False) or run.preprocessing.pictures is not None
    if not run.sample.active().any():
        notes.warning(run.collapse_advice)
    if names and chosen.keys() & {"count", "seed"}:
        raise DisvaeError("--items names the starting items, so --count and --seed do not apply.")
    count = _choose_count(run, len(names) or chosen.get("count"), len(latents) * steps, animated)
    dataset = run.dataset(progress, **data_options) if names or data_options or is_real else None
    rows = find_rows(dataset, names) if dataset and names else None

    from disvae_cli.runs.inference import Inference

    inference = Inference(run, device, precision)
    items, start_rows, starts = _choose_starts(inference, dataset, rows, count, chosen.get("seed"))
    values = np.stack([_sweep_values(inference, latent, steps, span) for latent in latents]).astype(np.float32)
    codes = np.tile(starts[:, None, None], (1, *values.shape, 1))  # I x L x S x D
    for row, latent in enumerate(latents):
        codes[:, row, :, latent.index] = values[row]
    form, real_ids = run.preprocessing.shown, None
    if dataset is not None and is_real:
        pool = take_examples(dataset, inference, POOL)
        places = np.array(
            [[pool.along(sweep, one.index) for sweep, one in zip(own, latents, strict=True)] for own in codes]
        )
        real_ids = np.reshape(dataset.ids(pool.rows[places].ravel()), places.shape)
        codes, decoded = pool.encoded.mean[places], dataset.shown[np.r_[start_rows, pool.rows[places].ravel()]]
        decoded = np.nan_to_num(decoded) if form.is_table else decoded / np.float32(255)
    else:
        decoded = inference.decode(np.concatenate([starts, codes.reshape(-1, codes.shape[-1])]))
    if form.is_table:
        decoded = form.in_own_units(decoded)
    traversal = Traversal(
        title=f"{run.name}: {run.title}",
        preprocessing=form,
        real_ids=real_ids,
        items=items,
        latents=latents,
        left_out=left_out,
        values=values,
        start_codes=starts,
        starts=decoded[: len(starts)],
        codes=codes,
        decoded=decoded[len(starts) :].reshape(*codes.shape[:3], *form.shape),
    )
    if output is not None:
        _write(output, traversal)
    if torus is not None:
        _write_torus(torus, inference, dataset or data_if_at_hand(run, progress, {}))
    return traversal


def most_cells(run: Run) -> int:
    """How many decoded items one traversal may hold."""
    return min(MOST_CELLS, MOST_VALUES // math.prod(run.preprocessing.shown.shape))


def _plain(value: Any) -> Any:
    return list(value) if isinstance(value, range | np.ndarray) else value


def _checked_outputs(
    run: Run, output: str | Path | None, torus: str | Path | None, force: bool, inputs: Inputs
) -> tuple[Path | None, Path | None]:
    if torus is not None and not run.sample.circles.any():
        raise DisvaeError(f"--torus needs latents on circles, which {run.config.method} does not have.")
    if torus is not None and output is not None and Path(torus).resolve() == Path(output).resolve():
        raise DisvaeError("--output and --torus name the same file. Choose two.")
    suffixes = (*FIGURE_SUFFIXES, ".csv") if run.preprocessing.shown.is_table else (".png", ".gif")
    return (
        None if output is None else inputs.file(output, force, suffixes),
        None if torus is None else inputs.file(torus, force, FIGURE_SUFFIXES),
    )


def _choose_latents(
    run: Run, words: Sequence[str], steps: int, evaluation: Evaluation | None
) -> tuple[tuple[Swept, ...], tuple[Swept, ...]]:
    """Those to sweep, and the rest."""
    sample = run.sample
    kl, variance, active = sample.kl(), sample.variance(), sample.active()
    known = {
        str(index): Swept(
            **vars(run.latents[index]),
            index=index,
            kl=None if kl is None else float(kl[index]),
            variance=float(variance[index]),
            active=bool(active[index]),
            factor=evaluation.best_factor(index) if evaluation and active[index] else None,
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


def _parse_range(run: Run, words: Sequence[str]) -> tuple[float, float] | None:
    if not words:
        return None
    if run.sample.kind != "gaussian":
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
    return asked or (ANIMATED_STEPS if animated else CIRCLE_STEPS if run.sample.circles.all() else STEPS)


def _choose_count(run: Run, asked: int | None, cells_each: int, animated: bool) -> int:
    most = most_cells(run)
    count = asked or max(1, min(ANIMATED_ITEMS if animated else 1, most // cells_each))
    if count * cells_each > most:
        raise DisvaeError(
            f"That traversal has {count * cells_each:,} cells, and the limit for this run is {most:,}. "
            "Ask for fewer --latents, --steps or starting items."
        )
    return count


def _choose_starts(
    inference: "Inference", dataset: Dataset | None, rows: np.ndarray | None, count: int, seed: int | None
) -> tuple[tuple[str, ...], np.ndarray, np.ndarray]:
    """The starting items' names, their rows, and their I x D codes."""
    if dataset is not None and rows is not None:
        codes = inference.encode(dataset.items, rows).mean
    else:
        pool = take_examples(dataset, inference) if dataset else None
        encoded, pool_rows = (pool.encoded, pool.rows) if pool else (inference.run.sample, inference.run.sample_rows)
        order = np.random.default_rng(seed or 0).permutation(len(pool_rows))
        if seed is None:
            typical = _most_typical(encoded)
            order = np.r_[typical, order[order != typical]]
        rows, codes = pool_rows[order[:count]], encoded.mean[order[:count]]
    return tuple(dataset.ids(rows) if dataset and dataset.names else (f"row {row}" for row in rows)), rows, codes


def _most_typical(encoded: Encoded) -> int:
    return int(np.square(encoded.mean - np.median(encoded.mean, axis=0)).sum(1).argmin())


def _sweep_values(inference: "Inference", latent: Swept, steps: int, span: tuple[float, float] | None) -> np.ndarray:
    sample = inference.run.sample
    if latent.is_circle:
        return np.linspace(-np.pi, np.pi, steps, endpoint=False)
    if latent.kind == "rotation" and not span:
        return np.linspace(-180, 180, steps)
    if latent.scale and latent.scale.classes and not span:
        codes = [latent.code_for(name) for name in latent.scale.classes]
        return np.take(codes, np.linspace(0, len(codes) - 1, steps).round().astype(int))
    if latent.kind == "quantised":
        levels = np.sort(inference.run.arrays["model"]["latent.levels"][latent.index])
        return levels[np.linspace(0, len(levels) - 1, steps).round().astype(int)]
    covered = np.percentile(sample.mean[:, latent.index], COVERED_PERCENTILES) if latent.active else PRIOR_RANGE
    low, high = span or covered
    return np.linspace(low, high, steps)


def _write(path: Path, traversal: Traversal) -> None:
    suffix = path.suffix.lower()
    if suffix == ".csv":
        from disvae_cli.store.tables import write_traversal

        write_traversal(path, traversal)
    elif traversal.preprocessing.is_table:
        from disvae_cli.figures.table_traversal import table_traversal

        write_figure(path, table_traversal(traversal))
    else:
        from disvae_cli.figures.traversal_grid import traversal_frames, traversal_grid
        from disvae_cli.store.images import write_gif, write_png

        if suffix == ".gif":
            write_gif(path, traversal_frames(traversal), LOOP_SECONDS)
        else:
            write_png(path, traversal_grid(traversal))


def _write_torus(path: Path, inference: "Inference", dataset: Dataset | None) -> None:
    from disvae_cli.figures.torus import torus

    pool = take_examples(dataset, inference) if dataset else None
    write_figure(path, torus(pool.encoded.mean, pool.factors) if pool else torus(inference.run.sample.mean, None))
