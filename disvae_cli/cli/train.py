"""`disvae train`."""

import os
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from disvae_cli.cli.terminal.flags import Force, Json, with_options
from disvae_cli.config.training import train_options

if TYPE_CHECKING:
    from disvae_cli.runs.run import Status


@with_options(train_options())
def command(
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="The run folder. Default: a new one in ./runs.")
    ] = None,
    config: Annotated[Path | None, typer.Option(help="A YAML file of options. Flags win over it.")] = None,
    resume: Annotated[Path | None, typer.Option(metavar="RUN", help="Continue a run where it stopped.")] = None,
    force: Force = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Train a model on built-in data, images or a table."""
    from disvae_cli.api.train import train
    from disvae_cli.api.verdict import quick_evaluation, verdict
    from disvae_cli.cli.terminal import display, run_summary
    from disvae_cli.runs.run import Interrupted

    leads = os.environ.get("RANK", "0") == "0"
    try:
        with display.progress("Training") if leads else nullcontext(lambda *_: None) as update:
            run = train(
                out=out,
                config=config,
                resume=resume,
                force=force,
                progress=lambda status: update(status.step, status.steps, _detail(status)),
                reading=lambda done, total: update(done, total, "reading the data"),
                **options,
            )
    except Interrupted as stop:
        if leads:
            display.say(f"{stop} Continue with:\n  {display.command_line('train', '--resume', stop.run.folder)}")
        raise typer.Exit(130) from None
    if not leads:
        return
    if as_json:
        display.print_json(run.summary())
        return
    run_summary.show_briefly(run, verdict(run, quick_evaluation(run)))
    display.say("Next:", "bold")
    for words in (["traverse"], ["evaluate"], ["stability"], ["report"], ["encode", "-o", "latents.h5"]):
        display.say("  " + display.command_line(words[0], run.folder, *words[1:]))


def _detail(status: Status) -> str:
    parts = [f"{name} {value:.4g}" for name, value in status.terms.items() if not name.endswith("_weighted")]
    if status.active_latents is not None:
        parts.append(f"{status.active_latents} active")
    return "  ".join([*parts, f"{status.steps_per_second:.0f} steps/s"])
