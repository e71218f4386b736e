"""The factor-by-latent information matrix as a picture."""

import textwrap

import numpy as np
from matplotlib.figure import Figure

from disvae_cli.figures.pictures import plain_text, shortened
from disvae_cli.records.scores import Evaluation

MOST_LATENTS = 32
MOST_FACTORS = 64
_CELL_INCHES = 0.5


@plain_text()
def heat_map(evaluation: Evaluation) -> Figure:
    """Needs an evaluation with labels. Of very many latents, the most informative are shown."""
    assert evaluation.information is not None
    latents = evaluation.leading_latents(MOST_LATENTS)
    shares = evaluation.information[:MOST_FACTORS, latents]
    chance = evaluation.chance[:MOST_FACTORS]
    names = [
        f"{shortened(name)}\nchance {level:.2f}" for name, level in zip(evaluation.factor_names, chance, strict=False)
    ]
    longest_line = max(len(line) for name in names for line in name.splitlines())
    width = max(5.5, _CELL_INCHES * len(latents) + 1.4 + 0.085 * longest_line)
    figure = Figure((width, _CELL_INCHES * max(len(names), 3) + 1.2), layout="constrained")
    axes = figure.add_subplot()
    image = axes.imshow(shares * (shares > chance[:, None]), cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), share in np.ndenumerate(shares):
        if share >= 0.05 and share > chance[row]:
            axes.text(column, row, f"{share:.2f}", ha="center", va="center", size=9, color="w" if share > 0.6 else "k")
    axes.set_xticks(range(len(latents)), list(map(evaluation.name_of, latents)))
    axes.set_yticks(range(len(names)), names)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    if shares.shape != evaluation.information.shape:
        factors, total = evaluation.information.shape
        axes.set_xlabel(f"{len(latents)} of {total} latents, and {len(names)} of {factors} factors")
    figure.suptitle(textwrap.fill(evaluation.title, int(11 * width)), size=10)
    bar = figure.colorbar(image, label="share of the factor's entropy", aspect=15, pad=0.02)
    bar.ax.spines[:].set_visible(False)
    return figure
