"""`disvae align`."""

from pathlib import Path
from typing import Annotated

import typer

from disvae_cli.cli.terminal.flags import Force


def command(
    source: Annotated[
        Path | None, typer.Argument(metavar="RUN|FILE", help="A run or a latents file. Default: the newest run.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "--out", "-o", help="The new run or file. Default: NAME-aligned.")
    ] = None,
    force: Force = False,
) -> None:
    """Rotate the latent axes of a run, or of any model's codes, to make them independent. Uses no labels."""
    from disvae_cli.api.align import align
    from disvae_cli.cli.terminal import display
    from disvae_cli.runs.run import is_run

    if output is None and source is not None and not is_run(source):
        suffix = ".csv" if source.suffix.lower() == ".csv" else ".h5"
        output = source.with_name(f"{source.stem}-aligned{suffix}")
    result = align(source, output=output, force=force)
    table = display.table("New latent", "Made of")
    for latent, weights in enumerate(result.rotation):
        if abs(weights[latent]) < 1:
            parts = sorted(enumerate(weights), key=lambda part: -abs(part[1]))
            terms = [f"{weight:+.2f} z{old}" for old, weight in parts if abs(weight) > 0.05]
            table.add_row(f"z{latent}", "  ".join(terms))
    display.out.print(table if table.row_count else "The axes were aligned already.")
    display.result(f"Wrote {result.output}")
