"""The rules of --correlate and --withhold. They are parsed, and never run as code."""

import re
from typing import NamedTuple

from disvae_cli.config.errors import DisvaeError

NO_RULE = "none"  # so that a sweep's list can hold the baseline
STRONGEST = 0.99


class Correlation(NamedTuple):
    first: str
    second: str
    strength: float


class Comparison(NamedTuple):
    name: str
    sign: str
    value: str


def is_rule(text: str | None) -> bool:
    return text is not None and text.strip().lower() not in ("", NO_RULE)


def parse_correlation(text: str) -> Correlation:
    found = re.fullmatch(r"([^~]+)~([^=]+)=\s*(-?(?:\d+\.?\d*|\.\d+))\s*", text)
    if not found or found[1].strip() == found[2].strip() or abs(float(found[3])) > STRONGEST:
        raise DisvaeError(
            f"--correlate takes two factors and a correlation within {STRONGEST} of 0, such as scale~posX=0.8, "
            f"and not '{text}'."
        )
    return Correlation(found[1].strip(), found[2].strip(), float(found[3]))


def parse_region(text: str, option: str) -> list[list[Comparison]]:
    """An item is inside if it meets all the comparisons of any one list."""

    def comparison(words: str) -> Comparison:
        if not (found := re.fullmatch(r"([^<>=!]+)(<=|>=|!=|==?|<|>)([^<>=]+)", words.strip())):
            raise DisvaeError(
                f"{option} cannot read '{words}'. Join comparisons with `and` and `or`, "
                "as in 'shape=heart and posX>50%'."
            )
        return Comparison(found[1].strip(), found[2].replace("==", "="), found[3].strip())

    return [[comparison(words) for words in part.split(" and ")] for part in text.split(" or ")]
