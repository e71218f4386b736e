"""A traversal of a table: which columns each latent moves."""

import math
import textwrap

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from disvae_cli.figures.pictures import plain_text, shortened
from disvae_cli.records.traversal import MOST_COLUMNS, TableTraversal

_PANEL_WIDTH, _PLOT_WIDTH, _PANEL_HEIGHT, _PLOT_HEIGHT = 6.6, 2.6, 2.5, 1.7  # inches
_CURVE_WIDTH = 4.7


@plain_text()
def table_traversal(traversal: TableTraversal) -> Figure:
    """A panel for each latent. The curves share one scale, and the legend gives each column's own units."""
    traversal = traversal.shown()
    form, count = traversal.preprocessing, len(traversal.latents)
    across = 1 if count < 4 else 2
    width, height = across * _PANEL_WIDTH, math.ceil(count / across) * _PANEL_HEIGHT + 0.7
    figure = Figure((width, height))
    heading = f"{textwrap.shorten(traversal.title, int(11 * width))}\nValues {shortened(traversal.basis, 60)}"
    figure.suptitle(heading, y=1 - 0.1 / height, size=10)
    standardised = (traversal.curves() - form.centre) / form.spread
    places = form.axis()
    reach = 1.08 * max(1, np.abs(standardised).max())
    for row, (latent, moved) in enumerate(zip(traversal.latents, traversal.moved_columns(MOST_COLUMNS), strict=True)):
        # Placed by hand: a layout engine would draw everything twice.
        left, bottom = 0.7 + row % across * _PANEL_WIDTH, height - 0.2 - (row // across + 1) * _PANEL_HEIGHT
        axes = figure.add_axes((left / width, bottom / height, _PLOT_WIDTH / width, _PLOT_HEIGHT / height))
        values = traversal.values[row]
        title = ", ".join([latent.name, latent.weight, *map(shortened, latent.remarks)])
        axes.set_title(shortened(title, 70), loc="left", y=1, size=10)
        axes.tick_params(labelsize=9)
        axes.spines[["top", "right"]].set_visible(False)
        if places is not None:
            axes.set_position((left / width, bottom / height, _CURVE_WIDTH / width, _PLOT_HEIGHT / height))
            _draw_curves(axes, places, traversal.curves()[row], list(map(latent.text, values)))
            continue
        axes.plot(values, np.delete(standardised[row], moved, axis=1)[:, :100], color="0.88", linewidth=0.8)
        lines = [axes.plot(values, standardised[row, :, column], color=f"C{k}")[0] for k, column in enumerate(moved)]
        labels = [
            f"{shortened(form.columns[column], 24)}: {' to '.join(filter(None, traversal.course(row, column)))}"
            for column in moved
        ]
        if lines:
            axes.legend(lines, labels, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=9)
        ticks = values[[0, len(values) // 2, -1]]
        axes.set_xticks(ticks, [shortened(latent.text(tick), 14) for tick in ticks])
        axes.set_ylim(-reach, reach)
        axes.locator_params("y", nbins=4)
        axes.set_ylabel("std. devs. from mean", size=9)
    return figure


def _draw_curves(axes: Axes, places: np.ndarray, curves: np.ndarray, labels: list[str]) -> None:
    """S x F: the whole row at each step, against the numbers that head its columns."""
    colours = colormaps["viridis"](np.linspace(0, 0.92, len(curves)))
    lines = [
        axes.plot(places, curve, color=colour, linewidth=1.1)[0] for curve, colour in zip(curves, colours, strict=True)
    ]
    named = sorted({0, len(lines) // 2, len(lines) - 1})
    axes.legend(
        [lines[at] for at in named],
        [labels[at] for at in named],
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        frameon=False,
        fontsize=9,
    )
    axes.set_xlim(places[0], places[-1])
