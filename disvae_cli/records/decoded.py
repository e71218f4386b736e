"""What a decoder made of some codes."""

from dataclasses import dataclass

import numpy as np

from disvae_cli.records.forms.form import Form


@dataclass(frozen=True, repr=False)
class Decoded:
    """Images are N x H x W x C in [0, 1]. A table's rows are N x F, in their own units, and text is numbered."""

    values: np.ndarray
    codes: np.ndarray  # N x D
    ids: list[str]
    inputs: np.ndarray | None  # that were reconstructed, like `values`
    preprocessing: Form
    expected: np.ndarray  # `values` before a table's cells were rounded to their types

    @property
    def columns(self) -> tuple[str, ...]:
        return getattr(self.preprocessing, "columns", ())

    @property
    def in_own_units(self) -> np.ndarray:
        """`values` on the training data's scale, for images too."""
        return self.preprocessing.in_file_units(self.values)

    def __repr__(self) -> str:
        return f"Decoded(values {self.values.shape})"


def to_bytes(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.dtype == np.uint8 else (pixels * 255 + 0.5).astype(np.uint8)
