"""Finds, without labels, the rotation of a latent space that makes its axes most nearly independent.

A rotation leaves the joint entropy alone, so lowering the sum of the marginal entropies lowers the total correlation.
"""

from itertools import combinations

import numpy as np

# A latent with less than this share of the largest variance carries little but noise, and stays where it is.
LIVE_SHARE = 0.1
# A turn must gain this many nats, or twice the estimate's noise if that is more.
LEAST_GAIN = 0.02
FEWEST_CODES = 32

_COARSE = np.arange(-6, 6) * (np.pi / 24)  # a quarter turn covers every case; index 6 is no turn at all
_FINE = np.arange(-4, 5) * (np.pi / 24 / 5)


def live_latents(codes: np.ndarray) -> np.ndarray:
    variance = codes.var(0)
    return np.flatnonzero(variance > max(LIVE_SHARE * variance.max(), 1e-12))


def entropy(values: np.ndarray) -> np.ndarray:
    """Each row's differential entropy, up to a constant that depends only on its length, from sorted spacings."""
    ordered, spacing = np.sort(values, axis=1), round(np.sqrt(values.shape[1]))
    gaps = ordered[:, spacing:] - ordered[:, :-spacing]
    return np.log(gaps + 1e-7 * (ordered[:, -1:] - ordered[:, :1]) + np.float32(1e-30)).mean(1)


def aligning_rotation(codes: np.ndarray, sweeps: int) -> np.ndarray:
    """The orthogonal D x D matrix R for which `codes @ R.T` is aligned, by Jacobi sweeps over pairs of latents."""
    axes = np.ascontiguousarray((codes - codes.mean(0)).T, dtype=np.float32)  # D x N
    rotation = np.eye(len(axes))
    if len(codes) < FEWEST_CODES:
        return rotation
    least_gain = max(LEAST_GAIN, 1 / np.sqrt(len(codes)))
    pairs = [list(pair) for pair in combinations(live_latents(codes), 2)]
    for _ in range(sweeps):
        settled = True
        for pair in pairs:
            coarse = _entropies(axes[pair], _COARSE)
            angles = _COARSE[coarse.argmin()] + _FINE
            fine = _entropies(axes[pair], angles)
            if coarse[6] - fine.min() > least_gain:
                turn = _turns(angles[fine.argmin()])
                axes[pair], rotation[pair], settled = turn @ axes[pair], turn @ rotation[pair], False
        if settled:
            break
    return rotation


def _turns(angles: np.ndarray | float) -> np.ndarray:
    cos, sin = np.cos(angles), np.sin(angles)
    return np.stack([cos, sin, -sin, cos], -1).reshape(*np.shape(angles), 2, 2)


def _entropies(pair: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """The summed entropy of 2 x N values after each turn."""
    turned = np.einsum("ai,in->an", _turns(angles).reshape(-1, 2).astype(np.float32), pair)
    return entropy(turned).reshape(-1, 2).sum(1)
