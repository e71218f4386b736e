"""The one rule for outputs: none may replace an input or part of a run, or join an input. Check before the work."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from disvae_cli.config.errors import DisvaeError
from disvae_cli.config.plugins import plugin_files
from disvae_cli.config.training import PATH_OPTIONS
from disvae_cli.data.load import is_built_in, locate
from disvae_cli.files.atomic import check_writable
from disvae_cli.files.names import CHECKPOINT, CONFIG, RUN_PARTS, SWEEP_CONFIG, SWEEP_FILE, SWEEP_PARTS
from disvae_cli.files.pictures import PICTURE_SUFFIXES, is_passed_over, walk
from disvae_cli.runs.run import Run
from disvae_cli.store.checkpoint import is_checkpoint

HDF5_SUFFIXES = (".h5", ".hdf5")


class Inputs:
    """Everything that a job reads or depends on. A source is a path, a run, a mapping of options, or a list of them."""

    def __init__(self, *sources: Any) -> None:
        self.paths = [path for path in dict.fromkeys(_paths([sources, plugin_files()])) if path.exists()]

    def file(self, output: str | Path, force: bool, suffixes: Sequence[str] = ()) -> Path:
        path = Path(output)
        if suffixes and path.suffix.lower() not in suffixes:
            raise DisvaeError(f"Cannot write {path}: the name must end in {' or '.join(suffixes)}.")
        self._spare(path, is_picture=path.suffix.lower() in PICTURE_SUFFIXES)
        if path.is_file() and _is_part_of_results(path):
            raise DisvaeError(f"Writing {path} would replace part of a run or a sweep. Choose another output.")
        check_writable(path, force)
        return path

    def picture_folder(self, path: Path, force: bool) -> None:
        self._spare(path, is_picture=False)
        self._spare(path / "any.png", is_picture=True)
        check_writable(path, force, folder=True)

    def results_folder(self, folder: Path, names: Sequence[str]) -> None:
        """A run's or a sweep's. It may lie inside the data, whose reader passes over it, if it hides no picture."""
        check_writable(folder, force=True, folder=True)
        for name in names:
            self._spare(folder / name, is_picture=False)
        for source in self.paths:
            if folder.exists() and source.is_dir() and walk(source).folders.get(folder.resolve()):
                raise DisvaeError(f"{folder} holds pictures of the input {source}. Choose another output.")

    def run_folder(self, folder: Path, force: bool) -> None:
        self.results_folder(folder, (CHECKPOINT, CONFIG))
        if (folder / SWEEP_FILE).exists():
            raise DisvaeError(f"{folder} holds a sweep. Choose another output for a single run.")
        if not force and any((folder / name).exists() for name in (CHECKPOINT, CONFIG)):
            raise DisvaeError(
                f"{folder} already holds a run. Continue it with --resume, choose another --out, or pass --force."
            )

    def _spare(self, path: Path, is_picture: bool) -> None:
        for source in self.paths:
            if path.exists() and (path.samefile(source) or source.resolve().is_relative_to(path.resolve())):
                raise DisvaeError(f"Writing {path} would replace the input {source}. Choose another output.")
            if is_picture and source.is_dir() and _is_read(path, source):
                raise DisvaeError(
                    f"A picture in {path.parent} would change the input {source}. "
                    "Choose an output outside that folder, or in the run's own."
                )


def _is_part_of_results(file: Path) -> bool:
    folder, patterns = file.parent, list[str]()
    if (folder / CHECKPOINT).exists() and (folder / CONFIG).exists():
        patterns += RUN_PARTS
    if (folder / SWEEP_FILE).exists() and (folder / SWEEP_CONFIG).exists():
        patterns += SWEEP_PARTS
    parts = (part for pattern in patterns for part in folder.glob(pattern) if part.exists())
    return is_checkpoint(file) or any(map(file.samefile, parts))


def _is_read(picture: Path, root: Path) -> bool:
    contents, place = walk(root), picture.parent.resolve() / picture.name
    nearest = next(folder for folder in place.parents if folder.exists())
    visible = not any(map(is_passed_over, place.relative_to(nearest).parts))
    return place in contents.linked or (visible and any(map(nearest.samefile, contents.folders)))


def _paths(source: Any) -> Iterator[Path]:
    if isinstance(source, str | Path):
        yield Path(source).expanduser()
    elif isinstance(source, Run):
        yield from _paths([source.path, source.config.to_dict()])
    elif isinstance(source, Mapping):
        yield from _paths([source.get(name) for name in PATH_OPTIONS if name != "data"])
        if init := source.get("init"):
            yield Path(init) / CHECKPOINT if Path(init).is_dir() else Path(init)
        if isinstance(data := source.get("data"), str | Path) and not is_built_in(str(data)):
            with suppress(DisvaeError):  # its reader will say what is wrong
                yield locate(str(data))
    elif isinstance(source, list | tuple):
        for part in source:
            yield from _paths(part)


def default_output(run: Run, name: str) -> Path:
    """A path that is disvae's own to replace: in the run's folder, or here and named after a lone checkpoint."""
    if run.folder is not None and (run.folder / CONFIG).is_file():
        return run.folder / name
    return Path(f"{run.path.stem}-{name}")


def identity(run: Run) -> dict[str, Any]:
    """What a result file says of the model that made it."""
    return {"run": run.name, "model": run.title, "step": run.step, "weights_id": run.weights_id}
