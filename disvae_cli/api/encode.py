"""Turn data into codes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from disvae_cli.config.errors import DisvaeError, Progress
from disvae_cli.config.inspecting import ENCODE_OPTIONS
from disvae_cli.config.option import parse_all
from disvae_cli.data.rows import random_rows
from disvae_cli.records.codes import Encoded, Latents
from disvae_cli.runs.outputs import HDF5_SUFFIXES, Inputs, identity
from disvae_cli.runs.run import Run, open_run
from disvae_cli.store.latents_output import write_latents

BLOCK_ROWS, BLOCK_VALUES = 16_384, 1 << 19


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
    job = _Encoding(open_run(run), output, force, progress, **options)
    latents = job.encode(slice(0, len(job.rows)))
    job.write(iter([latents]))
    return latents


def encode_to_file(
    run: str | Path | Run | None, output: str | Path, *, force: bool = False, progress: Progress = None, **options: Any
) -> int:
    """Like `encode`, but holds only one block of codes at a time. Returns how many items there were."""
    job = _Encoding(open_run(run), output, force, progress, **options)
    size = min(BLOCK_ROWS, BLOCK_VALUES // job.run.config.latents)
    job.write(job.encode(slice(start, start + size)) for start in range(0, len(job.rows), size))
    return len(job.rows)


class _Encoding:
    def __init__(
        self,
        run: Run,
        output: str | Path | None,
        force: bool,
        progress: Progress,
        limit: int | None = None,
        seed: int | None = None,
        device: str | None = None,
        precision: str | None = None,
        **data_options: Any,
    ) -> None:
        chosen = parse_all(ENCODE_OPTIONS, {"limit": limit, "seed": seed})
        self.run, self.progress, self.path = run, progress, None
        if output is not None:
            self.path = Inputs(run, data_options).file(output, force, (*HDF5_SUFFIXES, ".csv"))
        self.dataset = run.dataset(progress, **data_options)
        self.rows = random_rows(len(self.dataset), chosen.get("limit"), chosen.get("seed", 0))
        from disvae_cli.runs.inference import Inference

        self.inference = Inference(run, device, precision)

    def encode(self, part: slice) -> Latents:
        def advance(done: int, _: int) -> None:
            if self.progress:
                self.progress(part.start + done, len(self.rows))

        rows, factors = self.rows[part], self.dataset.factors
        encoded, ids = self.inference.encode(self.dataset.items, rows, advance), self.dataset.ids(rows)
        _check_finite(encoded, ids)
        return Latents(encoded, ids, factors.take(rows) if factors else None, self.run.weights_id)

    def write(self, blocks: Iterator[Latents]) -> None:
        if self.path is not None:
            write_latents(self.path, len(self.rows), blocks, identity(self.run))


def _check_finite(encoded: Encoded, ids: list[str]) -> None:
    if not (finite := np.isfinite(encoded.mean).all(1)).all():
        raise DisvaeError(
            f"The code of item '{ids[finite.argmin()]}' overflowed. Check that its values are in the units of training."
        )
