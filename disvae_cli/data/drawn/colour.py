"""The colours that the built-in data sets are painted in."""

from colorsys import hsv_to_rgb

import numpy as np


def hue_wheel(count: int, saturation: float = 1.0) -> np.ndarray:
    """`count` evenly spaced hues, as count x 3 values from 0 to 255."""
    return np.rint(255 * np.array([hsv_to_rgb(step / count, saturation, 1) for step in range(count)])).astype(np.uint16)
