"""The binned information matrix and its scores: MIG (Chen et al., 2018) and Modularity (Ridgeway and Mozer, 2018)."""

import numpy as np

from disvae_cli.metrics.result import Result, averaged, need_two, ratio, top_gap
from disvae_cli.metrics.sample import BINS, Sample


def information(sample: Sample) -> Result:
    """The share of each factor's entropy in each latent, and the share that a latent of pure noise would show."""
    freedom = (BINS - 1) * np.array([label.class_count - 1 for label in sample.labels])
    chance = np.minimum(freedom / (2 * sample.train_rows) / sample.entropies, 1)
    shares = sample.information / sample.entropies[:, None]
    return Result(per_factor={"chance_information": chance}, matrices={"information": shares})


def mig(sample: Sample, rng: np.random.Generator) -> Result:
    return averaged("mig", top_gap(sample.information) / sample.entropies)


def modularity(sample: Sample, rng: np.random.Generator) -> Result:
    need_two(len(sample.labels), "factors")
    squares = sample.information**2
    top, others = squares.max(0), len(squares) - 1
    return Result({"modularity": float(ratio(top * others - (squares.sum(0) - top), top * others).mean())})
