"""Builds Typer flags from declared options, and holds the flags that several commands share."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from disvae_cli.config.option import Option, flag

Command = Callable[..., None]

RunArgument = Annotated[
    Path | None,
    typer.Argument(metavar="RUN", help="A run folder or a checkpoint. Default: the newest run under ./runs."),
]
Force = Annotated[bool, typer.Option("--force", metavar="", help="Replace the output if it exists.")]
Json = Annotated[bool, typer.Option("--json", metavar="", help="Print one JSON object instead of tables.")]

REPEATABLE = ("set",)
_METAVARS = {bool: "", int: "N", float: "X", str: "TEXT", tuple: "A,B"}


def with_options(options: Mapping[str, Option], show_defaults: bool = True) -> Callable[[Command], Command]:
    """Give a command that takes `**options` a flag for each. Flags arrive as text, or None when not given."""

    def decorate(command: Command) -> Command:
        own = [p for p in inspect.signature(command).parameters.values() if p.kind is not p.VAR_KEYWORD]
        added = [_parameter(name, option, show_defaults) for name, option in options.items()]
        command.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
        command.__annotations__.update({parameter.name: parameter.annotation for parameter in added})
        return command

    return decorate


def _parameter(name: str, option: Option, show_default: bool) -> inspect.Parameter:
    text = option.help
    if option.choices:
        text += f" One of: {', '.join(option.choices)}."
    if show_default and option.kind is not bool and option.default not in (None, ()):
        text += f" Default: {option.default}."
    metavar = option.metavar or ("NAME" if option.choices else _METAVARS.get(option.kind))
    spelling = flag(name)
    if option.kind is bool and option.default is None:  # neither answer is the default, so both need a flag
        spelling += f"/{flag('no_' + name)}"
    details = typer.Option(spelling, help=text, metavar=metavar, rich_help_panel=option.panel, show_default=False)
    kind: Any = bool if option.kind is bool else str
    if name in REPEATABLE:
        kind = list[str]
    annotation = Annotated[kind | None, details]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def output_flag(help: str) -> Any:
    return typer.Option("--output", "-o", metavar="FILE", help=help)
