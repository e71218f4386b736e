"""`disvae export`."""

from pathlib import Path
from typing import Annotated

import typer

from disvae_cli.cli.terminal.flags import Force, RunArgument


def command(
    run: RunArgument = None,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FOLDER", help="Where to write.")] = Path("model"),
    force: Force = False,
) -> None:
    """Write the encoder and the decoder as ONNX files."""
    from disvae_cli.api.export import FILES, export
    from disvae_cli.cli.terminal import display

    display.result(f"Wrote {', '.join(FILES)} to {export(run, output=output, force=force)}")
