"""Users' names are drawn as they are, and never as formulas."""

import numpy as np

from disvae_cli import train


def test_dollar_signs_in_classes_and_columns(disvae):
    rng = np.random.default_rng(0)
    level = rng.integers(3, size=90)
    rows = [f"{n + rng.normal(0, 0.1)},{rng.normal(0, 0.1) - n},{'$' * (n + 1)}" for n in level]
    with open("menu.csv", "w") as file:
        file.write("\n".join(["$_$,$$,price", *rows]))
    train(data="menu.csv", guide="price", steps=30, out="run")
    disvae("traverse", "run", "-o", "walk.svg")
    disvae("evaluate", "run", "--metrics", "mig", "--heat-map", "map.svg")
    disvae("report", "run")
