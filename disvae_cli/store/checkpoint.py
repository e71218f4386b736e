"""The checkpoint: one HDF5 file of plain arrays and JSON, in which every byte that is read has a checksum."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from disvae_cli.config.errors import DisvaeError
from disvae_cli.config.recipes.built_in import RECIPES
from disvae_cli.config.recipes.recipe import check_size
from disvae_cli.config.training import Config
from disvae_cli.files.hdf5 import check_version, new_hdf5, open_hdf5, plain_arrays
from disvae_cli.records.checkpoint import Arrays, Checkpoint, Facts, checksum
from disvae_cli.records.forms.form import Form
from disvae_cli.records.forms.pictures import PictureForm, PixelRange
from disvae_cli.records.forms.table import FeatureForm, TableForm
from disvae_cli.records.latents import LabelScale, Latent
from disvae_cli.store.migrations import migrated

FORMAT, VERSION = "disvae checkpoint", 3
FORMS: dict[str, type[Form]] = {form.__name__: form for form in (PictureForm, TableForm, FeatureForm)}


def header_of(checkpoint: Checkpoint) -> dict[str, Any]:
    return {
        "config": checkpoint.config.to_dict(),
        "automatic": sorted(checkpoint.config.automatic),
        "preprocessing": {"form": type(checkpoint.preprocessing).__name__, **asdict(checkpoint.preprocessing)},
        "facts": asdict(checkpoint.facts),
        "latents": [asdict(latent) for latent in checkpoint.latents],
    }


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    arrays = {f"{group}/{name}": a for group, members in checkpoint.arrays.items() for name, a in members.items()}
    header = header_of(checkpoint) | {"checksums": {name: checksum(array) for name, array in arrays.items()}}
    with new_hdf5(path, libver=("v110", "v110")) as (file, _):  # from 1.10 on, HDF5 checksums its own structures
        text = np.array(json.dumps(header, allow_nan=False).encode())
        file.attrs.update(format=np.bytes_(FORMAT), format_version=VERSION, header_checksum=checksum(text))
        for name, array in {"header": text, **arrays}.items():
            file.create_dataset(name, data=array, track_times=False)


def _is_ours(file: h5py.File) -> bool:
    return "format" in file.attrs and np.bytes_(file.attrs["format"]) == FORMAT.encode()


def is_checkpoint(path: Path) -> bool:
    """Whether a file is meant as a checkpoint, though it may be damaged."""
    try:
        with open_hdf5(path) as file:
            return _is_ours(file)
    except OSError, KeyError, RuntimeError, TypeError, ValueError:
        return path.name == "checkpoint.h5"


def damaged(path: Path, cause: object) -> DisvaeError:
    return DisvaeError(f"{path} is damaged or is not a disvae checkpoint ({cause}). Restore it from a copy.")


def read_checkpoint(path: Path) -> Checkpoint:
    try:
        with open_hdf5(path) as file:
            if not _is_ours(file):
                raise DisvaeError(f"{path} is an HDF5 file, but not a disvae checkpoint. Give a run folder.")
            version = check_version(path, file, VERSION)
            arrays = plain_arrays(file)
            text = arrays.pop("header")
            if checksum(text) != file.attrs["header_checksum"]:
                raise ValueError("its header fails its checksum")
        header = json.loads(text.item())
        if {name: checksum(array) for name, array in arrays.items()} != header.pop("checksums"):
            raise ValueError("its arrays fail their checksums")
    except PermissionError:
        raise DisvaeError(f"Cannot read {path}: permission denied.") from None
    except OSError, RuntimeError:
        raise damaged(path, "HDF5 cannot read it") from None
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise damaged(path, error) from None
    groups: dict[str, Arrays] = {}
    for name, array in arrays.items():
        group, _, member = name.partition("/")
        groups.setdefault(group, {})[member] = array
    try:
        return _checked(path, *migrated(header, groups, version))
    except (DisvaeError, KeyError, TypeError, ValueError, AttributeError) as error:
        raise damaged(path, error) from None


def _form(stored: dict[str, Any]) -> Form:
    """Raises TypeError, KeyError or ValueError if `stored` is malformed."""
    values = {name: _tupled(value) for name, value in stored.items()}
    kind = FORMS[values.pop("form")]
    values["covariates"] = tuple(map(LabelScale.from_json, stored["covariates"]))
    values["condition"] = stored["condition"] and LabelScale.from_json(stored["condition"])
    if "pixel_ranges" in values:
        values["pixel_ranges"] = tuple(PixelRange(**one) for one in values["pixel_ranges"])
    if "pictures" in values:
        values["pictures"] = _form({"form": PictureForm.__name__, **stored["pictures"]})
    form = kind(**values)
    form.check()
    return form


def _tupled(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _tupled(one) for name, one in value.items()}
    return tuple(map(_tupled, value)) if isinstance(value, list) else value


def _checked(path: Path, header: dict[str, Any], arrays: dict[str, Arrays]) -> Checkpoint:
    config = replace(Config.from_stored(header["config"]), automatic=frozenset(header["automatic"]))
    form, facts = _form(header["preprocessing"]), Facts(**header["facts"])
    latents = tuple(Latent.from_json(latent) for latent in header["latents"])
    facts.check()
    check_size(config, form.shape)
    if any(getattr(config, name) is None for name in RECIPES[config.recipe].defaults):
        raise ValueError("its config is incomplete")
    if (
        {arrays["sample"]["mean"].shape[1:], (len(latents),)} != {(config.latents,)}
        or not arrays["history"]
        or not arrays["model"]
    ):
        raise ValueError("its parts do not fit together")
    return Checkpoint(path, config, form, facts, latents, arrays)
