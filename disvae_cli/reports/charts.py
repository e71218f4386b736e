"""The report's charts. Each is small and stands alone, so that a narrow screen can stack them."""

import math
import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from disvae_cli.config.scores import score_of
from disvae_cli.figures.pictures import plain_text, shortened
from disvae_cli.records.sweep import Setting

WIDTH = 4.2  # inches: at most this, so that the text can be read on a phone
NAMED_LATENTS = 10  # as many as there are colours
MOST_FAINT_LATENTS = 22
SETTLING_SHARE = 0.05  # of a run: its first losses are so large that they would flatten the rest of a curve
MARKERS = "osD^v<>P"

Curve = tuple[np.ndarray, np.ndarray]  # steps and values


def _chart(width: float, height: float) -> tuple[Figure, Axes]:
    figure = Figure((width, height), layout="constrained")
    axes = figure.add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[:].set_color("0.6")
    axes.tick_params(color="0.6", labelsize=9)
    axes.grid(color="0.92")
    axes.set_axisbelow(True)
    return figure, axes


def _over_steps(width: float, height: float) -> tuple[Figure, Axes]:
    figure, axes = _chart(width, height)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.set_xlabel("step", size=9)
    return figure, axes


def _legend(figure: Figure, handles: Sequence[Artist], labels: Sequence[str]) -> None:
    """Below the chart, which keeps its size however many entries there are."""
    across = max(1, int(13 * figure.get_figwidth()) // (7 + max(map(len, labels))))
    figure.set_figheight(figure.get_figheight() + 0.21 * math.ceil(len(labels) / across))
    figure.legend(handles, labels, loc="outside lower center", ncols=across, frameon=False, fontsize=9)


@plain_text()
def training_curve(training: Curve, held_out: Curve | None) -> Figure:
    figure, axes = _over_steps(3.6, 2.3)
    axes.plot(*training, linewidth=1.1, marker="o" if len(training[0]) == 1 else "", label="training")
    if held_out:
        axes.plot(*held_out, ".-", linewidth=1.1, label="held out")
        axes.legend(frameon=False, fontsize=9)
    curves = filter(None, (training, held_out))
    settled = np.concatenate([values[steps >= SETTLING_SHARE * steps[-1]] for steps, values in curves])
    if margin := 0.15 * np.ptp(settled):
        low, high = axes.get_ylim()
        axes.set_ylim(max(low, settled.min() - 4 * margin), min(high, settled.max() + margin))
    return figure


@plain_text()
def kl_per_latent(steps: np.ndarray, kl: np.ndarray, names: dict[int, str]) -> Figure:
    """T x D nats. `names` has the latents to colour, in the order of the legend."""
    figure, axes = _over_steps(WIDTH, 2.6)
    named = list(names)[:NAMED_LATENTS]
    faint = [latent for latent in np.argsort(-kl[-1]) if latent not in named][:MOST_FAINT_LATENTS]
    lines = [axes.plot(steps, kl[:, latent], color=f"C{k}", linewidth=1.2)[0] for k, latent in enumerate(named)]
    labels = [shortened(names[latent]) for latent in named]
    if faint:
        lines.append(axes.plot(steps, kl[:, faint], color="0.75", linewidth=0.8, zorder=1.9)[0])  # under the others
        labels.append("others")
    _legend(figure, lines, labels)
    axes.set_ylim(0, 1.1 * max(0.1, kl[steps >= SETTLING_SHARE * steps[-1]].max()))
    axes.set_ylabel("KL, nats", size=9)
    return figure


@plain_text()
def score_spread(settings: Sequence[Setting], name: str) -> Figure:
    """A row for each setting, a dot for each seed, and a bar at the median."""
    labels = [textwrap.fill(setting.label, 22, max_lines=3, placeholder="…") for setting in settings]
    lines = max(len(label.splitlines()) for label in labels)
    figure, axes = _chart(WIDTH, 0.5 + (0.16 + 0.16 * lines) * len(settings))
    for row, setting in enumerate(settings):
        if values := [run.values[name] for run in setting.runs if name in run.values]:
            nudges = np.linspace(-0.15, 0.15, len(values) + 2)[1:-1]  # so that equal scores do not hide each other
            axes.plot(values, row + nudges, "o", color=f"C{row % 10}", alpha=0.65, markeredgewidth=0)
            axes.plot([setting.scores[name].median] * 2, [row - 0.3, row + 0.3], color="0.1", linewidth=1.5)
    axes.set_yticks(range(len(settings)), labels)
    axes.set_ylim(len(settings) - 0.5, -0.5)
    axes.locator_params("x", nbins=4)
    return figure


@plain_text()
def trade_off(settings: Sequence[Setting], name: str, ringed: Sequence[str]) -> Figure:
    """Each run's reconstruction against one of its scores. `ringed` has the folders of the runs to mark."""
    figure, axes = _chart(WIDTH, 3)
    handles, labels, rings = [], [], []
    for row, setting in enumerate(settings):
        runs = [run for run in setting.runs if {name, "reconstruction"} <= run.values.keys()]
        points = np.array([(run.values["reconstruction"], run.values[name]) for run in runs]).reshape(-1, 2)
        style = MARKERS[row // 10 % len(MARKERS)]
        handles += axes.plot(*points.T, style, color=f"C{row % 10}", alpha=0.8, markeredgewidth=0, markersize=7)
        labels.append(shortened(setting.label, 40))
        for point in points[[run.folder in ringed for run in runs]]:
            rings = axes.plot(*point, "o", markersize=14, markerfacecolor="none", color="0.1")
    if rings:
        handles += rings
        labels.append("the run shown below")
    _legend(figure, handles, labels)
    axes.set_xlabel("Reconstruction, nats per item (lower is better)", size=9)
    axes.set_ylabel(score_of(name).title, size=9)
    return figure
