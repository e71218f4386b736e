"""Which latents depend on each other. A shape that spans several latents, such as a ring, always makes them do so."""

import numpy as np

BINS = 10


def dependence(codes: np.ndarray) -> np.ndarray:
    """For N x D codes: the D x D mutual informations of their ranks in nats, less the bias of a finite sample."""
    count, size = codes.shape
    bins = codes.argsort(0).argsort(0) * BINS // count
    one_hot = np.eye(BINS, dtype=np.float32)[bins].reshape(count, size * BINS)
    joint = (one_hot.T @ one_hot / count).reshape(size, BINS, size, BINS)
    information = (joint * np.log(np.maximum(joint * BINS**2, 1e-9))).sum((1, 3))
    return (information - (BINS - 1) ** 2 / (2 * count)) * (1 - np.eye(size))
