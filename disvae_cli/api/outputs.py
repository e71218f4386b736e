"""Where the results of looking inside a run go."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from disvae_cli.api.run import Run
from disvae_cli.config.errors import DisvaeError
from disvae_cli.store.atomic import check_output
from disvae_cli.store.run_folder import CONFIG

HDF5_SUFFIXES = (".h5", ".hdf5")


def default_output(run: Run, name: str) -> Path:
    """A path that is disvae's own to replace: in the run's folder, or here and named after a lone checkpoint."""
    if run.folder is not None and (run.folder / CONFIG).is_file():
        return run.folder / name
    return Path(f"{run.path.stem}-{name}")


def inputs_of(run: Run, data_options: Mapping[str, Any], *others: Any) -> list[Path]:
    """The files that no output may replace, even with --force."""
    own = run.config.data if Path(run.config.data).is_absolute() else None  # and not a built-in name
    named = [run.path, own, run.config.factors, *map(data_options.get, ("data", "factors")), *others]
    return [Path(name).expanduser() for name in named if isinstance(name, str | Path)]


def checked_file(output: str | Path, suffixes: Sequence[str], force: bool, inputs: Iterable[Path]) -> Path:
    path = Path(output)
    if path.suffix.lower() not in suffixes:
        raise DisvaeError(f"Cannot write {path}: for this run, the name must end in {' or '.join(suffixes)}.")
    check_output(path, force, inputs)
    return path


def identity(run: Run) -> dict[str, Any]:
    """What a result file says of the model that made it."""
    name = run.name.encode(errors="backslashreplace").decode()
    return {"run": name, "model": run.title, "step": run.step, "weights_id": run.weights_id}
