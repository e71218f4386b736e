"""Train and score many runs, and open the result. Only the workers import torch."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from disvae_cli.config.errors import DisvaeError
from disvae_cli.config.run import gather
from disvae_cli.records.sweep import SweepResult
from disvae_cli.store.sweep import SWEEP_CONFIG, SWEEP_FILE, read_sweep


class SweepInterrupted(KeyboardInterrupt):
    """The sweep was stopped by Ctrl-C or SIGTERM, and its runs have saved."""

    def __init__(self, folder: Path) -> None:
        super().__init__(f"Stopped, and saved to {folder}.")
        self.folder = folder


def sweep(
    *,
    out: str | Path | None = None,
    config: str | Path | None = None,
    resume: str | Path | None = None,
    progress: Callable[[int, int], None] | None = None,
    reading: Callable[[int, int], None] | None = None,
    **options: Any,
) -> SweepResult:
    """Train and score every combination of the options, which are those of `disvae sweep`. Any may be a list.

    Runs that are already in `out` are kept or resumed. A run that fails raises nothing: see the result's `failed`.
    `progress(done, total)` counts hundredths of a run, and `reading` the items that have been decoded.
    """
    from disvae_cli.api.sweep_session import carry_out

    given = gather(config, options)
    if resume is not None:
        if out is not None and Path(out).resolve() != Path(resume).resolve():
            raise DisvaeError("--resume continues a sweep in its own folder. Leave out --out.")
        if not (Path(resume) / SWEEP_CONFIG).is_file():
            raise DisvaeError(f"{resume} has no {SWEEP_CONFIG}. Give the --out folder of a sweep.")
        out, given = resume, gather(Path(resume) / SWEEP_CONFIG, given)
    return carry_out(given, None if out is None else Path(out), progress, reading)


def is_sweep(path: str | Path) -> bool:
    """Whether a path is a sweep folder, or the sweep file in one."""
    return _file_of(Path(path)).is_file()


def open_sweep(folder: str | Path) -> SweepResult:
    if not is_sweep(folder):
        raise DisvaeError(f"{folder} has no {SWEEP_FILE}. Give the --out folder of a sweep.")
    return read_sweep(_file_of(Path(folder)))


def _file_of(path: Path) -> Path:
    return path if path.name == SWEEP_FILE else path / SWEEP_FILE
