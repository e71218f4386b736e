"""How badly a model explains an item, on a scale that training fixes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from disvae_cli.core.batch import Batch
from disvae_cli.core.model import Model
from disvae_cli.core.scales import TAIL
from disvae_cli.core.shards import spread
from disvae_cli.training.inference import batches

LEAST_ERROR = 0.01  # under each feature's usual squared error, so that one which is all but exact does not rule


@dataclass(frozen=True)
class OutlierScale:
    usual: np.ndarray  # each feature's usual squared error; empty for pictures, whose pixels all count alike
    reference: np.ndarray  # the sorted scores of ordinary items

    def share_as_high(self, scores: np.ndarray) -> np.ndarray:
        """The conformal p-value: the share of ordinary items that score at least as high, counting this one."""
        higher = len(self.reference) - np.searchsorted(self.reference, scores)
        return (higher + 1) / (len(self.reference) + 1)


Fetch = Callable[[np.ndarray], Batch]


def fit_outlier_scale(model: Model, fetch: Fetch, trained: np.ndarray, ordinary: np.ndarray) -> OutlierScale:
    """The usual errors come from the rows `trained`, and the reference scores from the rows `ordinary`."""
    usual = np.zeros(0, np.float32)
    if model.likelihood.is_standardised:
        errors = np.concatenate([_errors(model, fetch(trained[part]))[0] for part in batches(model, len(trained))])
        errors = np.nan_to_num(errors)
        usual = np.minimum(errors, np.quantile(errors, 0.95, 0)).mean(0) + LEAST_ERROR  # outliers do not set it
    return OutlierScale(usual, np.sort(outlier_scores(model, fetch, ordinary, usual)))


def outlier_scores(model: Model, fetch: Fetch, rows: np.ndarray, usual: np.ndarray) -> np.ndarray:
    def score(part: slice) -> np.ndarray:
        batch = fetch(rows[part])
        errors, codes = _errors(model, batch)
        if not len(usual):
            return errors.mean(1)
        # A row can also be odd along the model, or hold a value that its column never did.
        novel = model.likelihood.novel_cells(batch.x).cpu().numpy() * TAIL**2 / LEAST_ERROR
        total = np.nansum(errors / usual, 1) + np.square(codes).sum(1) + novel
        return total / np.maximum(1, (~np.isnan(errors)).sum(1))

    return np.concatenate(spread(score, list(batches(model, len(rows)))))


@torch.inference_mode()
def _errors(model: Model, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's squared error, with NaN for what is missing; and the codes."""
    batch = model.prepared(batch)
    code = model.whole_code(model.posterior(batch).code, batch)
    features = model.likelihood.features(batch.x, torch.float32).flatten(1)
    return (features - model.predicted(code, batch)).square().cpu().numpy(), code.cpu().numpy()
