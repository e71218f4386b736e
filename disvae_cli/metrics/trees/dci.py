"""DCI (Eastwood and Williams, 2018), from the importances of one boosted classifier for each factor."""

import numpy as np

from disvae_cli.metrics.result import Result, ratio
from disvae_cli.metrics.sample import Label, Sample, as_columns, entropy
from disvae_cli.metrics.trees.boosting import Booster


def dci(sample: Sample, rng: np.random.Generator) -> Result:
    columns, owners = as_columns(sample.codes, sample.class_latents)
    booster = Booster(columns, sample.train_rows)

    def fit(label: Label, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        importance, predicted = booster.fit(label.classes[sample.train], rng)
        return np.bincount(owners, importance), float(np.mean(predicted == label.classes[sample.test]))

    importance, accuracy = map(np.array, zip(*sample.each_label(fit, rng), strict=True))
    result = Result(
        {"dci_informativeness": float(accuracy.mean())},
        per_factor={"dci_informativeness": accuracy},
        matrices={"dci_importance": importance},
    )
    for name, matrix, what in (
        ("dci_disentanglement", importance.T, "factors"),
        ("dci_completeness", importance, "latents"),
    ):
        if matrix.shape[1] < 2:
            result.skipped[name] = f"needs at least two {what}"
            continue
        focus = np.array([max(0, 1 - entropy(row + 1e-11) / np.log(len(row))) for row in matrix])
        result.scores[name] = float(focus @ ratio(matrix.sum(1), matrix.sum()))
        if name == "dci_completeness":
            result.per_factor[name] = focus
    return result
