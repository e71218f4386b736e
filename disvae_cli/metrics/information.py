"""The binned information matrix and its scores: MIG (Chen et al., 2018) and Modularity (Ridgeway and Mozer, 2018)."""

import numpy as np

from disvae_cli.metrics.result import Result, Undefined, averaged, need_two, ratio, top_gap
from disvae_cli.metrics.sample import Label, Sample, entropy, shared_information

SHUFFLES, DEVIATIONS, MOST_LATENTS = 30, 4, 16


def information(sample: Sample, rng: np.random.Generator) -> Result:
    """The share of each factor's entropy in each latent, and the most that a latent may show of shuffled labels."""
    # The more evenly a latent fills its bins, the more it shows by luck.
    latents = sorted(sample.binned, key=lambda bins: -entropy(np.bincount(bins)))[:MOST_LATENTS]

    def chance(label: Label) -> float:
        shuffled = (rng.permutation(label.classes[sample.train]) for _ in range(SHUFFLES))
        luck = np.array([[shared_information(classes, bins) for bins in latents] for classes in shuffled])
        return float((luck.mean(0) + DEVIATIONS * luck.std(0)).max())

    levels = np.minimum(np.array(list(map(chance, sample.labels))) / sample.entropies, 1)
    shares = sample.information / sample.entropies[:, None]
    return Result(per_factor={"chance_information": levels}, matrices={"information": shares})


def mig(sample: Sample, rng: np.random.Generator) -> Result:
    return averaged("mig", top_gap(sample.information) / sample.entropies)


def modularity(sample: Sample, rng: np.random.Generator) -> Result:
    need_two(len(sample.labels), "factors")
    squares = sample.information**2
    top, others = squares.max(0), len(squares) - 1
    return Result({"modularity": float(ratio(top * others - (squares.sum(0) - top), top * others).mean())})


def mig_sup(sample: Sample) -> Result:
    """Li et al. (2020): the lead of each active latent's best factor over its second."""
    need_two(len(sample.labels), "factors")
    if not sample.active.any():
        raise Undefined("no latent is active")
    shares = sample.information[:, sample.active] / sample.entropies[:, None]
    return Result({"mig_sup": float(top_gap(shares.T).mean())})


def dcimig(sample: Sample) -> Result:
    """Sepliarskaia et al. (2019): each latent credits that lead, in nats, to its best factor, which keeps the most."""
    need_two(len(sample.labels), "factors")
    credits = np.zeros(len(sample.labels))
    np.maximum.at(credits, sample.information.argmax(0), top_gap(sample.information.T))
    return Result({"dcimig": float(credits.sum() / sample.entropies.sum())})
