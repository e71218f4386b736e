"""`disvae stability`."""

from dataclasses import asdict
from typing import Any

import typer

from disvae_cli.cli.terminal.flags import Json, RunArgument, with_options
from disvae_cli.config.sweep import STABILITY_OPTIONS


@with_options(STABILITY_OPTIONS)
def command(run: RunArgument = None, as_json: Json = False, **options: Any) -> None:
    """Train a run again, with other seeds and on resampled items, and say which of its latents return."""
    from disvae_cli.cli.terminal import display, run_summary
    from disvae_cli.runs.run import open_run
    from disvae_cli.sweeps.stability import stability

    opened = open_run(run)
    try:
        with display.progress("Training") as update:
            result = stability(opened, progress=lambda done, total: update(100 * done // total, 100), **options)
    except KeyboardInterrupt:
        display.say("Stopped. Run the same command again to continue.")
        raise typer.Exit(130) from None
    if not as_json:
        run_summary.show_stability(opened)
        return
    about = {
        "run": str(opened.folder or opened.path),
        "latents": [latent.name for latent in opened.latents],
        "outcomes": [result.outcome(latent) for latent in range(len(opened.latents))],
        "more_typical": result.more_typical,
    }
    display.print_json(about | asdict(result))
