"""The scores file: every number and matrix of an evaluation, with the settings that gave them."""

import json
from pathlib import Path
from typing import Any

import h5py

from disvae_cli.config.errors import DisvaeError
from disvae_cli.files.hdf5 import check_format, new_hdf5, open_hdf5, plain_arrays
from disvae_cli.records.label_statistics import LabelStatistics
from disvae_cli.records.scores import Evaluation

SCORES_FILE = "scores.h5"  # its name in a run folder
FORMAT, VERSION = "disvae-scores", 1
_NUMBERS, _ARRAYS = ("scores", "spreads"), ("matrices", "per_factor", "per_latent", "levels")
_DETAILS = ("title", "skipped", "factor_names", "settings", "notes", "weights_id", "latent_names")


def write_scores(path: Path, evaluation: Evaluation) -> None:
    with new_hdf5(path, track_order=True) as (file, _):
        file.attrs.update(format=FORMAT, format_version=VERSION)
        for name in _DETAILS:
            file.attrs[name] = json.dumps(getattr(evaluation, name))
        file.attrs["labels"] = json.dumps(evaluation.to_json()["labels"])
        for name in _NUMBERS + _ARRAYS:
            file.create_group(name, track_order=True).update(getattr(evaluation, name))


def read_scores(path: Path) -> Evaluation:
    try:
        with open_hdf5(path) as file:
            check_format(path, file, FORMAT, VERSION)
            arrays = plain_arrays(file)
            fields = {name: json.loads(file.attrs[name]) for name in _DETAILS if name in file.attrs}
            fields |= {name: tuple(fields.get(name, ())) for name in ("factor_names", "notes", "latent_names")}
            fields |= {name: _members(file, arrays, name) for name in _ARRAYS}
            fields |= {
                name: {key: value.item() for key, value in _members(file, arrays, name).items()} for name in _NUMBERS
            }
            labels = json.loads(file.attrs.get("labels", "{}"))
            fields["labels"] = {name: LabelStatistics.from_json(stored) for name, stored in labels.items()}
            return Evaluation(**fields)
    except OSError, KeyError, ValueError, TypeError, AttributeError, RuntimeError:
        raise DisvaeError(f"{path} is not a readable scores file. Run `disvae evaluate` again.") from None


def _members(file: h5py.File, arrays: dict[str, Any], group: str) -> dict[str, Any]:
    """A group's arrays, in the order in which they were written."""
    return {name: arrays[f"{group}/{name}"] for name in file.get(group, ())}
