"""Train and score many runs, and open the result."""

from pathlib import Path

from disvae_cli.config.errors import DisvaeError
from disvae_cli.records.sweep import SweepResult
from disvae_cli.store.sweep import SWEEP_FILE, read_sweep


def is_sweep(path: str | Path) -> bool:
    """Whether a path is a sweep folder, or the sweep file in one."""
    return _file_of(Path(path)).is_file()


def open_sweep(folder: str | Path) -> SweepResult:
    if not is_sweep(folder):
        raise DisvaeError(f"{folder} has no {SWEEP_FILE}. Give the --out folder of a sweep.")
    return read_sweep(_file_of(Path(folder)))


def _file_of(path: Path) -> Path:
    return path if path.name == SWEEP_FILE else path / SWEEP_FILE
