"""`disvae neighbours`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from disvae_cli.cli.terminal import display
from disvae_cli.cli.terminal.flags import Force, RunArgument, output_flag, with_options
from disvae_cli.config.data_options import RUN_DATA_OPTIONS
from disvae_cli.config.inspecting import NEIGHBOUR_OPTIONS
from disvae_cli.config.training import DEVICE_OPTIONS

if TYPE_CHECKING:
    from disvae_cli.api.search import Ranking

RankingOutput = Annotated[Path | None, output_flag("A CSV file, or a PNG sheet of the pictures.")]


@with_options({**NEIGHBOUR_OPTIONS, **RUN_DATA_OPTIONS, **DEVICE_OPTIONS}, show_defaults=False)
def command(
    run: RunArgument = None,
    like: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Search for items like this new picture or data.")
    ] = None,
    output: RankingOutput = None,
    force: Force = False,
    **options: Any,
) -> None:
    """Find the items most like some others."""
    from disvae_cli.api.search import neighbours

    with display.progress("Searching") as progress:
        ranking = neighbours(run, like=like, output=output, force=force, progress=progress, **options)
    show_ranking(ranking, output)


def show_ranking(ranking: Ranking, output: Path | None) -> None:
    """The head of a list of neighbours or outliers."""
    columns = ranking.columns() | {"id": ranking.captions}
    shown = len(ranking.captions)
    table = display.table(*(name if isinstance(cells, list) else f">{name}" for name, cells in columns.items()))
    for cells in zip(*(column[:shown] for column in columns.values()), strict=True):
        table.add_row(*(display.plain(cell) if isinstance(cell, str) else f"{cell:.3g}" for cell in cells))
    display.out.print(table)
    if ranking.summary:
        display.result(ranking.summary)
    if output:
        display.result(f"Wrote {output}")
    elif len(ranking.ids) > shown:
        display.say(f"These are the first {shown} of {len(ranking.ids):,}. For all, add: -o FILE.csv", "dim")
