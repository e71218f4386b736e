"""Flat shapes on black.

The white squares, ellipses and hearts have the geometry of dSprites (Matthey et al., 2017). The square and the arrow
have two factors that both wrap around, after Tonnaer et al. (2022).
"""

from colorsys import hsv_to_rgb
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

SIDE = 64
WINDOW = 28  # the square's corners reach 13.6 pixels from its centre, and nothing reaches further
HALF_WIDTH = 9.6
BIN = HALF_WIDTH / 4096  # the square's edge falls exactly between two bins
BINS = int(WINDOW * 1.5 / BIN)  # a window's corner, at the smallest scale
STEPS = 64  # once round, for each factor that wraps
SQUARE_SIDE = 16
SAMPLES = 2  # along each side of a pixel, to smooth the arrow's edges


@cache
def _outlines() -> tuple[np.ndarray, np.ndarray]:
    """Each shape is symmetric in u, and is one interval of v for each |u|. These are its ends, 3 * BINS long."""
    u = (np.arange(BINS) + 0.5) * BIN
    ellipse = 7.218 * np.sqrt(np.maximum(1 - (u / 12.768) ** 2, 0))
    turn = np.arcsin(np.cbrt(np.minimum(u / HALF_WIDTH, 1)))
    heart_low, heart_high = (
        -1.44 - 0.662 * (13 * np.cos(t) - 5 * np.cos(2 * t) - 2 * np.cos(3 * t) - np.cos(4 * t))
        for t in (turn, np.pi - turn)
    )
    low = np.stack([np.full(BINS, -HALF_WIDTH), -ellipse, heart_low])
    high = np.stack([np.full(BINS, HALF_WIDTH), ellipse, heart_high])
    low[u > np.array([[HALF_WIDTH], [12.768], [HALF_WIDTH]])] = np.inf
    return low.astype(np.float32).ravel(), high.astype(np.float32).ravel()


def draw_sprites(indices: np.ndarray, out: np.ndarray) -> None:
    shape, scale, orientation = indices[:, :3].T
    angle, size = orientation[:, None] * (2 * np.pi / 39), 0.5 + 0.1 * scale[:, None]
    cos, sin = np.cos(angle) / size, np.sin(angle) / size
    centre = 16 + indices[:, 3:].T * (32 / 31)  # 2 x n
    corner = np.rint(centre).astype(np.intp) - WINDOW // 2
    dx, dy = (corner - centre)[:, :, None] + (np.arange(WINDOW) + 0.5)

    u = _outer_sum(-dy * sin / BIN, dx * cos / BIN)
    v = _outer_sum(dy * cos, dx * sin)
    bins = np.abs(u, out=u).astype(np.int32)
    bins += (shape * BINS).astype(np.int32)[:, None]
    bins = bins.astype(np.intp)
    low, high = _outlines()
    inside = (low.take(bins, mode="wrap") <= v) & (v <= high.take(bins, mode="wrap"))

    out.fill(0)
    windows = sliding_window_view(out[..., 0], (WINDOW, WINDOW), axis=(1, 2), writeable=True)
    windows[np.arange(len(out)), corner[1], corner[0]] = (inside.view(np.uint8) * 255).reshape(-1, WINDOW, WINDOW)


def _outer_sum(down: np.ndarray, across: np.ndarray) -> np.ndarray:
    """n x WINDOW twice, to n x WINDOW^2. Broadcasting is slower, as its inner loop would be one short row."""
    total = np.repeat(down.astype(np.float32), WINDOW, axis=1)
    total += np.tile(across.astype(np.float32), WINDOW)
    return total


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


def hue_wheel(count: int, saturation: float = 1.0) -> np.ndarray:
    """`count` evenly spaced hues, as count x 3 values from 0 to 255."""
    return np.rint(255 * np.array([hsv_to_rgb(step / count, saturation, 1) for step in range(count)])).astype(np.uint16)
