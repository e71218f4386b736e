"""Turn data into codes."""

from pathlib import Path
from typing import Any

import numpy as np

from disvae_cli.config.errors import DisvaeError, Progress
from disvae_cli.config.inspecting import ENCODE_OPTIONS
from disvae_cli.data.rows import random_rows
from disvae_cli.records.codes import Latents
from disvae_cli.runs.job import Job
from disvae_cli.runs.outputs import HDF5_SUFFIXES, identity
from disvae_cli.runs.run import Run
from disvae_cli.store.latents_output import write_latents

BLOCK_ROWS, BLOCK_VALUES = 16_384, 1 << 19
SUFFIXES = (*HDF5_SUFFIXES, ".csv", ".h5ad")


def encode(
    run: str | Path | Run | None = None,
    *,
    output: str | Path | None = None,
    force: bool = False,
    progress: Progress = None,
    **options: Any,
) -> Latents:
    """The codes of a run's data, or of `data`: a name, a path or an array. `options` are those of `disvae encode`.

    The result has `encoded.mean`, `encoded.logvar`, `ids` and `factors`, with one row for each item in input order.
    """
    job = Job(run, ENCODE_OPTIONS, options, force, progress)
    path, rows = job.output(output, SUFFIXES), _rows(job)
    latents = _encoded(job, rows, slice(0, len(rows)))
    if path:
        write_latents(path, len(rows), iter([latents]), identity(job.run), job.run.stability)
    return latents


def encode_to_file(
    run: str | Path | Run | None, output: str | Path, *, force: bool = False, progress: Progress = None, **options: Any
) -> int:
    """Like `encode`, but holds only one block of codes at a time. Returns how many items there were."""
    job = Job(run, ENCODE_OPTIONS, options, force, progress)
    path, rows = job.inputs.file(output, force, SUFFIXES), _rows(job)
    size = min(BLOCK_ROWS, BLOCK_VALUES // job.run.config.latents)
    blocks = (_encoded(job, rows, slice(start, start + size)) for start in range(0, len(rows), size))
    write_latents(path, len(rows), blocks, identity(job.run), job.run.stability)
    return len(rows)


def _rows(job: Job) -> np.ndarray:
    return random_rows(len(job.dataset), job.options.get("limit"), job.options.get("seed", 0))


def _encoded(job: Job, all_rows: np.ndarray, part: slice) -> Latents:
    def advance(done: int, _: int) -> None:
        if job.progress:
            job.progress(part.start + done, len(all_rows))

    rows, dataset = all_rows[part], job.dataset
    encoded, ids = job.encode(rows, advance), dataset.ids(rows)
    finite = np.isfinite(encoded.mean).all(1)
    if not finite.all():
        raise DisvaeError(
            f"The code of item '{ids[finite.argmin()]}' overflowed. Check that its values are in the units of training."
        )
    label_seen = job.seen.label_seen(dataset, rows) if job.run.has_seen_labels and job.seen else None
    return Latents(
        encoded, ids, dataset.factors.take(rows) if dataset.factors else None, job.run.weights_id, label_seen
    )
