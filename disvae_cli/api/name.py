"""Gives latents names, which the checkpoint keeps."""

import os
import re
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from disvae_cli.config.errors import DisvaeError
from disvae_cli.records.latents import Latent
from disvae_cli.runs.edits import latent_index
from disvae_cli.runs.run import Run, open_run
from disvae_cli.store.checkpoint import write_checkpoint
from disvae_cli.store.run_folder import locked

LONGEST_NAME = 40
_NAME = re.compile(r"[^\W\d][\w .-]*(?<! )")
# In a CSV of codes, a column of one of these words and a number is read by that number, and not by its place.
_NUMBERED = r"(z|(z_)?mean|mu|latent|code|dim|(z_)?log_?var|kind|period|stability)[_ .]?\d+"
_RESERVED = re.compile(rf"all|id|{_NUMBERED}|(predicted|factor)_.*", re.IGNORECASE)


def name(run: str | Path | Run | None, names: Mapping[str, str]) -> Run:
    """`names` maps a latent's number or present name to its new one. Its own z-number takes a name away.

    A key such as "z3:0" names one class of a class latent.
    """
    run = open_run(run)
    with locked(run.folder) if run.folder else nullcontext():
        run = open_run(run.path)
        latents = list(run.latents)
        for old, new in names.items():
            word, _, old_class = str(old).partition(":")
            index = latent_index(run, word, "The latents to name")
            if old_class:
                latents[index] = _with_class_named(latents[index], old_class, new)
                continue
            if new != f"z{index}":
                _check_name(new)
            latents[index] = replace(latents[index], name=new)
        taken = [
            *(latent.name for latent in latents),
            *run.config.covariates,
            getattr(run.preprocessing, "id_column", None),
        ]
        if twice := [new for new in names.values() if taken.count(new) > 1]:
            raise DisvaeError(f"The name '{twice[0]}' is taken. Choose another.")
        trained = run.path.stat()
        write_checkpoint(run.path, replace(run, latents=tuple(latents)))
        os.utime(run.path, ns=(trained.st_atime_ns, trained.st_mtime_ns))  # "the newest run" goes by this time
    return open_run(run.path)


def _with_class_named(latent: Latent, old: str, new: str) -> Latent:
    if old not in latent.classes:
        advice = f"Its classes are {', '.join(latent.classes)}." if latent.classes else "It is not a class latent."
        raise DisvaeError(f"{latent.name} has no class '{old}'. {advice}")
    _check_name(new)
    if new != old and new in latent.classes:
        raise DisvaeError(f"{latent.name} already has a class named '{new}'. Choose another name.")
    return replace(latent, classes=tuple(new if name == old else name for name in latent.classes))


def _check_name(new: str) -> None:
    if len(new) > LONGEST_NAME or not _NAME.fullmatch(new):
        raise DisvaeError(
            f"A latent cannot be named '{new}'. Start with a letter, and use up to {LONGEST_NAME} letters, digits, "
            "spaces, dots, dashes and underscores."
        )
    if _RESERVED.fullmatch(new):
        raise DisvaeError(f"A latent cannot be named '{new}', which means something else in options or latents files.")
