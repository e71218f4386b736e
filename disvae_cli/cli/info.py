"""`disvae info`."""

from disvae_cli.cli.terminal.flags import Json, RunArgument


def command(run: RunArgument = None, as_json: Json = False) -> None:
    """Describe a run: its settings, loss terms and latents."""
    from disvae_cli.cli.terminal import display, run_summary
    from disvae_cli.runs.run import open_run

    opened = open_run(run)
    if as_json:
        display.print_json(opened.summary())
    else:
        run_summary.show(opened)
