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
