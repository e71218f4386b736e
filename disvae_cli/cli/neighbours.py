"""`disvae neighbours`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from disvae_cli.cli.flags import Force, RunArgument, with_options
from disvae_cli.config.data_options import RUN_DATA_OPTIONS
from disvae_cli.config.inspecting import NEIGHBOUR_OPTIONS
from disvae_cli.config.training import DEVICE_OPTIONS


@with_options({**NEIGHBOUR_OPTIONS, **RUN_DATA_OPTIONS, **DEVICE_OPTIONS}, show_defaults=False)
def command(
    run: RunArgument = None,
    like: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Search for items like this new picture or data.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="A CSV file, or a PNG sheet of the pictures.")
    ] = None,
    force: Force = False,
    **options: Any,
) -> None:
    """Find the items most like some others."""
    from disvae_cli.api.search import neighbours
    from disvae_cli.cli.terminal import display, rankings

    with display.progress("Searching") as progress:
        ranking = neighbours(run, like=like, output=output, force=force, progress=progress, **options)
    rankings.show(ranking, output)
