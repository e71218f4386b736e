"""Entries from outside disvae. Only the user's word loads one: a flag, an installed package, or a class passed in."""

import hashlib
import inspect
import pickle
import re
import runpy
import sys
import traceback
from collections.abc import Callable
from dataclasses import replace
from functools import cache, wraps
from importlib.metadata import entry_points
from modulefinder import ModuleFinder
from pathlib import Path
from typing import Any

from disvae_cli.config.catalog import Entry, Method, Metric, Network, Score, Term, enter, merged_options
from disvae_cli.config.errors import DisvaeError, notes
from disvae_cli.config.option import Option, flag
from disvae_cli.config.scores import evaluate_options
from disvae_cli.config.sweep import sweep_options
from disvae_cli.config.training import train_options

ENTRY_POINTS = "disvae.plugins"
# What a command takes besides the catalogs' options, or passes to an entry.
_RESERVED = {"out", "output", "config", "resume", "force", "json", "plugin", "help", "jobs", "seeds", "spec", "shapes"}
_files: list[Path] = []
_in_memory: dict[tuple[type, str], Entry] = {}


def register(entry: Entry) -> Entry:
    """Add an entry to its catalog. Each keyword with a default that it does not describe is an option."""
    if callable(entry.build):
        parameters = inspect.signature(entry.build).parameters.values()
        simple = [
            one for one in parameters if type(one.default) in (int, float, str, bool) and one.name not in entry.fixed
        ]
        kinds = {one.name: float if one.annotation in (float, "float") else type(one.default) for one in simple}
        options = {one.name: Option(kinds[one.name], one.default, "") for one in simple} | dict(entry.options)
        summary = entry.summary or (entry.build.__doc__ or "").strip().partition("\n")[0]
        entry = replace(entry, options=options, summary=summary, source=_source_digest(entry.build))
    if isinstance(entry, Metric):
        name = entry.name.lower().replace("-", "_")
        entry = replace(entry, name=name, scores=entry.scores or {name: Score(entry.name)})
    _check_options(entry)
    enter(entry)
    _in_memory[type(entry), entry.name] = entry
    return entry


def _source_digest(build: Callable[..., Any]) -> str:
    """A notebook's class has no source file, but can be pickled with its code."""
    import cloudpickle

    try:
        source = inspect.getsource(build).encode()
    except OSError, TypeError:
        source = cloudpickle.dumps(build)
    return hashlib.sha256(source).hexdigest()


def _file_digest(file: Path) -> str:
    """Of a plug-in's file, and of those beside it that it imports."""
    finder = ModuleFinder([str(file.parent)])
    finder.run_script(str(file))
    files = sorted(path for module in finder.modules.values() if (path := vars(module)["__file__"]))
    return hashlib.sha256(b"".join(sorted(Path(path).read_bytes() for path in files))).hexdigest()


def _check_options(entry: Entry) -> None:
    """Entries of one kind may share an option of one type, such as --beta."""
    others = [one for one in entry.catalog.values() if one.name != entry.name]
    shared = merged_options(others, None)
    own = getattr(entry.catalog.get(entry.name), "options", {})
    for name, option in entry.options.items():
        clashes = shared[name].kind is not option.kind if name in shared else name not in own
        if clashes and name in {*_RESERVED, *train_options(), *sweep_options(), *evaluate_options()}:
            raise DisvaeError(
                f"{entry.name} cannot have the option {flag(name)}, which means something else. Rename it."
            )


def load_plugin(path: str | Path) -> None:
    """Run a Python file that calls `register`. It can import the files beside it."""
    file = Path(path).expanduser().absolute()
    before = dict(_in_memory)
    if not file.is_file():
        raise DisvaeError(f"The plug-in {path} is not a file.")
    sys.path.append(str(file.parent))
    try:
        runpy.run_path(str(file), run_name=file.stem)
    except DisvaeError:
        raise
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        where = f", line {lines[-1]}" if lines else ""
        raise DisvaeError(f"The plug-in {path} failed{where}: {type(error).__name__}: {error}") from error
    source = _file_digest(file)
    for key in [key for key, entry in _in_memory.items() if before.get(key) is not entry]:
        enter(replace(_in_memory.pop(key), source=source))  # another process gets these from the file
    _files[:] = [*(other for other in _files if other != file), file]


@cache
def load_installed() -> None:
    before = set(_in_memory)
    for point in entry_points(group=ENTRY_POINTS):
        try:
            point.load()
        except Exception as error:
            notes.warning(f"The installed plug-in {point.name} failed to load: {type(error).__name__}: {error}")
    for key in _in_memory.keys() - before:
        del _in_memory[key]


def plugin_files() -> list[Path]:
    return list(_files)


def packed() -> tuple[list[Path], bytes]:
    """What `unpack` needs to give another process the same catalogs."""
    import cloudpickle

    return plugin_files(), cloudpickle.dumps(list(_in_memory.values()))


def unpack(files: list[Path], pickled: bytes) -> None:
    load_installed()
    for file in files:
        load_plugin(file)
    enter(*pickle.loads(pickled))


def taking_plugins(job: Callable[..., Any]) -> Callable[..., Any]:
    """Let a job take `plugin=FILE`, and classes or functions in place of the names of entries."""

    @wraps(job)
    def wrapped(*arguments: Any, plugin: Any = (), **options: Any) -> Any:
        load_installed()
        for file in filter(None, plugin if isinstance(plugin, list | tuple) else [plugin]):
            load_plugin(file)
        for name, kind in (("method", Method), ("arch", Network), ("terms", Term), ("metrics", Metric)):
            if name in options:
                options[name] = _named(kind, options[name])
        return job(*arguments, **options)

    return wrapped


def _named(kind: type[Entry], given: Any) -> Any:
    if isinstance(given, list | tuple):
        return [_named(kind, one) for one in given]
    if callable(given):
        name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|\W|_", "-", given.__name__).strip("-").lower()
        given = next((entry for entry in kind.catalog.values() if entry.build is given), None) or kind(name, given)
    return register(given).name if isinstance(given, Entry) else given


def failure_text(error: BaseException) -> str:
    """An unexpected error's type and message, and the last line of a plug-in that it passed through, if any."""
    folders = {file.parent for file in plugin_files()}  # a plug-in can import the files beside it
    packages = {point.module.partition(".")[0] for point in entry_points(group=ENTRY_POINTS)}
    packages.add("__main__")  # classes that a script passed in
    place = ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        file = Path(frame.f_code.co_filename)
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if file.parent in folders or package in packages:
            place = f" (in the plug-in {file}, line {line})"
    return f"{type(error).__name__}: {error}{place}"
