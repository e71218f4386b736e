"""Does the tuned path learn what the plain one does? Both start from the same weights, batches and noise."""

import argparse
from collections.abc import Iterator

import numpy as np
import torch

from benchmarks.plain import LATENTS, LR, PlainVAE, as_floats, plain_step
from benchmarks.timing import heading, row
from disvae_cli import evaluate
from disvae_cli.config.recipes.choice import resolve
from disvae_cli.config.recipes.recipe import DataFacts
from disvae_cli.config.training import Config
from disvae_cli.data.dataset import Dataset
from disvae_cli.data.load import load_dataset
from disvae_cli.training.feed import Feed
from disvae_cli.training.runtime import choose_runtime
from disvae_cli.training.samplers import make_sampler
from disvae_cli.training.trainer import Trainer


class Race:
    def __init__(self, steps: int, precision: str, seed: int = 0) -> None:
        given = Config.from_dict({"recipe": "paper", "arch": "burgess", "lr": LR, "steps": steps, "seed": seed})
        self.dataset: Dataset = load_dataset(given)
        config = resolve(given, DataFacts("pictures", len(self.dataset), self.dataset.preprocessing.shape))
        runtime, rows = choose_runtime("cpu", precision), np.arange(len(self.dataset))
        torch.manual_seed(seed)
        self.tuned = Trainer(config, self.dataset, rows, rows[:0], runtime)
        self.plain = PlainVAE().copy_from(self.tuned.model)
        self._feed, self._sampler = Feed(config, self.dataset, runtime), make_sampler(config, self.dataset, rows)

    def plain_losses(self) -> Iterator[float]:
        optimiser = torch.optim.Adam(self.plain.parameters(), LR)
        for step in range(self.tuned.config.steps):
            yield plain_step(self.plain, optimiser, as_floats(self._feed.begin(step, self._sampler).x)).item()

    def curves(self) -> tuple[np.ndarray, np.ndarray]:
        """Train both, and return their losses over time."""
        for _ in self.tuned.run(stop=lambda: False):
            pass
        return np.array(list(self.plain_losses())), self.tuned.history.arrays()["loss"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    race = Race(given.steps, "auto", given.seed)
    curves = race.curves()
    rows = np.random.default_rng(0).choice(len(race.dataset), 10_000, replace=False)
    with torch.no_grad():
        images = torch.from_numpy(race.dataset.items[rows])
        plain = torch.cat([race.plain.encoder(as_floats(part))[:, :LATENTS] for part in images.split(100)]).numpy()
    heading("Mean loss in each quarter of the run", "1", "2", "3", "4", "MIG")
    for name, curve, codes in zip(("plain", "tuned"), curves, (plain, race.tuned.encode(rows).mean), strict=True):
        mig = evaluate(codes, factors=race.dataset.factors.values[rows], metrics="mig").scores["mig"]
        row(name, *(f"{part.mean():.1f}" for part in np.array_split(curve, 4)), f"{mig:.3f}")


if __name__ == "__main__":
    main()
