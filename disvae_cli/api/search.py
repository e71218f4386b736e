"""Ranks the items of a data set: by their likeness to some, or by how badly the model explains them."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from disvae_cli.api.views import view_of
from disvae_cli.config.errors import DisvaeError, Progress, notes
from disvae_cli.config.inspecting import NEIGHBOUR_OPTIONS, OUTLIER_OPTIONS
from disvae_cli.data.dataset import Dataset
from disvae_cli.data.rows import hold_out, random_rows
from disvae_cli.figures.pictures import contact_sheet
from disvae_cli.runs.edits import latent_index
from disvae_cli.runs.examples import find_rows
from disvae_cli.runs.job import Job
from disvae_cli.runs.run import Run
from disvae_cli.store.images import write_png
from disvae_cli.store.tables import text_cells, write_csv

if TYPE_CHECKING:
    from disvae_cli.training.outliers import OutlierScale

MOST_QUERIES, MOST_PICTURES = 256, 1024
NEIGHBOURS, ODD_PICTURES, SHOWN = 8, 64, 16
RARE = 0.05  # an item is unusual if at most this share of ordinary ones score as high
FEWEST_IN_A_BATCH, ODD_BATCH = 5, 0.5  # with more than this share of unusual items, the data as a whole is unusual


@dataclass(frozen=True)
class Ranking:
    ids: list[str]
    rows: np.ndarray
    scores: np.ndarray  # distances, or how odd
    captions: list[str]  # of the first few, for the terminal
    queries: list[str] | None = None  # for each neighbour, whose it is
    p_values: np.ndarray | None = None  # for each outlier, the share of ordinary items that score at least as high
    summary: str = ""

    def columns(self) -> dict[str, Any]:
        if self.queries is None:
            return {"id": self.ids, "score": self.scores, "p_value": self.p_values}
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
    job = Job(run, NEIGHBOUR_OPTIONS, options, force, progress, also_reads={"data": like})
    if (like is None) == (not job.options.get("items")):
        raise DisvaeError("Say what to search for: either --items of the data, or --like a new file.")
    weights = _latent_weights(job)
    path = _output(job, output)
    dataset = job.dataset
    if like is None:
        asked, queries = dataset, find_rows(dataset, job.options["items"])
    else:
        asked = job.run.dataset(progress, data=like, allow_foreign=options.get("allow_foreign"))
        queries = np.arange(len(asked))
    count = min(job.options.get("count", NEIGHBOURS), len(dataset) - 1 if like is None else len(dataset))
    if len(queries) > MOST_QUERIES or (_is_sheet(path) and len(queries) * count > MOST_PICTURES):
        raise DisvaeError(f"Search for at most {MOST_QUERIES} items at once, and draw at most {MOST_PICTURES:,}.")

    codes = job.inference.encode(asked.items, queries).mean
    rows, squares = np.zeros((len(queries), 0), int), np.zeros((len(queries), 0), np.float32)
    for block in dataset.blocks(progress):
        encoded = job.encode(block)
        found = np.stack([encoded.squared_offsets(code) @ weights for code in codes])
        if like is None:
            found[queries[:, None] == block] = np.inf  # an item is not its own neighbour
        squares, rows = np.c_[squares, found], np.c_[rows, np.broadcast_to(block, found.shape)]
        nearest = squares.argsort(1, kind="stable")[:, :count]
        squares, rows = np.take_along_axis(squares, nearest, 1), np.take_along_axis(rows, nearest, 1)

    whose = [name for name in asked.ids(queries) for _ in range(count)]
    ranking = replace(_ranking(dataset, rows.ravel(), np.sqrt(squares.ravel())), queries=whose)
    if path and _is_sheet(path):
        lines = [[_pictures(asked, queries[at : at + 1]), _pictures(dataset, rows[at])] for at in range(len(queries))]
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
    """Every item, or the first `count`, the worst explained first. An item's score is the same in any file."""
    job = Job(run, OUTLIER_OPTIONS, options, force, progress)
    path = _output(job, output)
    count, dataset = job.options.get("count"), job.dataset
    scale = _outlier_scale(job)
    scores = np.concatenate(
        [job.inference.outlier_scores(dataset.items, rows, scale) for rows in dataset.blocks(progress)]
    )
    p_values = scale.share_as_high(scores)
    rows = np.argsort(-scores, kind="stable")[:count]
    ranking = _ranking(dataset, rows, scores[rows])
    ranking = replace(ranking, p_values=p_values[rows], summary=_summary(job.run, p_values, len(scale.reference)))
    if path and _is_sheet(path):
        write_png(path, contact_sheet(_pictures(dataset, rows[: MOST_PICTURES if count else ODD_PICTURES])))
    elif path:
        _write_table(path, ranking)
    return ranking


def _latent_weights(job: Job) -> np.ndarray:
    """How much each latent counts in a distance. A pose is in its own units, and so is standardised."""
    sample = job.run.sample
    used = [latent_index(job.run, word, "--latents") for word in job.options.get("latents", ())]
    used = used or np.flatnonzero(sample.active() & ~sample.poses).tolist()
    if not used:
        raise DisvaeError(job.run.collapse_advice)
    weights = np.zeros(len(sample.latents), np.float32)
    weights[used] = 1 / np.where(sample.poses, sample.variance() + 1e-6, 1)[used]
    return weights


def _outlier_scale(job: Job) -> OutlierScale:
    """A checkpoint of version 1 or 2 holds none, so it is taken from the run's data."""
    from disvae_cli.training.outliers import OutlierScale

    run = job.run
    if "outliers" in run.arrays:
        return OutlierScale(**run.arrays["outliers"])
    own = job.dataset if job.dataset.fingerprint == run.fingerprint else run.own_dataset()
    if own is None or own.fingerprint != run.fingerprint:
        notes.warning("This run's data is not at hand, so the items are compared with each other instead.")
        rows = random_rows(len(job.dataset), len(run.sample_rows), seed=0)
        return job.inference.outlier_scale(job.dataset.items, rows, rows)
    held = hold_out(len(own), run.config.holdout)[1][: len(run.sample_rows)]
    return job.inference.outlier_scale(own.items, run.sample_rows, held if len(held) else run.sample_rows)


def _summary(run: Run, p_values: np.ndarray, references: int) -> str:
    ordinary = f"{references:,} {'held-out' if run.holdout or run.held_out_codes else 'training'} items"
    rare = max(RARE, 1 / (references + 1))
    unusual = int(np.sum(p_values <= rare))
    text = (
        f"The p-value is the share of the run's {ordinary} that score at least as high. "
        f"It is {rare:.2g} or less for {unusual:,} of these {len(p_values):,} items"
    )
    if len(p_values) >= FEWEST_IN_A_BATCH and unusual > ODD_BATCH * len(p_values) and rare < ODD_BATCH / 2:
        return f"This data as a whole is unlike the training data. {text}."
    return f"{text}; chance would give about {rare * len(p_values):,.0f}."


def _ranking(dataset: Dataset, rows: np.ndarray, scores: np.ndarray) -> Ranking:
    return Ranking(dataset.ids(rows), rows, scores, dataset.captions(rows[:SHOWN]))


def _output(job: Job, output: str | Path | None) -> Path | None:
    return job.output(output, view_of(job.run.preprocessing.displayed).ranking_suffixes)


def _is_sheet(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() == ".png"


def _pictures(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    return dataset.preprocessing.displayed.from_stored(dataset.displayed[rows])


def _write_table(path: Path, ranking: Ranking) -> None:
    columns = ranking.columns()
    cells = [
        text_cells(one) if isinstance(one, list) else [f"{score:.6g}" for score in one] for one in columns.values()
    ]
    write_csv(path, list(columns), [cells])
