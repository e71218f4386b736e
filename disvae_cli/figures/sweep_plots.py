"""A sweep's figures for a paper: each score's spread over seeds, and how far the scores agree."""

import math

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import rankdata

from disvae_cli.config.scores import score_of
from disvae_cli.figures.pictures import plain_text, shortened
from disvae_cli.records.sweep import SweepResult

MOST_PANELS, MOST_SETTINGS, ACROSS = 12, 60, 3
PANEL_WIDTH, ROW_HEIGHT, LETTER_WIDTH = 2.2, 0.32, 0.068  # inches


@plain_text()
def violins(result: SweepResult) -> Figure:
    """A panel for each score, a violin for each setting, a dot for each seed and a bar at the median."""
    names, settings = result.headline[:MOST_PANELS], result.settings[:MOST_SETTINGS]
    labels = [shortened(setting.label, 56) for setting in settings]
    across, down = min(ACROSS, len(names)), math.ceil(len(names) / ACROSS)
    margin = 0.3 + LETTER_WIDTH * max(map(len, labels))
    height = ROW_HEIGHT * len(settings)
    size = (margin + across * PANEL_WIDTH, down * (height + 0.7))
    figure = Figure(size)
    for place, name in enumerate(names):
        # Placed by hand: a layout engine would draw everything twice.
        left = margin + place % across * PANEL_WIDTH
        bottom = (down - 1 - place // across) * (height + 0.7) + 0.33
        axes = figure.add_axes((left / size[0], bottom / size[1], (PANEL_WIDTH - 0.3) / size[0], height / size[1]))
        for row, setting in enumerate(settings):
            values = [run.values[name] for run in setting.runs if name in run.values]
            colour = f"C{row % 10}"
            if len(values) > 2 and np.ptp(values) > 1e-9:
                axes.violinplot(values, [row], orientation="horizontal", widths=0.8, showextrema=False)
                axes.collections[-1].set(facecolor=colour, alpha=0.35)
            if values:
                axes.plot(values, [row] * len(values), ".", color=colour, markersize=4)
                axes.plot([np.median(values)] * 2, [row - 0.25, row + 0.25], color="0.1", linewidth=1)
        axes.set_yticks(range(len(settings)), labels if place % across == 0 else [""] * len(labels))
        axes.set_ylim(len(settings) - 0.5, -0.5)
        axes.set_title(score_of(name).title, size=9, y=1)
        axes.locator_params("x", nbins=3)
        axes.tick_params(labelsize=8)
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def rank_correlations(result: SweepResult) -> tuple[list[str], np.ndarray]:
    """Spearman's, over the finished runs, of the scores that all of them have and that vary."""
    runs = [run.values for run in result.runs if run.status == "finished"]
    names = [
        name for name in result.score_names if all(name in run for run in runs) and len({run[name] for run in runs}) > 1
    ]
    ranks = np.array([rankdata([run[name] for run in runs]) for name in names])
    return names, np.atleast_2d(np.corrcoef(ranks)) if names else np.zeros((0, 0))


@plain_text()
def correlations(result: SweepResult) -> Figure:
    names, matrix = rank_correlations(result)
    titles = [score_of(name).title for name in names]
    side, margin = 0.32 * max(1, len(names)), 2.3  # inches
    width, height = margin + side + 0.2, margin + side + 0.4
    figure = Figure((width, height))
    figure.suptitle("Rank correlation over the runs, x 100", size=9, y=1 - 0.1 / height)
    axes = figure.add_axes((margin / width, margin / height, side / width, side / height))
    if names:
        axes.pcolormesh(np.arange(len(names)), np.arange(len(names)), matrix, cmap="RdBu", vmin=-1, vmax=1)
    for (row, column), value in np.ndenumerate(matrix):
        colour = "white" if abs(value) > 0.6 else "black"
        axes.text(column, row, f"{100 * value:z.0f}", ha="center", va="center", size=7, color=colour)
    axes.set_xticks(range(len(names)), titles, rotation=90)
    axes.set_yticks(range(len(names)), titles)
    axes.invert_yaxis()
    axes.tick_params(labelsize=8, length=0)
    return figure
