"""The one declaration of a setting, from which its flag, its YAML key and its checks all follow."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from disvae_cli.config.errors import DisvaeError, suggestion

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_KIND_NAMES = {int: "a whole number", float: "a number", bool: "true or false"}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True)
class Option:
    """`kind` is str, int, float, bool, or tuple for a comma-separated list of names."""

    kind: type
    default: Any
    help: str
    low: float | None = None
    high: float | None = None
    choices: tuple[str, ...] = ()
    metavar: str | None = None
    panel: str | None = None
    follows: str | None = None  # another option, of which `default` is then a multiple

    def parse(self, name: str, given: Any) -> Any:
        """Turn a flag's text, a YAML scalar or a Python value into a checked value."""
        if self.kind is tuple:
            given = [f"{key}={value}" for key, value in given.items()] if isinstance(given, dict) else given
            parts = given if isinstance(given, list | tuple) else str(given).split(",")
            return tuple(str(part).strip() for part in parts if str(part).strip())
        if isinstance(given, list | tuple | dict):
            raise DisvaeError(f"{flag(name)} takes one value. To try several, use `disvae sweep`.")
        if self.kind is str:
            text = os.fspath(given) if isinstance(given, os.PathLike) else str(given)
            text = {"True": "yes", "False": "no"}.get(text, text) if self.choices else text
            if self.choices and text not in self.choices:
                raise DisvaeError(f"{flag(name)} cannot be '{text}'. {suggestion(text, self.choices)}")
            return text
        try:
            value = self._convert(str(given).strip())
        except KeyError, ValueError:
            raise DisvaeError(f"{flag(name)} must be {_KIND_NAMES[self.kind]}, not '{given}'.") from None
        if self.low is not None and value < self.low:
            raise DisvaeError(f"{flag(name)} must be at least {self.low:,}, not {given}.")
        if self.high is not None and value > self.high:
            raise DisvaeError(f"{flag(name)} must be at most {self.high:,}, not {given}.")
        return value

    def _convert(self, text: str) -> Any:
        if self.kind is bool:
            return _BOOLEANS[text.lower()]
        number = float(text)  # also for whole numbers, so that 3e5 steps works
        if not math.isfinite(number) or (self.kind is int and not number.is_integer()):
            raise ValueError(text)
        return self.kind(number)


def option(kind: type, default: Any, help: str, **details: Any) -> Any:
    """A dataclass field that is also an option."""
    return field(default=default, metadata={"option": Option(kind, default, help, **details)})


def declared(settings: type) -> dict[str, Option]:
    """The options among a dataclass's fields."""
    return {entry.name: entry.metadata["option"] for entry in fields(settings) if "option" in entry.metadata}


def parse_all(options: Mapping[str, Option], given: Mapping[str, Any]) -> dict[str, Any]:
    """Check every given value. None stands for "not given" and is dropped."""
    for name in given:
        if name not in options:
            raise DisvaeError(f"There is no option {flag(name)}. {suggestion(flag(name), map(flag, options))}")
    return {name: options[name].parse(name, value) for name, value in given.items() if value is not None}
