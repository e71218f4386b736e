"""What each latent is. The description travels with the codes into every file."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

# An angle that is spread evenly round the circle has unit variance once multiplied by this.
ANGLE_GAIN = math.sqrt(3) / math.pi
# Each kind, and the length after which its values repeat. An angle and its radius are a ring that was cut open.
PERIODS = {
    "gaussian": None,
    "continuous": None,  # a number whose prior is not the standard normal
    "class": None,
    "angle": 2 * math.pi * ANGLE_GAIN,
    "curve": None,  # the place along an open curve, which has two ends
    "radius": None,
    "within": None,  # how an item differs from the centre of its class
    "quantised": None,
    "circular": 2 * math.pi,
    "guided": None,
    # Pose is measured, not drawn from a posterior: in degrees, in pixels, and as 0 or 1.
    "rotation": 360.0,
    "pixels": None,
    "flip": None,
}
RING_ROLES = ("gaussian", "angle", "radius", "curve")


@dataclass(frozen=True)
class LabelScale:
    """How a label, or a covariate, becomes a number near 0: (value - centre) / spread. A class's value is its place."""

    name: str
    centre: float
    spread: float
    classes: tuple[str, ...] = ()
    is_logit: bool = False  # the number is the logit of that, as in Locatello et al. (2020)

    def values(self, codes: Any) -> Any:
        values = (1 / (1 + np.exp(-np.float64(codes))) if self.is_logit else codes) * self.spread + self.centre
        return np.clip(np.round(values), 0, len(self.classes) - 1) if self.classes else values

    def text(self, code: float) -> str:
        value = self.values(code)
        return (
            self.classes[int(value)]
            if self.classes
            else f"{value:z.{max(0, 1 - math.floor(math.log10(self.spread)))}f}"
        )

    def code_for(self, text: str) -> float:
        code = ((self.classes.index(text) if self.classes else float(text)) - self.centre) / self.spread
        return math.log(max(code, 0.01) / max(1 - code, 0.01)) if self.is_logit else code

    @property
    def width(self) -> int:
        """In a batch, where a class is a row of zeros and ones."""
        return len(self.classes) or 1

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> LabelScale:
        return replace(cls(**stored), classes=tuple(stored["classes"]))


@dataclass(frozen=True)
class Latent:
    name: str
    kind: str = "gaussian"
    scale: LabelScale | None = None  # of a guided latent
    classes: tuple[str, ...] = ()  # of a class latent, whose code is a class's place among these

    def __post_init__(self) -> None:
        if self.kind not in PERIODS or not isinstance(self.name, str):
            raise ValueError(f"there is no kind of latent '{self.kind}'")

    def text(self, value: float) -> str:
        """In the units that people think in."""
        if self.scale:
            return self.scale.text(value)
        if self.classes:
            return self.classes[min(max(round(value), 0), len(self.classes) - 1)]
        if self.is_circle or self.kind == "rotation":
            return f"{math.degrees(value) if self.is_circle else value:z.0f}\N{DEGREE SIGN}"
        return f"{value:z.1f} px" if self.kind == "pixels" else f"{value:z.2f}"

    def code_for(self, text: str) -> float:
        """The reverse of `text`. Raises ValueError."""
        if self.classes:
            return self.classes.index(text)
        value = self.scale.code_for(text) if self.scale else float(text)
        if not math.isfinite(value):
            raise ValueError(text)
        return math.radians(value) if self.is_circle else value

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Latent:
        scale = LabelScale.from_json(stored["scale"]) if stored.get("scale") else None
        return replace(cls(**stored), scale=scale, classes=tuple(stored.get("classes", ())))

    @property
    def class_names(self) -> tuple[str, ...]:
        """Those of a class latent, or of the label that guides it."""
        return self.scale.classes if self.scale else self.classes

    @property
    def is_pose(self) -> bool:
        return self.kind in ("rotation", "pixels", "flip")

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
        """Its kind, with all that come from a latent space of Gaussians counted as one."""
        return self.kind if self.kind in ("quantised", "circular", "continuous", "class") else "gaussian"


def described(kinds: Iterable[str]) -> tuple[Latent, ...]:
    return tuple(Latent(f"z{index}", kind) for index, kind in enumerate(kinds))
