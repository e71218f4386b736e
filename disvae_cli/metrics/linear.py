"""Logistic regression on the whole code, and Explicitness (Ridgeway and Mozer, 2018)."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from disvae_cli.metrics.result import Result, Undefined, averaged
from disvae_cli.metrics.sample import Label, Sample


@contextmanager
def small_fits() -> Iterator[None]:
    """The references stop after 100 iterations, converged or not, and products this small are faster on one thread."""
    with warnings.catch_warnings(), threadpool_limits(1):
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        yield


def explicitness(sample: Sample, rng: np.random.Generator) -> Result:
    features = sample.features

    def mean_auc(label: Label, rng: np.random.Generator) -> float:
        model = LogisticRegression().fit(features[sample.train], label.classes[sample.train])
        chances = model.predict_proba(features[sample.test]).T
        members = label.classes[sample.test] == model.classes_[:, None]
        areas = [
            roc_auc_score(truth, p) for truth, p in zip(members, chances, strict=True) if truth.any() > truth.all()
        ]
        if not areas:
            raise Undefined(f"the test rows hold too few values of '{label.name}'")
        return float(np.mean(areas))

    with small_fits():
        return averaged("explicitness", np.array(sample.each_label(mean_auc, rng)))
