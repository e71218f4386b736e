"""What the codes are good for: downstream accuracy and efficiency, and unfairness (Locatello et al., 2019a, b)."""

from itertools import permutations

import numpy as np

from disvae_cli.metrics.result import Result, Undefined, averaged, need_two, ratio
from disvae_cli.metrics.sample import Sample, as_columns
from disvae_cli.metrics.trees.boosting import Booster

FEW_ROWS = 100


def _predictions(sample: Sample, count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Of each factor on the test rows, from the first `count` training rows."""
    columns, _ = as_columns(sample.codes, sample.class_latents)
    booster = Booster(np.concatenate([columns[:count], columns[sample.test]]), count)
    return sample.each_label(lambda label, rng: booster.fit(label.classes[:count], rng)[1], rng)


def _accuracies(sample: Sample, count: int, rng: np.random.Generator) -> np.ndarray:
    pairs = zip(_predictions(sample, count, rng), sample.labels, strict=True)
    return np.array([np.mean(predicted == label.classes[sample.test]) for predicted, label in pairs])


def downstream(sample: Sample, rng: np.random.Generator) -> Result:
    return averaged("downstream", _accuracies(sample, sample.train_rows, rng))


def efficiency(sample: Sample, rng: np.random.Generator) -> Result:
    if sample.train_rows <= FEW_ROWS:
        raise Undefined(f"needs over {FEW_ROWS} training rows")
    few, many = (_accuracies(sample, count, rng).mean() for count in (FEW_ROWS, sample.train_rows))
    return Result({"efficiency": float(ratio(few, many))})


def unfairness(sample: Sample, rng: np.random.Generator) -> Result:
    """The test rows are grouped by the other factor, which stands for setting it only if the factors are
    independent.
    """
    need_two(len(sample.labels), "factors")
    predictions = _predictions(sample, sample.train_rows, rng)
    groups = [one.classes[sample.test] for one in sample.labels]
    pairs = [(predictions[i], groups[j]) for i, j in permutations(range(len(groups)), 2)]
    distances = [_distance(predicted, group) for predicted, group in pairs]
    by_chance = [_distance(predicted, rng.permutation(group)) for predicted, group in pairs]
    return Result({"unfairness": float(np.mean(distances)), "unfairness_floor": float(np.mean(by_chance))})


def _distance(predicted: np.ndarray, groups: np.ndarray) -> float:
    """The total variation between each group's predictions and everyone's, weighted by the groups' sizes."""
    joint = np.zeros((groups.max() + 1, predicted.max() + 1))
    np.add.at(joint, (groups, predicted), 1 / len(groups))
    return float(np.abs(joint - np.outer(joint.sum(1), joint.sum(0))).sum() / 2)
