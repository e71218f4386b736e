"""`disvae decode`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from disvae_cli.cli.terminal.flags import RunArgument, with_options
from disvae_cli.config.data_options import RUN_DATA_OPTIONS
from disvae_cli.config.inspecting import DECODE_OPTIONS
from disvae_cli.config.training import DEVICE_OPTIONS

PREVIEW = 64  # how many of a file's codes the default sheet shows


@with_options({**DECODE_OPTIONS, **RUN_DATA_OPTIONS, **DEVICE_OPTIONS}, show_defaults=False)
def command(
    run: RunArgument = None,
    latents: Annotated[
        Path | None,
        typer.Argument(metavar="LATENTS", help="A latents file. Default: samples from the prior."),
    ] = None,
    output: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="PATH",
            help="A folder for PNGs, one PNG sheet, or HDF5; for a table, CSV or HDF5. Default: in the run folder.",
        ),
    ] = None,
    reconstruct: Annotated[
        bool, typer.Option("--reconstruct", metavar="", help="Put items of the data beside their reconstructions.")
    ] = False,
    fill: Annotated[
        bool, typer.Option("--fill", metavar="", help="Write the whole table, with its missing cells filled in.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", metavar="", help="Replace the output, or add to a folder that is not empty.")
    ] = False,
    **options: Any,
) -> None:
    """Turn a latents file, or samples from the prior, into images or table rows."""
    from disvae_cli.api.decode import decode_to_file, is_latents_file
    from disvae_cli.api.views import view_of
    from disvae_cli.cli.terminal import display
    from disvae_cli.runs.outputs import default_output
    from disvae_cli.runs.run import open_run

    if latents is None and run is not None and is_latents_file(run):
        run, latents = None, run
    opened = open_run(run)
    reconstruct = reconstruct or bool(options["items"])
    options["set"] = ",".join(options["set"]) if options["set"] else None
    if fill:
        name, origin = "filled", ", with their gaps filled,"
    elif reconstruct:
        name, origin = "reconstructions", ", each after its input,"
    elif latents:
        name, origin = "decoded", ""
    else:
        name, origin = "samples", " from the prior"
    if options["between"]:
        origin = ", from one item to the next,"
    form = opened.preprocessing.displayed
    noun, suffix = form.noun, view_of(form).decoded_suffix
    path = output or default_output(opened, name + suffix)
    preview = latents and suffix == ".png" and not (output or options["count"])
    if preview:
        options["count"] = PREVIEW
    options |= {"reconstruct": reconstruct, "fill": fill}
    with display.progress("Decoding") as progress:
        count = decode_to_file(opened, latents, path, force=force or not output, progress=progress, **options)
    what = noun if count == 1 else f"{noun}s"
    display.result(f"Wrote {count:,} {what}{origin} to {path}")
    if preview and count == PREVIEW:
        display.say(f"A sheet shows the first {PREVIEW} codes. To decode all, add: -o images/", "dim")
