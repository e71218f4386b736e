"""Rotate a latent space so that its axes are as independent as they can be. No labels are used."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from disvae_cli.alignment.rotation import FEWEST_CODES, aligning_rotation
from disvae_cli.config.errors import DisvaeError, notes
from disvae_cli.files.names import CHECKPOINT
from disvae_cli.records.codes import Encoded
from disvae_cli.records.latents import Latent
from disvae_cli.runs.outputs import HDF5_SUFFIXES, Inputs
from disvae_cli.runs.run import Run, is_run, open_run
from disvae_cli.store import run_folder
from disvae_cli.store.checkpoint import write_checkpoint
from disvae_cli.store.latents_input import checked_codes, read_latents
from disvae_cli.store.latents_output import write_latents

SWEEPS, MOST_CODES, MOST_LATENTS = 10, 10_000, 128


@dataclass(frozen=True)
class Alignment:
    rotation: np.ndarray  # D x D: the new codes are `old @ rotation.T`
    encoded: Encoded  # the new codes; for a run, those of its stored sample
    output: Path | None


def align(
    source: str | Path | Run | np.ndarray | None = None, *, output: str | Path | None = None, force: bool = False
) -> Alignment:
    """Align a run (by default the newest) into a new run folder, or a latents file or an array into a new file.

    Without `output`, a run is written beside the original as NAME-aligned, and codes are only returned.
    """
    if source is None or isinstance(source, Run) or (isinstance(source, str | Path) and is_run(Path(source))):
        return _align_run(open_run(source), output, force)
    if isinstance(source, np.ndarray):
        if output is not None:
            raise DisvaeError("An array has no ids to write. Leave out `output`, and use the codes that are returned.")
        return aligned_codes(checked_codes(source, "The array"), None)
    path = None if output is None else Inputs(source).file(output, force, (*HDF5_SUFFIXES, ".csv"))
    latents = read_latents(source)
    result = aligned_codes(latents.encoded, path)
    if path is not None:
        write_latents(path, len(latents.ids), iter([replace(latents, encoded=result.encoded)]), {"aligned": True})
    return result


def aligned_codes(codes: Encoded, output: Path | None) -> Alignment:
    count, latents = codes.mean.shape
    if codes.kind != "gaussian":
        raise DisvaeError(f"These latents are {codes.kind}, and only Gaussian ones can be rotated.")
    if count < FEWEST_CODES or latents > MOST_LATENTS:
        raise DisvaeError(
            f"Aligning needs {FEWEST_CODES} or more codes of up to {MOST_LATENTS} latents, not {count} of {latents}."
        )
    sample = np.random.default_rng(0).permutation(codes.mean)[:MOST_CODES]
    rotation = aligning_rotation(sample * codes.turnable(), SWEEPS)
    return Alignment(rotation, replace(_turned(codes, rotation), latents=_renamed(codes, rotation)), output)


def _turned(codes: Encoded, rotation: np.ndarray) -> Encoded:
    """As `training.axes.rotate` turns the model."""
    turn = rotation.T.astype(np.float32)
    logvar, kl = (None if part is None else part @ turn**2 for part in (codes.logvar, codes.item_kl))
    return Encoded(codes.mean @ turn, logvar, codes.latents, kl)


def _renamed(codes: Encoded, rotation: np.ndarray) -> tuple[Latent, ...]:
    """A turned axis means something new, so it goes by its number again."""
    turned = np.flatnonzero(rotation.diagonal() < 1).tolist()
    if turned and codes.logvar is None:  # a CSV of bare codes would be read back as its numbered columns alone
        turned = list(range(len(rotation)))
    latents = list(codes.latents)
    if lost := [latents[index].name for index in turned if latents[index].name != f"z{index}"]:
        notes.warning(f"The axes have turned, so these names no longer apply: {', '.join(lost)}.")
    for index in turned:
        latents[index] = replace(latents[index], name=f"z{index}")
    return tuple(latents)


def _align_run(run: Run, output: str | Path | None, force: bool) -> Alignment:
    original = (run.folder or run.path).absolute()
    folder = original.with_name(f"{run.name}-aligned") if output is None else Path(output)
    if (folder / CHECKPOINT).resolve() == run.path.resolve():
        raise DisvaeError(f"{folder} is the run itself. Choose another output.")
    Inputs(run).run_folder(folder, force)

    from disvae_cli.runs.inference import Inference
    from disvae_cli.runs.weights import as_arrays
    from disvae_cli.training.axes import rotate

    inference = Inference(run, "cpu", "fp32")
    result = aligned_codes(run.sample, folder)
    size = inference.model.latent.rotatable  # a pose or a class stays
    rotate(inference.model, inference.runtime.tensor(result.rotation[:size, :size].astype(np.float32)))
    arrays = run.arrays | {"model": as_arrays(inference.model.state_dict()), "holdout": {}}
    for group, codes in (("sample", run.sample), ("held_out_sample", run.held_out_codes)):
        if codes is not None:
            arrays[group] = arrays[group] | _turned(codes, result.rotation).arrays()
    facts = replace(run.facts, terms={}, weights_id="", aligned_afterwards=True)
    aligned = replace(run, arrays=arrays, facts=facts, latents=result.encoded.latents)
    with run_folder.locked(folder):
        write_checkpoint(folder / CHECKPOINT, aligned)
        run_folder.write_config(folder, run.config.to_dict())
    return result
