"""Puts an unexpected error into words."""

import traceback
from importlib.metadata import entry_points
from pathlib import Path

from disvae_cli.config.plugins import ENTRY_POINTS, plugin_files


def failure_text(error: BaseException) -> str:
    """Its type and message, and the last line of a plug-in's code that it passed through, if any."""
    folders = {file.parent for file in plugin_files()}  # a plug-in can import the files beside it
    packages = {point.module.partition(".")[0] for point in entry_points(group=ENTRY_POINTS)}
    packages.add("__main__")  # classes that a script passed in
    place = ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        file = Path(frame.f_code.co_filename)
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if file.parent in folders or package in packages:
            place = f" (in the plug-in {file}, line {line})"
    return f"{type(error).__name__}: {error}{place}"
