"""Users' names, made fit to draw."""

from typing import Any


def plain_text() -> Any:
    """Decorates each function that makes a figure, or matplotlib would read a name such as $1-$5 as a formula."""
    import matplotlib

    return matplotlib.rc_context({"text.parse_math": False, "text.usetex": False})


def shortened(name: str, length: int = 28) -> str:
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    return name if len(name) <= length else name[: length - 3] + "..."
