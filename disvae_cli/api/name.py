"""Gives latents names, which the checkpoint keeps."""

import re
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from disvae_cli.config.errors import DisvaeError
from disvae_cli.runs.edits import latent_index
from disvae_cli.runs.run import Run, open_run
from disvae_cli.store.checkpoint import write_checkpoint
from disvae_cli.store.run_folder import locked

LONGEST_NAME = 40
_NAME = re.compile(r"[^\W\d][\w .-]*(?<! )")
_RESERVED = re.compile(r"all|id|(z|logvar|kind|period)\d+|(predicted|factor)_.*", re.IGNORECASE)  # in options and files


def name(run: str | Path | Run | None, names: Mapping[str, str]) -> Run:
    """`names` maps a latent's number or present name to its new one. Its own z-number takes a name away."""
    run = open_run(run)
    with locked(run.folder) if run.folder else nullcontext():
        run = open_run(run.path)
        latents = list(run.latents)
        for old, new in names.items():
            index = latent_index(run, str(old), "The latents to name")
            if new != f"z{index}" and (len(new) > LONGEST_NAME or not _NAME.fullmatch(new) or _RESERVED.fullmatch(new)):
                raise DisvaeError(
                    f"A latent cannot be named '{new}'. Start with a letter, use up to {LONGEST_NAME} letters, digits, "
                    "spaces, dots, dashes and underscores, and avoid the names of a latents file's other columns."
                )
            latents[index] = replace(latents[index], name=new)
        taken = [*(latent.name for latent in latents), *run.config.covariates, run.preprocessing.id_column]
        if twice := [new for new in names.values() if taken.count(new) > 1]:
            raise DisvaeError(f"The name '{twice[0]}' is taken. Choose another.")
        write_checkpoint(run.path, replace(run, latents=tuple(latents)))
    return open_run(run.path)
