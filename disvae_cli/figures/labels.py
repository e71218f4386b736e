"""Users' names, made fit to draw."""


def shortened(name: str, length: int = 28) -> str:
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    return name if len(name) <= length else name[: length - 3] + "..."
