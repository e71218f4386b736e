"""`disvae traverse`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from disvae_cli.cli.terminal.flags import Force, RunArgument, output_flag, with_options
from disvae_cli.config.data_options import RUN_DATA_OPTIONS
from disvae_cli.config.inspecting import TRAVERSE_OPTIONS
from disvae_cli.config.training import DEVICE_OPTIONS

if TYPE_CHECKING:
    from rich.table import Table

    from disvae_cli.records.traversal import TableTraversal, Traversal


@with_options({**TRAVERSE_OPTIONS, **RUN_DATA_OPTIONS, **DEVICE_OPTIONS}, show_defaults=False)
def command(
    run: RunArgument = None,
    output: Annotated[
        Path | None,
        output_flag("PNG or GIF; for a table, PNG, SVG, PDF or CSV. Default: traversal.png in the run folder."),
    ] = None,
    torus: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Plot where circular latents put the data: PNG, SVG or PDF.")
    ] = None,
    force: Force = False,
    **options: Any,
) -> None:
    """Sweep one latent at a time, and show what it changes."""
    from disvae_cli.api.traverse import traverse
    from disvae_cli.cli.terminal import display
    from disvae_cli.files.atomic import check_writable
    from disvae_cli.records.traversal import TableTraversal
    from disvae_cli.runs.outputs import default_output
    from disvae_cli.runs.run import open_run

    opened = open_run(run)
    if output is None:
        if torus is not None:
            check_writable(torus, force)
        elif opened.sample.circles.any():
            torus = default_output(opened, "torus.png")
        output, force = default_output(opened, "traversal.png"), True
    with display.progress("Reading") as progress:
        traversal = traverse(opened, output=output, torus=torus, force=force, progress=progress, **options)
    display.result(traversal.title, "bold")
    if isinstance(traversal, TableTraversal):
        _show_table(traversal)
    else:
        display.out.print(_latents(traversal))
    if inactive := sum(not latent.active for latent in traversal.left_out):
        display.result(f"Inactive, not shown: {inactive} of {opened.config.latents} latents (see --latents all)", "dim")
    for path in filter(None, (output, torus)):
        display.result(f"Wrote {path}")
    if torus is None and traversal.goes_round:
        display.say("To plot where the circles put the data, add: --torus torus.png", "dim")


def _show_table(traversal: TableTraversal) -> None:
    from disvae_cli.cli.terminal import display

    display.out.print(_columns(traversal.shown()))
    display.result(f"The values are {traversal.basis}.", "dim")
    if traversal.is_chosen:
        display.result(f"The columns and their std. devs. are of {traversal.average.count:,} training rows.", "dim")
    for row, latent in enumerate(traversal.latents):
        if latent.classes:
            display.out.print(_markers(traversal, row))


def _span(traversal: Traversal, row: int) -> str:
    latent = traversal.latents[row]
    return "a full turn" if latent.is_circle else " to ".join(map(latent.text, traversal.values[row, [0, -1]]))


def _latents(traversal: Traversal) -> Table:
    from disvae_cli.cli.terminal import display

    latents = traversal.latents
    columns = {
        "Latent": [latent.name for latent in latents],
        "Use": [latent.weight for latent in latents],
        ">Swept": [_span(traversal, row) for row in range(len(latents))],
        ">Stability": ["" if latent.stability is None else f"{latent.stability:.2f}" for latent in latents],
        "Best factor": [display.plain(latent.factor or "") for latent in latents],
    }
    columns = {title: cells for title, cells in columns.items() if any(cells)}
    table = display.table(*columns)
    for latent, *cells in zip(latents, *columns.values(), strict=True):
        table.add_row(*cells, style=None if latent.active else "dim")
    return table


def _columns(traversal: TableTraversal) -> Table:
    from disvae_cli.cli.terminal import display
    from disvae_cli.records.traversal import MOST_COLUMNS

    table, moves = display.table("Latent", "Moves", ">From", ">Via", ">To", ">Std. devs."), traversal.moves()
    for row, (latent, moved) in enumerate(zip(traversal.latents, traversal.moved_columns(MOST_COLUMNS), strict=True)):
        cells: list[tuple[str, ...]] = [
            (
                display.plain(traversal.preprocessing.columns[column]),
                *traversal.course(row, column),
                f"{moves[row, column]:.1f}",
            )
            for column in moved
        ] or [("no column", "", "", "", "")]
        about = [f"{latent.name}, {latent.weight}", _span(traversal, row), *map(display.plain, latent.remarks)]
        if latent.classes:
            cells = [("its classes are below",)]
        if row:
            table.add_row()
        for line in range(max(len(cells), len(about))):
            table.add_row(about[line] if line < len(about) else "", *(cells[line] if line < len(cells) else ()))
    return table


def _markers(traversal: TableTraversal, row: int) -> Table:
    from disvae_cli.cli.terminal import display
    from disvae_cli.records.traversal import MOST_COLUMNS

    table = display.table(f"Class of {traversal.latents[row].name}", "Columns that are highest in it")
    for name, columns in traversal.markers(row, MOST_COLUMNS).items():
        names = [traversal.preprocessing.columns[column] for column in columns]
        table.add_row(display.plain(name), display.plain(", ".join(names) or "none"))
    return table
