"""What each latent is. The description travels with the codes into every file."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

# An angle that is spread evenly round the circle has unit variance once multiplied by this.
ANGLE_GAIN = math.sqrt(3) / math.pi
# Each kind, and the length after which its values repeat. An angle and its radius are a ring that was cut open.
PERIODS = {
    "gaussian": None,
    "angle": 2 * math.pi * ANGLE_GAIN,
    "radius": None,
    "quantised": None,
    "circular": 2 * math.pi,
}
RING_ROLES = ("gaussian", "angle", "radius")


@dataclass(frozen=True)
class Latent:
    name: str
    kind: str = "gaussian"

    def __post_init__(self) -> None:
        if self.kind not in PERIODS or not isinstance(self.name, str):
            raise ValueError(f"there is no kind of latent '{self.kind}'")

    def text(self, value: float) -> str:
        return f"{math.degrees(value):z.0f}\N{DEGREE SIGN}" if self.is_circle else f"{value:z.2f}"

    @property
    def is_circle(self) -> bool:
        """Whether it is an angle in radians, with no ends."""
        return self.kind == "circular"

    @property
    def period(self) -> float | None:
        return PERIODS[self.kind]

    @property
    def turnable(self) -> bool:
        """Whether alignment may mix it with others."""
        return self.kind == "gaussian"

    @property
    def family(self) -> str:
        """Its prior: gaussian, quantised or circular."""
        return "gaussian" if self.kind in ("angle", "radius") else self.kind


def described(kinds: Iterable[str]) -> tuple[Latent, ...]:
    return tuple(Latent(f"z{index}", kind) for index, kind in enumerate(kinds))
