"""One HTML page about a run or a sweep, which needs no server and no network."""

from pathlib import Path
from typing import Any

from disvae_cli.api.traverse import traversal_job
from disvae_cli.config.errors import DisvaeError, Progress
from disvae_cli.config.option import flag
from disvae_cli.files.atomic import replacing
from disvae_cli.records.sweep import SweepResult
from disvae_cli.runs.outputs import Inputs
from disvae_cli.runs.run import Run, open_run
from disvae_cli.store.sweep import is_sweep, open_sweep


def open_subject(source: str | Path | Run | SweepResult | None) -> Run | SweepResult:
    if isinstance(source, SweepResult):
        return source
    return open_sweep(source) if isinstance(source, str | Path) and is_sweep(source) else open_run(source)


def report(
    source: str | Path | Run | SweepResult | None = None,
    *,
    output: str | Path | None = None,
    force: bool = False,
    items: Any = None,
    device: str | None = None,
    precision: str | None = None,
    progress: Progress = None,
    **data_options: Any,
) -> str:
    """The page for a run (by default the newest) or a sweep folder.

    A run with labels is evaluated, unless its folder already holds the scores of its present weights.
    """
    subject, hardware = open_subject(source), {"device": device, "precision": precision}
    data_options = {name: value for name, value in data_options.items() if value is not None}
    path = None if output is None else Inputs(subject, data_options).file(output, force, (".html", ".htm"))
    if isinstance(subject, Run):
        from disvae_cli.reports.run_page import run_page

        page = run_page(traversal_job(subject, hardware | data_options | {"items": items or None}, force, progress))
    elif data_options or items:
        raise DisvaeError(
            f"{flag(next(iter(data_options), 'items'))} does not apply to a sweep, whose runs are already scored."
        )
    else:
        from disvae_cli.reports.sweep_page import sweep_page

        page = sweep_page(subject, hardware)
    if path is not None:
        with replacing(path) as scratch:
            scratch.write_text(page, encoding="utf-8", errors="backslashreplace")
    return page
