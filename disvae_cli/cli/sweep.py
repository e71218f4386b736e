"""`disvae sweep`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from disvae_cli.cli.terminal.flags import Json, with_options
from disvae_cli.config.scores import score_of
from disvae_cli.config.sweep import sweep_options
from disvae_cli.config.training import train_options

if TYPE_CHECKING:
    from disvae_cli.records.sweep import SweepResult

SHOWN_RUNS = 5


@with_options({**sweep_options(), **train_options()})
def command(
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="The sweep's folder. Default: ./sweeps/DATA-METHOD.")
    ] = None,
    config: Annotated[Path | None, typer.Option(help="A YAML file of options and lists. Flags win over it.")] = None,
    resume: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Take the options from an earlier sweep, and continue it.")
    ] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Train and score every combination of options over several seeds, and choose a run without labels.

    Training options take lists, such as --method beta-vae,beta-tcvae --beta 1,4,16. Run again, it does what is left.
    """
    from disvae_cli.cli.terminal import display
    from disvae_cli.sweeps.session import SweepInterrupted
    from disvae_cli.sweeps.sweep import sweep

    try:
        with display.progress("Sweeping") as update:
            result = sweep(
                out=out,
                config=config,
                resume=resume,
                progress=lambda done, total: update(100 * done // total, 100, f"({total // 100} runs)"),
                reading=lambda done, total: update(done, total, "reading the data"),
                **options,
            )
    except SweepInterrupted as stop:
        display.say(f"{stop} Run the same command again to continue.")
        raise typer.Exit(130) from None
    if as_json:
        display.print_json(result.to_json())
    else:
        _show(result)
    if result.failed:
        display.say(f"Error: {len(result.failed)} of {len(result.runs)} runs failed. Run again to retry them.", "red")
        raise typer.Exit(1)


def _show(result: SweepResult) -> None:
    from disvae_cli.cli.terminal import display, run_summary
    from disvae_cli.runs.run import open_run

    _show_settings(result)
    if result.ranking:
        _show_ranking(result)
    for reason in dict.fromkeys(result.skipped.values()):
        names = [name for name, why in result.skipped.items() if why == reason]
        where = " for some runs" if any(name in result.score_names for name in names) else ""
        display.say(f"Skipped {', '.join(names)}{where}: {reason}", "dim")
    for run in result.failed:
        display.result(f"Failed: {result.path(run)}: {run.error}", "red")
    for run in result.choices.values():
        display.result(f"Chosen without labels: {result.path(run)}", "bold")
        run_summary.tell_stability(open_run(result.path(run)))
    display.say(f"Every score is in {result.folder}: sweep.h5, runs.csv and summary.csv, beside the plots. Next:")
    display.say("  " + display.command_line("report", result.folder))
    if result.chosen:
        display.say("  " + display.command_line("traverse", result.path(result.chosen)))
        display.say("  " + display.command_line("stability", result.path(result.chosen)))


def _show_settings(result: SweepResult) -> None:
    """As many tables as the terminal's width asks for."""
    from disvae_cli.cli.terminal import display

    labels = [display.plain(setting.caption) for setting in result.settings]
    columns = {
        score_of(name).title: [
            s.scores[name].text(name, result.summary) if name in s.scores else "-" for s in result.settings
        ]
        for name in result.headline
    }
    counts = [f"{s.finished}/{len(s.runs)}" if s.finished < len(s.runs) else str(s.finished) for s in result.settings]
    room = display.out.width - min(max(map(len, labels)), display.out.width // 3) - 10
    pages: list[list[str]] = [[]]
    used = 0
    for title, cells in columns.items():
        width = 3 + max(map(len, [*title.split(), *cells]))
        if pages[-1] and used + width > room:
            pages, used = [*pages, []], 0
        pages[-1].append(title)
        used += width
    display.result(result.title, "bold")
    display.result(result.caption, "dim")
    for page in pages:
        table = display.table("Setting", ">Runs", *(">" + title.replace(" ", "\n", 1) for title in page))
        for column in table.columns[1:]:
            column.no_wrap = True
        for row, label in enumerate(labels):
            table.add_row(label, counts[row], *(columns[title][row] for title in page))
        display.out.print(table)


def _show_ranking(result: SweepResult) -> None:
    from disvae_cli.cli.terminal import display

    display.result("Best runs by UDR (agreement between seeds), of those that fit the data well", "bold")
    table = display.table("Run", "Recipe", ">UDR", ">Active latents", ">Variance explained")
    for run in result.ranking[:SHOWN_RUNS]:
        active, explained = (run.scores.get(name, math.nan) for name in ("active_latents", "explained"))
        table.add_row(display.plain(run.folder), run.recipe, f"{run.udr:.3f}", f"{active:g}", f"{explained:z.0%}")
    display.out.print(table)
