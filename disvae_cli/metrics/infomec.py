"""InfoMEC (Hsu et al., 2023), with Tripod's rule for active continuous latents and QLAE's for quantised ones."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import digamma
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import OneHotEncoder

from disvae_cli.metrics.linear import small_fits
from disvae_cli.metrics.result import Result, averaged, ratio
from disvae_cli.metrics.sample import Label, Sample, shared_information, standardised

NEIGHBOURS = 10


def infomec(sample: Sample, rng: np.random.Generator) -> Result:
    codes = sample.codes[sample.train]
    classes = [label.classes[sample.train] for label in sample.labels]
    if sample.latents[0].kind == "quantised":
        active = np.ptp(codes, axis=0) > 0
        levels = [np.unique(latent, return_inverse=True)[1] for latent in codes.T]
        information = np.array([[shared_information(y, latent) for latent in levels] for y in classes])
        features = OneHotEncoder().fit_transform(codes)
    else:
        spread = np.subtract(*np.percentile(codes, [75, 25], axis=0))
        widest = spread[~sample.class_latents].max(initial=0)
        active = np.where(sample.class_latents, np.ptp(codes, axis=0) > 0, spread > widest / 10)
        untied = standardised(codes, codes) + 1e-10 * rng.standard_normal(codes.shape)
        information = np.empty((len(classes), codes.shape[1]))
        for d, latent in enumerate(np.ascontiguousarray(untied.T)):
            if sample.class_latents[d]:
                information[:, d] = sample.information[:, d]
                continue
            order = latent.argsort()
            information[:, d] = [neighbour_information(latent[order], y[order]) for y in classes]
        features = sample.features[sample.train]

    def explained(label: Label, rng: np.random.Generator) -> float:
        y = label.classes[sample.train]
        model = LogisticRegression(alpha=0.0, class_weight="balanced").fit(features, y)
        return max(0.0, 1 - log_loss(y, model.predict_proba(features)) / np.log(len(model.classes_)))

    shares = information / sample.entropies[:, None]
    with small_fits():
        result = averaged("infoe", np.array(sample.each_label(explained, rng)), infomec_information=shares)
    for name, matrix, what in ("infom", shares[:, active].T, "factors"), ("infoc", shares[:, active], "active latents"):
        if not active.any():
            result.skipped[name] = "no latent is active"
        elif matrix.shape[1] < 2:
            result.skipped[name] = f"needs at least two {what}"
        else:
            even = 1 / matrix.shape[1]  # the least possible focus, also given to a row with no information
            focus = np.maximum(ratio(matrix.max(1), matrix.sum(1)), even)
            result.scores[name] = float((focus.mean() - even) / (1 - even))
    return result


def neighbour_information(x: np.ndarray, classes: np.ndarray) -> float:
    """Ross's estimate, as in scikit-learn's mutual_info_classif, for a sorted x, which needs no tree searches."""
    counts = np.bincount(classes)
    kept = counts[classes] > 1
    if not kept.any():
        return 0.0
    x, classes = x[kept], classes[kept]
    total = 0.0
    for label in np.flatnonzero(counts > 1):
        members = x[classes == label]
        k = min(NEIGHBOURS, len(members) - 1)
        # The k nearest are a run of k + 1 consecutive members; find the narrowest run round each.
        beyond = np.full(k, np.inf)
        around = sliding_window_view(np.concatenate([-beyond, members, beyond]), len(members))
        radius = np.maximum(members - around[: k + 1], around[k:] - members).min(0) - 1e-14
        closer = np.searchsorted(x, members + radius, "right") - np.searchsorted(x, members - radius)
        total += len(members) * (digamma(k) - digamma(len(members))) - digamma(np.maximum(closer, 1)).sum()
    return max(0.0, float(digamma(len(x)) + total / len(x)))
