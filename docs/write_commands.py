"""Writes commands.md from each command's --help. Run it with `make docs`."""

import os
import subprocess
import sys
from pathlib import Path

from disvae_cli.cli.app import COMMANDS

PAGE = Path(__file__).with_name("commands.md")
SUBCOMMANDS = {"data": ("list", "export", "fetch")}


def help_of(words: list[str]) -> str:
    plain = {"PATH": os.defpath, "COLUMNS": "110", "NO_COLOR": "1", "PYTHONIOENCODING": "utf-8"}
    command = [sys.executable, "-m", "disvae_cli", *words, "--help"]
    text = subprocess.run(command, env=plain, capture_output=True, encoding="utf-8", check=True).stdout
    return "\n".join(line.rstrip() for line in text.splitlines()).strip("\n")


def page() -> str:
    sections = ["# Commands", "This page is generated from `--help` by `make docs`."]
    for name in COMMANDS:
        for words in [[name, part] for part in SUBCOMMANDS.get(name, ())] or [[name]]:
            sections += [f"## disvae {' '.join(words)}", f"```text\n{help_of(words)}\n```"]
    return "\n\n".join(sections) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
