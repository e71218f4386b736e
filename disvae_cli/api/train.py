"""Train a model, or continue one. Everything that can be refused without torch is refused before it is imported."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from disvae_cli.config.errors import DisvaeError, Progress
from disvae_cli.config.option import flag, parse_all
from disvae_cli.config.recipes.choice import stretched
from disvae_cli.config.training import INCIDENTAL, PATH_OPTIONS, Config, gather, train_options
from disvae_cli.files.names import CHECKPOINT, CONFIG
from disvae_cli.runs.outputs import Inputs
from disvae_cli.runs.run import Run, Status, open_run, take_array
from disvae_cli.runs.sessions.resolution import inherited

# What may differ from one session of a run to the next. Files may move, since their content is checked instead.
RESUMABLE = {"steps", "precision", *INCIDENTAL, *PATH_OPTIONS}


def train(
    *,
    out: str | Path | None = None,
    config: str | Path | None = None,
    resume: str | Path | None = None,
    force: bool = False,
    progress: Callable[[Status], None] | None = None,
    reading: Progress = None,
    **options: Any,
) -> Run:
    """Train, and return the saved run. `options` are those of `disvae train`, and `data` may also be an array.

    `progress` is called a few times a second during training, and `reading(done, total)` while data is decoded.
    """
    given = gather(config, options)
    array, given = take_array(given)
    parsed = parse_all(train_options(), given if resume else inherited(given))
    folder, previous = None if out is None else Path(out), None
    if resume is not None:
        settings, previous, folder = _continuation(Path(resume), parsed, folder)
    else:
        settings = Config.from_dict(parsed)
    in_place = resume is not None and folder is not None and folder.resolve() == _folder_of(Path(resume)).resolve()
    if folder is not None:
        Inputs(
            settings.to_dict() | ({"init": None} if resume else {}), None if in_place else [config, previous]
        ).run_folder(folder, force or in_place)

    from disvae_cli.runs.sessions.session import train_session

    return train_session(settings, array, previous, folder, force or in_place, progress, reading)


def _folder_of(run: Path) -> Path:
    return run.parent if run.name == CHECKPOINT else run


def _continuation(source: Path, given: dict[str, Any], out: Path | None) -> tuple[Config, Run | None, Path]:
    # A run that was killed before its first checkpoint starts again from its config.
    unsaved = (source / CONFIG).is_file() and not (source / CHECKPOINT).exists()
    previous = None if unsaved else open_run(source)
    if previous is not None:
        previous.config.require_plugins()
    stored = (Config.from_dict(gather(source / CONFIG, {})) if previous is None else previous.config).to_dict()
    if given.get("recipe") == "fast" and stored["recipe"] != "paper":  # which chose the stored one
        given = given | {"recipe": stored["recipe"]}
    settings = Config.from_dict(stored | {name: v for name, v in given.items() if name != "method"})
    for name, value in parse_all(train_options(), stored).items() | {(n, None) for n, v in stored.items() if v is None}:
        if name not in RESUMABLE and given.get(name, value) != value:
            raise DisvaeError(
                f"{source} was trained with {flag(name)} {value}, and cannot continue with {given[name]}. "
                "Leave the option out, or start a new run."
            )
    if previous is not None:
        earlier = replace(settings, steps=previous.config.steps, automatic=previous.config.automatic - given.keys())
        settings = stretched(earlier, settings.steps)
    if previous is not None and settings.steps < previous.step:
        raise DisvaeError(f"{source} is already at step {previous.step:,}, so --steps must be at least that.")
    if out is None and not _folder_of(source).is_dir():
        raise DisvaeError(f"{source} is not in a run folder. Say where to continue it, with --out.")
    return settings, previous, out or _folder_of(source)
