"""The terminal: results on standard output, everything else on standard error, and users' text left as it is."""

import json
import os
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from disvae_cli.config.plugins import plugin_files


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """A reader that has left, as `head` does, ends the printing and not the job."""
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


out = _Console(markup=False, emoji=False, highlight=False)
err = _Console(markup=False, emoji=False, highlight=False, stderr=True)

PLAIN_LINE_SECONDS = 10
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def plain(text: object) -> str:
    """Show control characters instead of obeying them. Use this on any name that came from a user."""
    return _CONTROL.sub(lambda match: repr(match.group())[1:-1], str(text))


def say(message: str, style: str | None = None) -> None:
    """A note on standard error. Long paths are not broken across lines."""
    err.print(plain(message), style=style, soft_wrap=True)


def result(message: str, style: str | None = None) -> None:
    out.print(plain(message), style=style, soft_wrap=True)


def print_json(value: dict[str, Any]) -> None:
    out.out(json.dumps(value, indent=2, allow_nan=False))


def table(*headers: str, title: str | None = None) -> Table:
    """A table in the house style. A header that starts with ">" makes a right-aligned column."""
    made = Table(
        box=box.SIMPLE_HEAD,
        title=title and plain(title),
        title_justify="left",
        title_style="bold",
        show_header=any(headers),
        pad_edge=False,
    )
    for header in headers:
        justify: Any = "right" if header.startswith(">") else "left"
        made.add_column(plain(header.removeprefix(">")), justify=justify, overflow="fold")
    return made


def command_line(*words: object) -> str:
    """A command that can be pasted into a shell."""
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    plugins = [word for file in plugin_files() for word in ("--plugin", str(file))]
    return join(["disvae", *map(str, words), *plugins])


@contextmanager
def progress(label: str) -> Iterator[Callable[..., None]]:
    """Yield `update(done, total, detail="")`: a bar on a terminal, and a plain line now and then elsewhere."""
    if not sys.stderr.isatty():
        last_line = time.monotonic()
        first: dict[int, tuple[float, int]] = {}  # by total: when, and how far on, a stage first reported

        def print_line(done: int, total: int, detail: str = "") -> None:
            nonlocal last_line
            now = time.monotonic()
            started, done_then = first.setdefault(total, (now, done))
            if now - last_line >= PLAIN_LINE_SECONDS and done > done_then:
                last_line = now
                left = round((now - started) * (total - done) / (done - done_then))
                say(f"{label} {done:,}/{total:,}  {left // 60}:{left % 60:02} left  {detail}".rstrip())

        yield print_line
        return

    from rich.console import Group
    from rich.live import Live
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn
    from rich.text import Text

    bar = Progress(label, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), "left", console=err)
    task, below = bar.add_task(label, total=None), Text()

    def move_bar(done: int, total: int, detail: str = "") -> None:
        bar.update(task, completed=done, total=total)
        below.plain = plain(detail)

    with Live(Group(bar, below), console=err, transient=True, refresh_per_second=4):
        yield move_bar
