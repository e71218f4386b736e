"""Writes commands.md from what each command's --help says. Run it with `make docs`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

from disvae_cli.cli.app import COMMANDS, build_app

PAGE = Path(__file__).with_name("commands.md")


def commands() -> Iterator[tuple[str, Any]]:
    program = typer.main.get_command(build_app())
    for name in COMMANDS:
        command = program.commands[name]
        parts = getattr(command, "commands", {"": command})
        yield from ((f"{name} {part}".strip(), one) for part, one in parts.items())


def usage(argument: Any) -> str:
    name = argument.metavar or argument.name.upper()
    return name if argument.required else f"[{name}]"


def page() -> str:
    sections = ["# Commands", "`make docs` generates this page. Each option is described once; `--help` has them all."]
    listed: dict[tuple[str, str], str] = {}
    for name, command in commands():
        lines, shared = [], {}
        arguments = [usage(one) for one in command.params if one.param_type_name == "argument"]
        for one in command.params:
            if one.param_type_name == "option":
                flag = max(one.opts, key=len)
                first = listed.setdefault((flag, one.help.partition(" Default: ")[0]), name)
                shared.setdefault(first, []).append(flag)
                if first == name:
                    lines.append(f"- `{'/'.join(one.opts)}`: {one.help}")
        for other, flags in shared.items():
            if other != name:
                lines.append(f"- As for `{other}`: `{' '.join(flags)}`")
        sections += [f"## disvae {' '.join([name, *arguments])}", " ".join(command.help.split()), "\n".join(lines)]
    return "\n\n".join(filter(None, sections)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
