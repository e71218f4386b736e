"""`disvae report`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from disvae_cli.cli.terminal.flags import Force, output_flag, with_options
from disvae_cli.config.data_options import RUN_DATA_OPTIONS
from disvae_cli.config.inspecting import TRAVERSE_OPTIONS
from disvae_cli.config.training import DEVICE_OPTIONS

NAME = "report.html"


@with_options({"items": TRAVERSE_OPTIONS["items"], **RUN_DATA_OPTIONS, **DEVICE_OPTIONS}, show_defaults=False)
def command(
    source: Annotated[
        Path | None,
        typer.Argument(metavar="RUN|SWEEP", help="A run or a sweep folder. Default: the newest run under ./runs."),
    ] = None,
    output: Annotated[Path | None, output_flag(f"The page to write. Default: {NAME} in that folder.")] = None,
    force: Force = False,
    **options: Any,
) -> None:
    """Write one HTML page about a run or a sweep, to read offline or to send."""
    from disvae_cli.cli.terminal import display
    from disvae_cli.reports.report import open_subject, report
    from disvae_cli.runs.outputs import default_output
    from disvae_cli.runs.run import Run

    subject = open_subject(source)
    path = output or (default_output(subject, NAME) if isinstance(subject, Run) else subject.folder / NAME)
    with display.progress("Preparing the report") as progress:
        report(subject, output=path, force=force or output is None, progress=progress, **options)
    display.result(f"Wrote {path} ({path.stat().st_size / 1e6:.1f} MB)")
