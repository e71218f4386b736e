"""`disvae name`."""

from pathlib import Path
from typing import Annotated

import typer


def command(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder or a checkpoint file.")],
    names: Annotated[
        list[str], typer.Argument(metavar="LATENT=NAME...", help="Such as z3=stain, or z5:0=blond for a class.")
    ],
) -> None:
    """Give latents names, which every command then uses and accepts."""
    from disvae_cli.api.name import name
    from disvae_cli.cli.terminal import display
    from disvae_cli.runs.edits import assignments

    named = name(run, assignments(names, "name"))
    display.result(f"The latents of {named.name} are now: {', '.join(latent.name for latent in named.latents)}")
    for latent in named.latents:
        if latent.classes:
            display.result(f"The classes of {latent.name} are: {', '.join(latent.classes)}")
