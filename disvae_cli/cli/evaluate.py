"""`disvae evaluate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from disvae_cli.cli.terminal.flags import Force, Json, output_flag, with_options
from disvae_cli.config.data_options import RUN_DATA_OPTIONS
from disvae_cli.config.scores import TEST_ROWS, TRAIN_ROWS, evaluate_options
from disvae_cli.config.training import DEVICE_OPTIONS


@with_options(RUN_DATA_OPTIONS, show_defaults=False)
@with_options({**evaluate_options(), **DEVICE_OPTIONS})
def command(
    source: Annotated[
        Path | None,
        typer.Argument(
            metavar="RUN|LATENTS",
            help="A run, or a latents file from any model (HDF5, npz or CSV). Default: the newest run under ./runs.",
        ),
    ] = None,
    output: Annotated[Path | None, output_flag("Save every score and matrix as HDF5.")] = None,
    heat_map: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the factor-by-latent heat map as PNG, SVG or PDF.")
    ] = None,
    no_shuffle: Annotated[
        bool,
        typer.Option(
            "--no-shuffle",
            metavar="",
            help=f"Train on the first {TRAIN_ROWS:,} rows and test on the next {TEST_ROWS:,}.",
        ),
    ] = False,
    details: Annotated[
        bool, typer.Option("--details", metavar="", help="Show every score, and each factor's part.")
    ] = False,
    force: Force = False,
    json: Json = False,
    **options: Any,
) -> None:
    """Score how well a run, or codes from any model, disentangle the factors. A run uses its own data by default."""
    from disvae_cli.api.evaluate import evaluate
    from disvae_cli.api.verdict import verdict
    from disvae_cli.cli.terminal import display
    from disvae_cli.cli.terminal.score_tables import show_evaluation
    from disvae_cli.runs.run import Run
    from disvae_cli.runs.scores.code_source import locate

    given = {name: value for name, value in options.items() if value is not None}
    place = locate(source)
    with display.progress("Scoring") as progress:
        evaluation = evaluate(
            place,
            output=output,
            heat_map=heat_map,
            shuffle=not no_shuffle,
            levels=not json,
            force=force,
            progress=progress,
            **given,
        )
    if json:
        display.print_json(evaluation.to_json())
    else:
        lines = verdict(place, evaluation) if isinstance(place, Run) else []
        show_evaluation(evaluation, lines, in_full=details or "metrics" in given)
    for path in (output, heat_map):
        if path is not None and path.exists():
            display.say(f"Wrote {path}")
