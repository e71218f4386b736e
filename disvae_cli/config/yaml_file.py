"""Reads a flat YAML file with every scalar left as text, so that each option's own type decides what it means."""

from pathlib import Path

import yaml

from disvae_cli.config.errors import DisvaeError

MAX_BYTES = 1 << 20
_NULLS = ("", "~", "null", "Null", "NULL", "None")

Value = str | list[str] | None


def read_yaml(path: Path) -> dict[str, Value]:
    """The file's `key: value` and `key: [values]` entries. Keys may be spelled like flags."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise DisvaeError(f"{path} is larger than the {MAX_BYTES >> 20} MB that a config file may be.")
        return _entries(path, content)
    except OSError as error:
        raise DisvaeError(f"Cannot read {path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise DisvaeError(f"{path}, line {line}: this is not valid YAML ({error.problem}).") from None
    except yaml.YAMLError:
        raise DisvaeError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _entries(path: Path, content: bytes) -> dict[str, Value]:
    # Walking the parser's events builds nothing, so tags, aliases and deep nesting can do no harm.
    entries: dict[str, Value] = {}
    key: str | None = None
    items: list[str] | None = None
    in_mapping = False
    for event in yaml.parse(content):
        where = f"{path}, line {event.start_mark.line + 1}"  # type: ignore[union-attr]
        match event:
            case yaml.MappingStartEvent() if not in_mapping:
                in_mapping = True
            case yaml.ScalarEvent() if items is not None:
                items.append(event.value)
            case yaml.ScalarEvent() if key is not None:
                entries[key], key = (None if not event.style and event.value in _NULLS else event.value), None
            case yaml.ScalarEvent() if in_mapping:
                key = event.value.lstrip("-").replace("-", "_")
                if key in entries:
                    raise DisvaeError(f"{where}: '{event.value}' is given twice. Keep one.")
            case yaml.ScalarEvent() if not event.value:  # an empty document
                pass
            case yaml.SequenceStartEvent() if key is not None and items is None:
                items = []
            case yaml.SequenceEndEvent() if key is not None:
                entries[key], key, items = items, None, None
            case yaml.NodeEvent():
                raise DisvaeError(f"{where}: a config is flat. Write each option as `name: value`, such as `beta: 4`.")
    return entries
