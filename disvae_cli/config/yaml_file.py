"""Reads a flat YAML file with every scalar left as text, so that each option's own type decides what it means."""

from pathlib import Path
from typing import Any

import yaml

from disvae_cli.config.errors import DisvaeError

MAX_BYTES = 1 << 20
FLAT = "a config is flat. Write each option as `name: value`, such as `beta: 4`."
_NULLS = ("", "~", "null", "Null", "NULL", "None")

Value = str | list[str] | None


def read_yaml(path: Path) -> dict[str, Value]:
    """The file's `key: value` and `key: [values]` entries. Keys may be spelled like flags."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise DisvaeError(f"{path} is larger than the {MAX_BYTES >> 20} MB that a config file may be.")
        return _entries(path, yaml.compose(content, yaml.BaseLoader))
    except RecursionError:
        raise DisvaeError(f"{path}: {FLAT}") from None
    except OSError as error:
        raise DisvaeError(f"Cannot read {path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise DisvaeError(f"{path}, line {line}: this is not valid YAML ({error.problem}).") from None
    except yaml.YAMLError:
        raise DisvaeError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _entries(path: Path, root: Any) -> dict[str, Value]:
    """Nodes are only text and structure, so no tag can build anything."""
    entries: dict[str, Value] = {}
    if root is None or root.value == "":
        return entries
    if not isinstance(root, yaml.MappingNode):
        raise DisvaeError(f"{path}, line {root.start_mark.line + 1}: {FLAT}")
    for key, value in root.value:
        where = f"{path}, line {value.start_mark.line + 1}"
        is_list = isinstance(value, yaml.SequenceNode)
        texts = [node.value for node in value.value] if is_list else [value.value]
        if not all(isinstance(text, str) for text in (key.value, *texts)):
            raise DisvaeError(f"{where}: {FLAT}")
        if (name := key.value.lstrip("-").replace("-", "_")) in entries:
            raise DisvaeError(f"{where}: '{key.value}' is given twice. Keep one.")
        if is_list:
            entries[name] = texts
        else:
            is_null = value.value in _NULLS and not value.style  # in quotes, it is text
            entries[name] = None if is_null else value.value
    return entries
