"""Labels every item from a few labelled ones, by whichever small models predict those best when each is left out."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

MOST_MODELS, FOLDS, MOST_TO_WEIGH = 3, 8, 400
RIDGES, WIDTHS = (1e-3, 1e-2, 0.1, 0.3, 1.0), (0.25, 0.5, 1, 2, 4, 16)
CELLS, DIRECTIONS = 6, 8

Predictor = Callable[[np.ndarray], np.ndarray]


class Candidate(NamedTuple):
    view: str
    left_out: np.ndarray  # its prediction for each labelled item, made without that item
    predict: Predictor


def edges(pictures: np.ndarray) -> np.ndarray:
    """N x H x W x C in [0, 1], to how much edge of each direction lies in each cell of a grid.

    Lighting matters little to it.
    """
    down, across = np.gradient(pictures.mean(3), axis=(1, 2))
    strength, direction = np.hypot(down, across), np.arctan2(down, across) * (DIRECTIONS / (2 * np.pi)) % DIRECTIONS
    rows, columns = (
        np.clip(1 - np.abs(np.linspace(0, CELLS - 1, side) - np.arange(CELLS)[:, None]), 0, 1).astype(np.float32)
        for side in pictures.shape[1:3]
    )
    near = (
        np.clip(1 - np.abs((direction - at + DIRECTIONS / 2) % DIRECTIONS - DIRECTIONS / 2), 0, 1)
        for at in range(DIRECTIONS)
    )
    cells = np.sqrt(np.stack([rows @ (strength * share) @ columns.T for share in near], -1))
    return (cells / (np.linalg.norm(cells, axis=-1, keepdims=True) + 0.1)).reshape(len(cells), -1)


def _kernel_ridge(view: str, x: np.ndarray, y: np.ndarray) -> Candidate:
    from sklearn.metrics.pairwise import euclidean_distances

    squares, centre = euclidean_distances(x.astype(np.float64), squared=True), y.mean(0)
    best: tuple[Any, ...] = (np.inf,)
    for width in np.multiply(WIDTHS, np.median(squares) + 1e-9):
        values, vectors = np.linalg.eigh(np.exp(-squares / width))
        for ridge in RIDGES:
            weights = vectors / (values + ridge) @ (vectors.T @ (y - centre))
            errors = (
                weights / (np.square(vectors) @ (1 / (values + ridge)))[:, None]
            )  # exactly those of leaving one out
            best = min(best, (np.square(errors).sum(), width, weights, errors), key=lambda one: one[0])
    _, width, weights, errors = best
    return Candidate(
        view, y - errors, lambda new: np.exp(-euclidean_distances(new, x, squared=True) / width) @ weights + centre
    )


def _on_best_latents(view: str, x: np.ndarray, y: np.ndarray) -> Candidate:
    """A label often hangs on one or two latents, and the rest only blur the distances."""
    chosen: list[int] = []
    best: Candidate | None = None
    while len(chosen) < x.shape[1]:
        trials = {
            at: _kernel_ridge(view, x[:300, [*chosen, at]], y[:300]) for at in range(x.shape[1]) if at not in chosen
        }
        at = min(trials, key=lambda at: _error(trials[at].left_out, y[:300]))
        if best and _error(trials[at].left_out, y[:300]) > 0.9 * _error(best.left_out, y[:300]):
            break
        chosen, best = [*chosen, at], trials[at]
    whole = _kernel_ridge(view, x[:, chosen], y)
    return whole._replace(predict=lambda new: whole.predict(new[:, chosen]))


def _on_telling_features(view: str, x: np.ndarray, y: np.ndarray) -> Candidate:
    """A label often shows in a small part of an item. The weights see the labels, so they are cross-validated too."""

    def fitted(rows: np.ndarray) -> Predictor:
        centre, spread, target = x[rows].mean(0), x[rows].std(0) + 0.01, y[rows] - y[rows].mean(0)
        standard = (x[rows] - centre) / spread
        explained = np.square(target @ np.linalg.lstsq(target, standard, rcond=1e-6)[0]).mean(0)
        weights = (explained / (explained.max() + 1e-12)) ** 2 / spread
        model = _kernel_ridge(view, (x[rows] - centre) * weights, y[rows])
        return lambda new: model.predict((new - centre) * weights)

    left_out, folds = np.empty_like(y), np.arange(len(y)) % FOLDS
    for fold in range(FOLDS):
        left_out[folds == fold] = fitted(folds != fold)(x[folds == fold])
    return Candidate(view, left_out, fitted(folds >= 0))


def _error(predicted: np.ndarray, y: np.ndarray) -> float:
    return float(np.square(predicted - y).sum()) + 1e-6


class Teacher:
    """For one label. `views` are descriptions of the labelled items, of which "codes" is the model's."""

    def __init__(self, views: dict[str, np.ndarray], values: np.ndarray, is_class: bool, period: int | None) -> None:
        self.levels, self.period = np.unique(values), period
        ways = [self._as_classes] if is_class else [self._as_angle] if period else [self._as_number]
        if not is_class and len(self.levels) <= len(values) / 8:  # a few numbers may well be classes
            ways.append(self._as_classes)
        lessons = [self._taught(views, values, *way(values)) for way in ways]
        errors = [
            np.mean(left_out != values) if is_class else np.mean(self._offsets(left_out, values) ** 2)
            for left_out, _, _ in lessons
        ]
        _, self.models, self._read = lessons[int(np.argmin(errors))]
        self.measure = "accuracy" if is_class else "r squared"
        self.score = float(1 - min(errors) / (1 if is_class else values.var()))

    def __call__(self, views: dict[str, np.ndarray]) -> np.ndarray:
        return self._read(np.mean([model.predict(views[model.view]) for model in self.models], 0))

    def _taught(
        self, views: dict[str, np.ndarray], values: np.ndarray, y: np.ndarray, read: Predictor
    ) -> tuple[np.ndarray, list[Candidate], Predictor]:
        candidates = [_kernel_ridge(view, x, y) for view, x in views.items()] + [
            _on_best_latents("codes", views["codes"][:, :32], y)
        ]
        candidates += [_on_telling_features(view, x, y) for view, x in views.items() if len(y) <= MOST_TO_WEIGH]
        models: list[Candidate] = []
        for _ in range(MOST_MODELS):  # one may be taken again, to weigh more
            models.append(
                min(candidates, key=lambda one: _error(np.mean([each.left_out for each in [*models, one]], 0), y))
            )
        return read(np.mean([model.left_out for model in models], 0)), models, read

    def _offsets(self, predicted: np.ndarray, values: np.ndarray) -> np.ndarray:
        return (
            (predicted - values + self.period / 2) % self.period - self.period / 2
            if self.period
            else predicted - values
        )

    def _as_number(self, values: np.ndarray) -> tuple[np.ndarray, Predictor]:
        return values[:, None], lambda y: y[:, 0].clip(values.min(), values.max())

    def _as_classes(self, values: np.ndarray) -> tuple[np.ndarray, Predictor]:
        return (values[:, None] == self.levels).astype(float), lambda y: self.levels[y.argmax(1)]

    def _as_angle(self, values: np.ndarray) -> tuple[np.ndarray, Predictor]:
        step = 2 * np.pi / (self.period or 1)
        return np.c_[
            np.cos(step * values), np.sin(step * values)
        ], lambda y: np.arctan2(y[:, 1], y[:, 0]) % (2 * np.pi) / step
