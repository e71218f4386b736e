"""Ranks the items of a data set: by their likeness to some, or by how badly the model explains them."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from disvae_cli.config.errors import DisvaeError, Progress
from disvae_cli.config.inspecting import NEIGHBOUR_OPTIONS, OUTLIER_OPTIONS
from disvae_cli.config.option import parse_all
from disvae_cli.data.dataset import Dataset
from disvae_cli.data.rows import random_rows
from disvae_cli.figures.pictures import contact_sheet
from disvae_cli.records.preprocessing import WILD
from disvae_cli.runs.edits import latent_index
from disvae_cli.runs.examples import find_rows, row_blocks
from disvae_cli.runs.outputs import Inputs
from disvae_cli.runs.run import Run, open_run
from disvae_cli.store.images import write_png
from disvae_cli.store.tables import text_cells, write_csv

if TYPE_CHECKING:
    from disvae_cli.runs.inference import Inference

MOST_QUERIES, MOST_PICTURES = 256, 1024
NEIGHBOURS, ODD_PICTURES, SHOWN = 8, 64, 16
TYPICAL_ROWS, LEAST_ERROR = 2048, 0.01  # whence each column's usual squared error, and its floor


@dataclass(frozen=True)
class Ranking:
    ids: list[str]
    rows: np.ndarray
    scores: np.ndarray  # distances, or how odd
    captions: list[str]  # of the first few, for the terminal
    queries: list[str] | None = None  # for each neighbour, whose it is

    def columns(self) -> dict[str, Any]:
        if self.queries is None:
            return {"id": self.ids, "score": self.scores}
        return {"item": self.queries, "id": self.ids, "distance": self.scores}


def neighbours(
    run: str | Path | Run | None = None,
    *,
    like: Any = None,
    output: str | Path | None = None,
    force: bool = False,
    progress: Progress = None,
    **options: Any,
) -> Ranking:
    """The nearest items to each of `items`, or to each item of the new data `like`, by the active latents."""
    run, chosen = (
        open_run(run),
        parse_all(NEIGHBOUR_OPTIONS, {name: options.pop(name, None) for name in NEIGHBOUR_OPTIONS}),
    )
    if (like is None) == (not chosen.get("items")):
        raise DisvaeError("Say what to search for: either --items of the data, or --like a new file.")
    used = [latent_index(run, word, "--latents") for word in chosen.get("latents", ())]
    if not (used := used or np.flatnonzero(run.sample.active() & ~run.sample.poses).tolist()):
        raise DisvaeError(run.collapse_advice)
    path, dataset, inference = _open(run, output, force, progress, options, like)
    asked = dataset if like is None else run.dataset(progress, data=like, allow_foreign=options.get("allow_foreign"))
    own = find_rows(dataset, chosen["items"]) if like is None else np.arange(len(asked))
    count = min(chosen.get("count", NEIGHBOURS), len(dataset) - (like is None))
    if len(own) > MOST_QUERIES or (_is_sheet(path) and len(own) * count > MOST_PICTURES):
        raise DisvaeError(f"Search for at most {MOST_QUERIES} items at once, and draw at most {MOST_PICTURES:,}.")
    queries, weights = inference.encode(asked.items, own).mean, np.zeros(len(run.latents), np.float32)
    weights[used] = 1 / np.where(run.sample.poses, run.sample.variance() + 1e-6, 1)[used]
    rows, squares = np.zeros((len(own), 0), int), np.zeros((len(own), 0), np.float32)
    for block in row_blocks(dataset, progress):
        encoded = inference.encode(dataset.items, block)
        found = np.stack([encoded.squared_offsets(code) @ weights for code in queries])
        found[(own[:, None] == block) & (like is None)] = np.inf
        squares, rows = np.c_[squares, found], np.c_[rows, np.broadcast_to(block, found.shape)]
        nearest = squares.argsort(1, kind="stable")[:, :count]
        squares, rows = np.take_along_axis(squares, nearest, 1), np.take_along_axis(rows, nearest, 1)
    names = [name for name in asked.ids(own) for _ in range(count)]
    ranking = _ranking(dataset, rows.ravel(), np.sqrt(squares.ravel()), names)
    if path and _is_sheet(path):
        lines = [[_pictures(asked, own[at : at + 1]), _pictures(dataset, rows[at])] for at in range(len(own))]
        write_png(path, contact_sheet(np.concatenate([part for line in lines for part in line]), across=count + 1))
    elif path:
        _write_table(path, ranking)
    return ranking


def outliers(
    run: str | Path | Run | None = None,
    *,
    output: str | Path | None = None,
    force: bool = False,
    progress: Progress = None,
    **options: Any,
) -> Ranking:
    """Every item, or the first `count`, the worst explained first."""
    run, count = open_run(run), parse_all(OUTLIER_OPTIONS, {"count": options.pop("count", None)}).get("count")
    path, dataset, inference = _open(run, output, force, progress, options)
    typical = None
    if run.preprocessing.is_table:
        errors = _squared_errors(inference, dataset, random_rows(len(dataset), TYPICAL_ROWS, seed=0))[0]
        # Clipped, so that the outliers themselves do not set the scale.
        typical = np.minimum(np.nan_to_num(errors), np.quantile(np.nan_to_num(errors), 0.95, 0)).mean(0) + LEAST_ERROR
    scores = np.concatenate([_oddness(inference, dataset, block, typical) for block in row_blocks(dataset, progress)])
    rows = np.argsort(-scores, kind="stable")[:count]
    ranking = _ranking(dataset, rows, scores[rows])
    if path and _is_sheet(path):
        write_png(path, contact_sheet(_pictures(dataset, rows[: MOST_PICTURES if count else ODD_PICTURES])))
    elif path:
        _write_table(path, ranking)
    return ranking


def _ranking(dataset: Dataset, rows: np.ndarray, scores: np.ndarray, queries: list[str] | None = None) -> Ranking:
    return Ranking(dataset.ids(rows), rows, scores, dataset.captions(rows[:SHOWN]), queries)


def _squared_errors(inference: "Inference", dataset: Dataset, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each feature, with NaN for what is missing; and the codes."""
    codes = inference.encode(dataset.items, rows).mean
    return np.square(inference.features(dataset.items, rows) - inference.predicted(codes, dataset.items, rows)), codes


def _oddness(inference: "Inference", dataset: Dataset, rows: np.ndarray, typical: np.ndarray | None) -> np.ndarray:
    errors, codes = _squared_errors(inference, dataset, rows)
    if typical is None:
        return errors.mean(1)
    # A row can be odd along the model too, and the model takes a wild cell for a missing one.
    cells = np.abs(np.nan_to_num(dataset.items[rows])).clip(max=1e9)
    wild = np.square(cells * (cells > WILD)).sum(1) / LEAST_ERROR * ("count" not in dataset.preprocessing.kinds)
    return (np.nansum(errors / typical, 1) + np.square(codes).sum(1) + wild) / np.maximum(1, (~np.isnan(errors)).sum(1))


def _open(
    run: Run, output: str | Path | None, force: bool, progress: Progress, options: dict[str, Any], like: Any = None
) -> tuple[Path | None, Dataset, "Inference"]:
    suffixes = (".csv",) if run.preprocessing.shown.is_table else (".csv", ".png")
    path = None if output is None else Inputs(run, options, {"data": like}).file(output, force, suffixes)
    hardware = options.pop("device", None), options.pop("precision", None)
    dataset = run.dataset(progress, **options)
    from disvae_cli.runs.inference import Inference

    return path, dataset, Inference(run, *hardware)


def _is_sheet(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() == ".png"


def _pictures(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    return (dataset.items if dataset.pictures is None else dataset.pictures)[rows] / np.float32(255)


def _write_table(path: Path, ranking: Ranking) -> None:
    columns = ranking.columns()
    cells = [
        text_cells(one) if isinstance(one, list) else [f"{score:.6g}" for score in one] for one in columns.values()
    ]
    write_csv(path, list(columns), [cells])
