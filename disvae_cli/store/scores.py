"""The scores file: every number and matrix of an evaluation, with the settings that gave them."""

import json
from pathlib import Path
from typing import Any

import h5py

from disvae_cli.config.errors import DisvaeError
from disvae_cli.records.scores import Evaluation
from disvae_cli.store.hdf5_output import new_hdf5

SCORES_FILE = "scores.h5"  # its name in a run folder
FORMAT, VERSION = "disvae-scores", 1
_NUMBERS, _ARRAYS = ("scores", "spreads"), ("matrices", "per_factor", "per_latent")
_DETAILS = ("title", "skipped", "factor_names", "settings", "notes", "weights_id")
_LARGEST_ARRAY_BYTES = 1 << 26


def write_scores(path: Path, evaluation: Evaluation) -> None:
    with new_hdf5(path, track_order=True) as (file, _):
        file.attrs.update(format=FORMAT, format_version=VERSION)
        for name in _DETAILS:
            file.attrs[name] = json.dumps(getattr(evaluation, name))
        for name in _NUMBERS + _ARRAYS:
            file.create_group(name, track_order=True).update(getattr(evaluation, name))


def read_scores(path: Path) -> Evaluation:
    try:
        with h5py.File(path, "r", locking=False) as file:
            if file.attrs["format"] != FORMAT:
                raise ValueError("another format")
            if file.attrs["format_version"] > VERSION:
                raise DisvaeError(f"{path} was written by a newer disvae. Upgrade, or run `disvae evaluate` again.")
            fields = {name: json.loads(file.attrs[name]) for name in _DETAILS}
            fields |= {name: tuple(fields[name]) for name in ("factor_names", "notes")}
            fields |= {name: _members(file, name) for name in _ARRAYS}
            fields |= {name: {key: value.item() for key, value in _members(file, name).items()} for name in _NUMBERS}
            return Evaluation(**fields)
    except (OSError, KeyError, ValueError, TypeError, AttributeError, RuntimeError):
        raise DisvaeError(f"{path} is not a readable scores file. Run `disvae evaluate` again.") from None


def _members(file: h5py.File, name: str) -> dict[str, Any]:
    group = _unlinked(file, name)
    members = {key: _unlinked(group, key) for key in group}
    for member in members.values():
        if member.is_virtual or member.external or member.dtype.kind not in "fi":
            raise ValueError("not numbers held in this file")
        if member.nbytes > _LARGEST_ARRAY_BYTES:
            raise ValueError("too large")
    return {key: member[()] for key, member in members.items()}


def _unlinked(group: h5py.Group, name: str) -> Any:
    if not isinstance(group.get(name, getlink=True), h5py.HardLink):
        raise ValueError("a link")
    return group[name]
