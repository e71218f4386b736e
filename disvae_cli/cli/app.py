"""The `disvae` program: its commands, and what becomes of their errors."""

import gc
import io
import logging
import os
import signal
import sys
from argparse import ArgumentParser
from importlib import import_module, reload
from typing import Annotated

import typer

from disvae_cli import __version__
from disvae_cli.config.errors import DisvaeError, notes
from disvae_cli.config.plugins import failure_text, load_installed, load_plugin
from disvae_cli.config.process import tune_process

# Each is a module of this package with a function, or a Typer group, named `command`.
COMMANDS = (
    "train",
    "encode",
    "decode",
    "traverse",
    "evaluate",
    "stability",
    "neighbours",
    "outliers",
    "name",
    "align",
    "sweep",
    "report",
    "export",
    "info",
    "data",
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"disvae {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option("--version", metavar="", callback=_show_version, is_eager=True, help="Show the version and exit."),
    ] = False,
    plugin: Annotated[
        str | None, typer.Option(metavar="FILE", help="Load methods, networks and metrics. Any command takes it.")
    ] = None,
) -> None:
    """Train, inspect and score disentangled variational autoencoders. Start with: disvae train --beta 4"""


def build_app(names: tuple[str, ...] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        name="disvae",
        callback=_root,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in names:
        module = f"disvae_cli.cli.{name}"  # run afresh, since its flags follow from the catalogs as they are now
        command = (reload(sys.modules[module]) if module in sys.modules else import_module(module)).command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def _say(message: str, style: str) -> None:
    from disvae_cli.cli.terminal.display import say

    say(message, style)


class _NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _say(record.getMessage(), "yellow" if record.levelno >= logging.WARNING else "dim")


def _load_plugins(arguments: list[str]) -> list[str]:
    """Before the flags are built, because a plug-in adds some. Returns the other arguments."""
    parser = ArgumentParser("disvae", add_help=False, allow_abbrev=False)
    parser.add_argument("--plugin", action="append", default=[])
    found, others = parser.parse_known_args(arguments)
    load_installed()
    for file in found.plugin:
        load_plugin(file)
    return others if found.plugin else arguments


def run(arguments: list[str]) -> int:
    """Run one command, and return its exit status."""
    notes.handlers, notes.propagate = [_NoteHandler()], False
    notes.setLevel(logging.INFO)
    try:
        arguments = _load_plugins(arguments)
        # Building only the command that was asked for keeps start-up short.
        names = (arguments[0],) if arguments and arguments[0] in COMMANDS else COMMANDS
        build_app(names)(arguments, prog_name="disvae")
    except SystemExit as stop:
        return int(stop.code or 0)
    except DisvaeError as error:
        _say(f"Error: {error}", "red")
        return error.exit_status
    except Exception as error:
        if os.environ.get("DISVAE_DEBUG"):
            raise
        _say(f"Error: {failure_text(error)}\nSet DISVAE_DEBUG=1 to see where this happened.", "red")
        return 1
    return 0


def main() -> None:
    tune_process()
    gc.set_threshold(500_000)  # the big imports make many objects and no garbage
    for stop in (signal.SIGINT, signal.SIGTERM):  # either one unwinds, so that scratch files are removed
        signal.signal(stop, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    status = run(sys.argv[1:])
    gc.freeze()  # spares a last collection at exit, which takes a fifth of a second after torch
    sys.exit(status)
