"""Train and score many runs, and open the result. Only the workers import torch."""

from pathlib import Path
from typing import Any

from disvae_cli.config.errors import DisvaeError, Progress
from disvae_cli.config.training import gather
from disvae_cli.files.names import SWEEP_CONFIG
from disvae_cli.records.sweep import SweepResult


def sweep(
    *,
    out: str | Path | None = None,
    config: str | Path | None = None,
    resume: str | Path | None = None,
    progress: Progress = None,
    reading: Progress = None,
    **options: Any,
) -> SweepResult:
    """Train and score every combination of the options, which are those of `disvae sweep`. Any may be a list.

    Runs that are already in `out` are kept or resumed. A run that fails raises nothing: see the result's `failed`.
    `progress(done, total)` counts hundredths of a run, and `reading` the items that have been decoded.
    """
    from disvae_cli.sweeps.session import run_sweep

    given = gather(config, options)
    if resume is not None:
        if out is not None and Path(out).resolve() != Path(resume).resolve():
            raise DisvaeError("--resume continues a sweep in its own folder. Leave out --out.")
        if not (Path(resume) / SWEEP_CONFIG).is_file():
            raise DisvaeError(f"{resume} has no {SWEEP_CONFIG}. Give the --out folder of a sweep.")
        out, given = resume, gather(Path(resume) / SWEEP_CONFIG, given)
    return run_sweep(given, None if out is None else Path(out), progress, reading)
