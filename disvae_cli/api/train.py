"""Train a model, or continue one. Everything that can be refused without torch is refused before it is imported."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from disvae_cli.api.outputs import Inputs
from disvae_cli.config import recipes
from disvae_cli.config.errors import DisvaeError
from disvae_cli.config.option import flag, parse_all
from disvae_cli.config.run import TRAIN_OPTIONS, Config, gather
from disvae_cli.files.names import CHECKPOINT, CONFIG

if TYPE_CHECKING:
    from disvae_cli.api.run import Run

# What may differ from one sitting of a run to the next. Files may move, since their content is checked instead.
RESUMABLE = {"steps", "checkpoint_every", "device", "precision", "cuda_graph", "data", "factors", "pairs"}


@dataclass(frozen=True)
class Status:
    """How a run is going."""

    step: int
    steps: int
    terms: dict[str, float]  # recent means
    active_latents: int | None  # that carry KL, where the method has one
    steps_per_second: float


class Interrupted(KeyboardInterrupt):
    """Training was stopped by Ctrl-C or SIGTERM, and has saved."""

    def __init__(self, run: "Run") -> None:
        super().__init__(f"Stopped at step {run.step:,}, and saved to {run.path}.")
        self.run = run


def train(
    *,
    out: str | Path | None = None,
    config: str | Path | None = None,
    resume: str | Path | None = None,
    force: bool = False,
    progress: Callable[[Status], None] | None = None,
    reading: Callable[[int, int], None] | None = None,
    **options: Any,
) -> "Run":
    """Train, and return the saved run. `options` are those of `disvae train`, and `data` may also be an array.

    `progress` is called a few times a second during training, and `reading(done, total)` while data is decoded.
    """
    given = gather(config, options)
    plain = {name: value for name, value in given.items() if not (name == "data" and hasattr(value, "__array__"))}
    parsed = parse_all(TRAIN_OPTIONS, plain)
    folder, previous = None if out is None else Path(out), None
    if resume is not None:
        settings, previous, folder = _continuation(Path(resume), parsed, folder)
    else:
        settings = Config.from_dict(parsed)
    in_place = resume is not None and folder is not None and folder.resolve() == _folder_of(Path(resume)).resolve()
    if folder is not None:
        Inputs(settings.to_dict(), None if in_place else [config, previous]).run_folder(folder, force or in_place)

    from disvae_cli.api.run import take_array
    from disvae_cli.api.sitting import sit

    array, given = take_array(given)
    if array is not None:
        settings = replace(settings, data=given["data"])
    return sit(settings, array, previous, folder, force or in_place, progress, reading)


def default_name(config: Config) -> str:
    return re.sub(r"[^\w.-]+", "-", f"{Path(config.data).stem}-{config.method}").strip("-.")


def _folder_of(run: Path) -> Path:
    return run.parent if run.name == CHECKPOINT else run


def _continuation(source: Path, given: dict[str, Any], out: Path | None) -> tuple[Config, "Run | None", Path]:
    from disvae_cli.api.run import open_run

    # A run that was killed before its first checkpoint starts again from its config.
    unsaved = (source / CONFIG).is_file() and not (source / CHECKPOINT).exists()
    previous = None if unsaved else open_run(source)
    stored = (Config.from_dict(gather(source / CONFIG, {})) if previous is None else previous.config).to_dict()
    settings = Config.from_dict(stored | {name: v for name, v in given.items() if name != "method"})
    for name, value in parse_all(TRAIN_OPTIONS, stored).items() | {(n, None) for n, v in stored.items() if v is None}:
        if name not in RESUMABLE and given.get(name, value) != value:
            raise DisvaeError(
                f"{source} was trained with {flag(name)} {value}, and cannot continue with {given[name]}. "
                "Leave the option out, or start a new run."
            )
    if previous is not None:
        earlier = replace(settings, steps=previous.config.steps, automatic=previous.config.automatic - given.keys())
        settings = recipes.stretched(earlier, settings.steps)
    if previous is not None and settings.steps < previous.step:
        raise DisvaeError(f"{source} is already at step {previous.step:,}, so --steps must be at least that.")
    if out is None and not _folder_of(source).is_dir():
        raise DisvaeError(f"{source} is not in a run folder. Say where to continue it, with --out.")
    return settings, previous, out or _folder_of(source)
