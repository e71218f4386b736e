"""Pictures: H x W x C bytes in a data set, and numbers from 0 to 1 for a model."""

from dataclasses import dataclass

import numpy as np

from disvae_cli.records.forms.form import Form


@dataclass(frozen=True)
class PixelRange:
    """The stored values that became black and white, for pixels of one depth."""

    depth: str  # "8-bit", "16-bit", or "other" for floats and the remaining integers
    low: tuple[float, ...]  # for each channel, or one for them all
    high: tuple[float, ...]
    faint_items: bool = False  # some image's brightest value was at most 1, so such an image is dark and not a mask

    @property
    def ends(self) -> tuple[float, float]:
        return min(self.low), max(self.high)

    def describe(self) -> str:
        return ", ".join(f"{low:g} to {high:g}" for low, high in zip(self.low, self.high, strict=True))


BYTES = PixelRange("8-bit", (0.0,), (255.0,))


@dataclass(frozen=True)
class PictureForm(Form):
    resize: str = "stretch"
    frame: tuple[int, ...] = ()  # with "pad": the height and width, in stored pixels, that the model's image stands for
    channels: str | None = None  # "first" or "last", where the user had to say
    pixel_ranges: tuple[PixelRange, ...] = ()

    kind, noun, input_type = "pictures", "image", "uint8"

    @property
    def may_be_photographs(self) -> bool:
        return self.shape[2] in (1, 3)

    @property
    def pixel_scale(self) -> PixelRange:
        """What black and white stand for. If the files differed in depth, this is the scale of the deepest."""
        return max(self.pixel_ranges, key=lambda one: one.depth != "8-bit", default=BYTES)

    def pixel_attributes(self) -> dict[str, tuple[float, ...]]:
        return {"black": self.pixel_scale.low, "white": self.pixel_scale.high}

    def describe(self) -> str:
        height, width, channels = self.shape
        return f"{height} x {width} pixels, " + {1: "grey", 3: "RGB"}.get(channels, f"{channels} channels")

    def reading_notes(self, count: int) -> list[str]:
        scales = " and ".join(known.describe() for known in self.pixel_ranges)
        return [f"Read {count:,} images as {self.describe()} (see --image-size), on a scale of {scales}."]

    def from_stored(self, items: np.ndarray) -> np.ndarray:
        return items / np.float32(255)

    def in_file_units(self, values: np.ndarray) -> np.ndarray:
        return values * np.subtract(self.pixel_scale.high, self.pixel_scale.low) + self.pixel_scale.low

    def check(self) -> None:
        super().check()
        if len(self.shape) != 3:
            raise ValueError("the shape is impossible")
        ends = [pair for one in self.pixel_ranges for pair in zip(one.low, one.high, strict=True)]
        if not all(-np.inf < low < high < np.inf for low, high in ends):
            raise ValueError("a pixel range is empty")
