"""Two sets whose factors both wrap around, after Tonnaer et al. (2022)."""

from functools import cache

import numpy as np

from disvae_cli.data.drawn.colour import hue_wheel

SIDE = 64
STEPS = 64
SQUARE_SIDE = 16
SAMPLES = 2  # along each side of a pixel, to smooth the arrow's edges


def draw_square(indices: np.ndarray, out: np.ndarray) -> None:
    across, down = ((np.arange(SIDE) - indices.T[:, :, None]) % SIDE < SQUARE_SIDE).view(np.uint8)
    np.multiply(down[:, :, None], across[:, None, :] * 255, out=out[..., 0])


@cache
def _arrow_layers() -> tuple[np.ndarray, np.ndarray]:
    """How many samples of each pixel are covered, for each rotation; and each hue. Both STEPS x SIDE x SIDE x 3."""
    offsets = ((np.arange(SIDE * SAMPLES) + 0.5) / SAMPLES - SIDE / 2).astype(np.float32)
    angle = (np.arange(STEPS) * (2 * np.pi / STEPS)).astype(np.float32)[:, None, None]
    along = offsets * np.sin(angle) - offsets[:, None] * np.cos(angle)
    aside = np.abs(offsets * np.cos(angle) + offsets[:, None] * np.sin(angle))
    shaft = (along > -26) & (along <= 4) & (aside < 7)
    head = (along > 4) & (aside < (28 - along) * 0.8)
    covered = (shaft | head).reshape(STEPS, SIDE, SAMPLES, SIDE, SAMPLES).sum((2, 4), dtype=np.uint16)
    return np.repeat(covered[..., None], 3, axis=3), np.tile(hue_wheel(STEPS)[:, None, None], (1, SIDE, SIDE, 1))


def draw_arrow(indices: np.ndarray, out: np.ndarray) -> None:
    covered, hues = _arrow_layers()
    out[:] = covered[indices[:, 0]] * hues[indices[:, 1]] // SAMPLES**2
