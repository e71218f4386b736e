"""Where circular latents put the data: pairs of angles, on a torus and unrolled."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from disvae_cli.figures.pictures import plain_text, shortened
from disvae_cli.records.factors import Factors

MOST_CIRCLES = 4
RING, TUBE = 2.0, 0.8


@plain_text()
def torus(angles: np.ndarray, factors: Factors | None) -> Figure:
    """N x D angles. Each circle has a column of plots, coloured by the factor that follows it most closely."""
    circles = angles.shape[1]
    shown = min(circles, MOST_CIRCLES)
    figure = Figure((4.2 * shown, 6.4), layout="constrained")
    cells = figure.add_gridspec(2, shown, height_ratios=(0.8, 1))
    for circle in range(shown):
        first = min(circle - circle % 2, max(circles - 2, 0))
        name, shade, cyclic = _colouring(angles, circle, factors)
        colours = "hsv" if cyclic else "viridis"
        dots: dict[str, Any] = {"c": shade, "cmap": colours, "s": 6, "linewidths": 0, "clip_on": False}
        around = angles[:, first]
        through = angles[:, first + 1] if circles > 1 else np.zeros_like(around)

        solid = figure.add_subplot(cells[0, circle], projection="3d", elev=40)
        radius = RING + TUBE * np.cos(through)
        solid.scatter(radius * np.cos(around), radius * np.sin(around), TUBE * np.sin(through), **dots)
        solid.set(xlim=(-RING - TUBE, RING + TUBE), ylim=(-RING - TUBE, RING + TUBE), zlim=(-TUBE, TUBE))
        solid.set_box_aspect((RING + TUBE, RING + TUBE, TUBE), zoom=1.35)
        solid.set_axis_off()
        solid.set_title(f"Coloured by {shortened(name)}", size=10)

        flat = figure.add_subplot(cells[1, circle], box_aspect=1)
        ticks = range(-180, 181, 90)
        flat.set(xlabel=f"z{first}, degrees", xlim=(-180, 180), xticks=ticks)
        if circles > 1:
            flat.scatter(np.degrees(around), np.degrees(through), **dots)
            flat.set(ylabel=f"z{first + 1}, degrees", ylim=(-180, 180), yticks=ticks)
        else:
            flat.scatter(np.degrees(around), shade, **dots)
            flat.set_ylabel(shortened(name))
    return figure


def _colouring(angles: np.ndarray, circle: int, factors: Factors | None) -> tuple[str, np.ndarray, bool]:
    """A name, N values, and whether they wrap round. Without labels, the circle's own angle serves."""
    if factors is None:
        return f"z{circle}", angles[:, circle], True

    def agreement(k: int) -> float:
        known = ~np.isnan(factors.values[:, k])
        if not known.any():
            return 0
        values = factors.values[known, k]
        phase = 2 * np.pi * values / (factors.columns[k].period or np.ptp(values) + 1)
        return max(abs(np.exp(1j * (angles[known, circle] + sign * phase)).mean()) for sign in (-1, 1))

    best = max(range(len(factors.columns)), key=agreement)
    return factors.names[best], factors.values[:, best], factors.columns[best].period is not None
