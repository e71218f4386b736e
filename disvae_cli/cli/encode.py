"""`disvae encode`."""

from pathlib import Path
from typing import Annotated, Any

from disvae_cli.cli.terminal.flags import Force, RunArgument, output_flag, with_options
from disvae_cli.config.data_options import RUN_DATA_OPTIONS
from disvae_cli.config.inspecting import ENCODE_OPTIONS
from disvae_cli.config.training import DEVICE_OPTIONS


@with_options({**ENCODE_OPTIONS, **RUN_DATA_OPTIONS, **DEVICE_OPTIONS}, show_defaults=False)
def command(
    run: RunArgument = None,
    output: Annotated[Path | None, output_flag("HDF5, CSV or h5ad. Default: latents.h5 in the run folder.")] = None,
    force: Force = False,
    **options: Any,
) -> None:
    """Write the code of every item: of the run's own data, or of --data."""
    from disvae_cli.api.encode import encode_to_file
    from disvae_cli.cli.terminal import display
    from disvae_cli.runs.outputs import default_output
    from disvae_cli.runs.run import open_run

    opened = open_run(run)
    path = output or default_output(opened, "latents.h5")
    with display.progress("Encoding") as progress:
        count = encode_to_file(opened, path, force=force or output is None, progress=progress, **options)
    display.result(f"Wrote {count:,} codes of {opened.config.latents} latents to {path}")
