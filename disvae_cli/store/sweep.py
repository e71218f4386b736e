"""The sweep file: a column for each fact and score of the runs, and the settings' medians and spreads."""

import json
from pathlib import Path, PurePath
from typing import Any, Literal

import numpy as np

from disvae_cli.config.errors import DisvaeError
from disvae_cli.config.scores import UDR
from disvae_cli.files.hdf5 import check_format, new_hdf5, open_hdf5, plain_arrays
from disvae_cli.files.names import SWEEP_FILE
from disvae_cli.records.sweep import SweepResult, SweepRun

FORMAT, VERSION = "disvae-sweep", 1
_TEXTS = ("setting", "recipe", "data", "folder", "status", "error")
_HEADER = ("title", "skipped", "notes", "named", "summary")


def write_sweep(result: SweepResult) -> None:
    runs, settings = result.runs, result.settings
    arrays = {f"runs/{name}": _encoded([getattr(run, name) or "" for run in runs]) for name in _TEXTS}
    arrays["runs/options"] = _encoded([json.dumps(run.options) for run in runs])
    arrays["runs/seed"] = np.array([run.seed for run in runs], np.int64)
    arrays["settings/label"] = _encoded([setting.label for setting in settings])
    arrays["chosen"] = _encoded([run.folder for run in result.choices.values()])
    arrays["header"] = _encoded([json.dumps({name: getattr(result, name) for name in _HEADER})])
    for name in result.score_names:  # None becomes NaN
        arrays[f"scores/{name}"] = np.array([run.values.get(name) for run in runs], float)
        for part in ("median", "spread"):
            column = [getattr(setting.scores.get(name), part, None) for setting in settings]
            arrays[f"settings/{part}/{name}"] = np.array(column, float)
    with new_hdf5(result.folder / SWEEP_FILE, libver=("v110", "v110")) as (file, _):
        file.attrs.update(format=FORMAT, format_version=VERSION)
        file.update(arrays)


def read_sweep(path: Path) -> SweepResult:
    try:
        with open_hdf5(path) as file:
            check_format(path, file, FORMAT, VERSION)
            arrays = plain_arrays(file)
        header = json.loads(arrays["header"].item())
        runs = tuple(_run(arrays, row) for row in range(len(arrays["runs/seed"])))
        summary: Literal["mean", "median"] = "mean" if header.get("summary") == "mean" else "median"
        notes, named = tuple(header["notes"]), tuple(header["named"])
        return SweepResult(path.parent, str(header["title"]), runs, dict(header["skipped"]), notes, named, summary)
    except OSError, LookupError, ValueError, TypeError, AttributeError, RuntimeError:
        raise DisvaeError(f"{path} is not a readable sweep file. Run the sweep again to rebuild it.") from None


def _encoded(texts: list[str]) -> np.ndarray:
    return np.array([text.encode(errors="backslashreplace") for text in texts], np.bytes_)


def _run(arrays: dict[str, np.ndarray], row: int) -> SweepRun:
    texts: dict[str, Any] = {name: arrays[f"runs/{name}"][row].decode() for name in _TEXTS}
    if PurePath(texts["folder"]).name != texts["folder"] or texts["folder"] == "..":
        raise ValueError("a run outside the sweep")
    scores = {
        name.removeprefix("scores/"): float(column[row])
        for name, column in arrays.items()
        if name.startswith("scores/") and np.isfinite(column[row])
    }
    return SweepRun(
        error=texts.pop("error") or None,
        **texts,
        options=dict(json.loads(arrays["runs/options"][row])),
        seed=int(arrays["runs/seed"][row]),
        udr=scores.pop(UDR, None),
        scores=scores,
    )


def is_sweep(path: str | Path) -> bool:
    """Whether a path is a sweep folder, or the sweep file in one."""
    return _file_of(Path(path)).is_file()


def open_sweep(folder: str | Path) -> SweepResult:
    if not is_sweep(folder):
        raise DisvaeError(f"{folder} has no {SWEEP_FILE}. Give the --out folder of a sweep.")
    return read_sweep(_file_of(Path(folder)))


def _file_of(path: Path) -> Path:
    return path if path.name == SWEEP_FILE else path / SWEEP_FILE
