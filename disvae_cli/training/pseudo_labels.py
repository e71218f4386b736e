"""Labels every item from a few labelled ones, and says how well by an outer cross-validation.

A view is one description of the items, N x F. Ridge regression on the "features" view is stacked with kernel ridge
regressions on every view. For a table, ridge stands alone unless the stack's leave-one-out error is clearly lower.
"""

import math
from collections.abc import Callable, Iterable
from statistics import median_low
from typing import NamedTuple

import numpy as np

# Penalties are relative to the kernel's variance, and widths to the mean squared distance. Spectra need tiny penalties.
LINEAR_PENALTIES, KERNEL_PENALTIES, WIDTHS = np.logspace(-8, 1.5, 20), np.logspace(-4, 1, 11), (0.25, 1.0, 4.0, 16.0)
INTERCEPT = 1e4  # added to a kernel, so that the intercept is all but free of the penalty
COMPONENTS, INNER_FOLDS = 20, 4
LATENTS_TRIED, LATENTS_KEPT = 32, 6
MOST_TO_SELECT = 300  # items from which latents, features or widths are selected
FEWEST_FOLDS, FOLDS_TIMES_LABELS = 5, 1000  # so up to 31 labels are left out one at a time, and 100 get 10 folds
ENOUGH_TESTED = 200  # items after which no more outer folds are needed
CLEARLY_BETTER, CLEARLY_LEARNT = 1.5, 2.3  # in standard errors
CELLS, DIRECTIONS = 6, 8
TINY = 1e-12

Views = dict[str, np.ndarray]
Predictor = Callable[[np.ndarray], np.ndarray]


class Machine(NamedTuple):
    """A fitted regression: bias + k(u) @ weights, where u is an item less the centre, and scaled.

    With no support, k(u) is u itself. Otherwise it is exp(-|u - s|^2) for each s of the support.
    """

    centre: np.ndarray  # F
    scale: np.ndarray  # F factors, or an F x P matrix
    support: np.ndarray  # N x P, or empty
    weights: np.ndarray  # F x K, or N x K
    bias: np.ndarray  # K

    def scaled(self, x: np.ndarray) -> np.ndarray:
        return (x - self.centre) @ self.scale if self.scale.ndim == 2 else (x - self.centre) * self.scale

    def __call__(self, x: np.ndarray) -> np.ndarray:
        u = self.scaled(x)
        return self.bias + (np.exp(-_squared_distances(u, self.support)) if len(self.support) else u) @ self.weights


class Regression(NamedTuple):
    view: str
    left_out: np.ndarray  # N x K: its prediction for each labelled item, made without that item
    predict: Machine


class Trial(NamedTuple):
    left_out: np.ndarray
    weights: np.ndarray  # N x K, of the kernel's columns
    bias: np.ndarray
    misfit: float  # falls as the marginal likelihood of the matching Gaussian process rises


class Stack(NamedTuple):
    """A weighted sum of regressions, which predict the targets less their mean."""

    models: list[Regression]
    weights: np.ndarray
    mean: np.ndarray
    read: Predictor  # N x K targets, to N labels

    def __call__(self, views: Views) -> np.ndarray:
        return self._labels([model.predict(views[model.view].astype(np.float64)) for model in self.models])

    def left_out(self) -> np.ndarray:
        return self._labels([model.left_out for model in self.models])

    def _labels(self, predictions: list[np.ndarray]) -> np.ndarray:
        return self.read(self.mean + np.tensordot(self.weights, predictions, 1))


class Labeller:
    """For one label. `views` describe the labelled items, and "codes", if there, is the model's own description.

    `score` is the accuracy or r squared to expect of new items, and `chance` that of the commonest class or the mean.
    `is_learnt` says that the gap is more than random labels would reach, but for one time in 20 or fewer.
    """

    def __init__(self, views: Views, values: np.ndarray, is_class: bool, period: int | None) -> None:
        self.is_class, self.period, self.levels = is_class, period, np.unique(values)
        views = {name: x.astype(np.float64) for name, x in views.items()}
        self._stack = self._fit(views, values)
        self.models = self._stack.models

        targets, read = self._encodings(values)[0]
        guess = read(targets.mean(0, keepdims=True))
        tested, predicted = self._cross_validate(views, values)
        losses = self._losses(predicted, values[tested])
        if is_class:
            self.measure = "accuracy"
            self.score = 1 - float(losses.mean())
            self.chance = float(np.mean(values == guess))
            needed = CLEARLY_LEARNT * math.sqrt(self.chance * (1 - self.chance) / len(tested))
        else:
            # The items lie nearer to their own mean than to the true one.
            variances = self._losses(guess, values[tested]) * len(values) / (len(values) - 1)
            self.measure = "r squared"
            self.score = 1 - _ratio_of_means(losses, variances)
            self.chance = 0.0
            needed = CLEARLY_LEARNT**2 / len(tested)  # a correlation with noise has a variance of 1 / N
        self.is_learnt = bool(self.score - self.chance > needed)

    def __call__(self, views: Views) -> np.ndarray:
        return self._stack(views)

    def readout(self) -> dict[str, np.ndarray]:
        """Its numbers, in the form that `core.steering.readout` takes. It must use the "features" view alone."""
        stack = self._stack
        arrays = {"mean": stack.mean, "levels": self.levels, "is_class": np.array(self.is_class)}
        for number, (model, weight) in enumerate(zip(stack.models, stack.weights, strict=True)):
            machine = model.predict._replace(weights=weight * model.predict.weights, bias=weight * model.predict.bias)
            arrays |= {f"{number}.{name}": part for name, part in machine._asdict().items()}
        return {name: array.astype(np.float32) for name, array in arrays.items()}

    def _cross_validate(self, views: Views, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Some rows, and their labels as predicted with every choice made afresh without them.

        Few labels get many folds, since each label that is withheld then costs more. The folds are not stratified:
        that would tell each fit the balance of the classes that it is tested on.
        """
        rows = np.random.default_rng(0).permutation(len(values))
        count = min(len(rows), max(FEWEST_FOLDS, FOLDS_TIMES_LABELS // len(rows)))
        folds = np.array_split(rows, count)
        folds = folds[: math.ceil(ENOUGH_TESTED / len(folds[0]))]
        predicted = []
        for fold in folds:
            others = np.setdiff1d(rows, fold)
            stack = self._fit({name: x[others] for name, x in views.items()}, values[others])
            predicted.append(stack({name: x[fold] for name, x in views.items()}))
        return np.concatenate(folds), np.concatenate(predicted)

    def _fit(self, views: Views, values: np.ndarray) -> Stack:
        """Every choice is made here. For a table the simpler model, ridge regression, is preferred."""

        def losses(stack: Stack) -> np.ndarray:
            return self._losses(stack.left_out(), values)

        pairs = [_linear_and_stacked(views, *encoding) for encoding in self._encodings(values)]
        linear, stacked = (min(stacks, key=lambda one: losses(one).sum()) for stacks in zip(*pairs, strict=True))
        if "edges" in views:  # pictures
            return stacked
        gains = losses(linear) - losses(stacked)
        return stacked if gains.mean() > CLEARLY_BETTER * gains.std() / np.sqrt(len(gains)) else linear

    def _encodings(self, values: np.ndarray) -> list[tuple[np.ndarray, Predictor]]:
        """Each way to turn the labels into N x K targets, with the way back. The label's own kind comes first."""
        levels = np.unique(values)
        as_classes = (values[:, None] == levels).astype(float), lambda y: levels[y.argmax(1)]
        if self.is_class:
            return [as_classes]
        if self.period:
            step = 2 * np.pi / self.period
            circle = np.c_[np.cos(step * values), np.sin(step * values)]
            own = circle, lambda y: np.arctan2(y[:, 1], y[:, 0]) % (2 * np.pi) / step
        else:
            own = values[:, None], lambda y: y[:, 0].clip(levels[0], levels[-1])
        may_be_classes = len(levels) <= len(values) / 8
        return [own, as_classes] if may_be_classes else [own]

    def _losses(self, predicted: np.ndarray, values: np.ndarray) -> np.ndarray:
        if self.is_class:
            return (predicted != values).astype(float)
        errors = predicted - values
        if self.period:
            errors = (errors + self.period / 2) % self.period - self.period / 2
        return errors**2


def _ratio_of_means(above: np.ndarray, below: np.ndarray) -> float:
    """Beale's estimator. The plain ratio of a small sample's means runs high."""
    if not below.any():  # the tested labels all equal the mean, so that nothing can beat it
        return 1.0
    covariance = np.cov(above, below) / len(below)  # of the two means
    return float((above.mean() * below.mean() + covariance[0, 1]) / (below.mean() ** 2 + covariance[1, 1]))


def _linear_and_stacked(views: Views, targets: np.ndarray, read: Predictor) -> tuple[Stack, Stack]:
    """Ridge regression alone, and the non-negative sum of all candidates with the least leave-one-out error."""
    from scipy.optimize import nnls

    mean = targets.mean(0)
    y = targets - mean
    main = "features" if "features" in views else "codes"
    models = [_ridge(main, views[main], y), _on_components(main, views[main], y)]
    if "codes" in views:
        models.append(_on_best_latents(views["codes"], y))
    models += [_kernel_ridge(view, x, y, np.ones(x.shape[1]), WIDTHS) for view, x in views.items()]
    if len(y) <= MOST_TO_SELECT:
        models += [_on_telling_features(view, x, y) for view, x in views.items() if view != "codes"]
    weights = nnls(np.stack([model.left_out.ravel() for model in models], 1), y.ravel())[0]
    kept = np.flatnonzero(weights) if weights.any() else [0]
    return Stack(models[:1], np.ones(1), mean, read), Stack([models[at] for at in kept], weights[kept], mean, read)


def _penalty_path(gram: np.ndarray, y: np.ndarray, penalties: np.ndarray) -> list[Trial]:
    """Kernel ridge regression at each penalty, with exact leave-one-out errors, from one eigendecomposition."""
    variance = gram.diagonal().mean() - gram.mean()
    variance = variance if variance > TINY else 1.0
    eigenvalues, vectors = np.linalg.eigh(gram / variance + INTERCEPT)
    projected, squares = vectors.T @ y, np.square(vectors)

    def trial(penalty: float) -> Trial:
        spectrum = eigenvalues.clip(0) + penalty
        duals = vectors @ (projected / spectrum[:, None])  # N x K
        errors = duals / (squares @ (1 / spectrum))[:, None]
        misfit = (duals * y).sum() * np.exp(np.log(spectrum[:-1]).mean())  # the last eigenvalue is the intercept's
        return Trial(y - errors, duals / variance, INTERCEPT * duals.sum(0), misfit)

    return [trial(penalty) for penalty in penalties]


def _ridge(view: str, x: np.ndarray, y: np.ndarray) -> Regression:
    """With the penalty of least leave-one-out error."""
    centre = x.mean(0)
    centred = x - centre
    trials = _penalty_path(centred @ centred.T, y, LINEAR_PENALTIES)
    best = min(trials, key=lambda trial: np.square(trial.left_out - y).sum())
    machine = Machine(centre, np.ones_like(centre), centred[:0], centred.T @ best.weights, best.bias)
    return Regression(view, best.left_out, machine)


def _kernel_ridge(view: str, x: np.ndarray, y: np.ndarray, scale: np.ndarray, widths: Iterable[float]) -> Regression:
    """On scaled items, with the width and penalty of greatest marginal likelihood, which overfits least."""
    unfitted = Machine(x.mean(0), scale, x[:0], y[:0], y[0])
    scaled = unfitted.scaled(x)
    distances = _squared_distances(scaled, scaled)
    if len(x) > MOST_TO_SELECT:  # each width costs N cubed, and matters less with many labels
        widths = [median_low(widths)]
    lengths = [np.sqrt(width * distances.mean() + TINY) for width in widths]
    trials = [
        (trial, length)
        for length in lengths
        for trial in _penalty_path(np.exp(-distances / length**2), y, KERNEL_PENALTIES)
    ]
    best, length = min(trials, key=lambda pair: pair[0].misfit)
    machine = Machine(unfitted.centre, scale / length, scaled / length, best.weights, best.bias)
    return Regression(view, best.left_out, machine)


def _squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (np.square(a).sum(1)[:, None] + np.square(b).sum(1) - 2 * a @ b.T).clip(0)


def _on_components(view: str, x: np.ndarray, y: np.ndarray) -> Regression:
    """In a spectrum, a label lies in weak principal components. All above a hundredth of the first are whitened."""
    centre = x.mean(0)
    _, strengths, axes = np.linalg.svd(x - centre, full_matrices=False)
    whitening = axes[:COMPONENTS].T / (np.hypot(strengths[:COMPONENTS], strengths[:1] / 100) + TINY)
    return _kernel_ridge(view, x, y, whitening, WIDTHS[2:])


def _on_best_latents(codes: np.ndarray, y: np.ndarray) -> Regression:
    """Forward selection. A label often hangs on one or two latents, and the rest only blur the distances."""

    def error(latents: list[int]) -> float:
        """By leave-one-out, at one width and penalty, which needs no eigenvectors."""
        x = codes[:MOST_TO_SELECT, latents]
        distances = _squared_distances(x, x)
        inverse = np.linalg.inv(np.exp(-distances / (distances.mean() + TINY)) + 0.03 * np.eye(len(x)))
        return float(np.square(inverse @ y[:MOST_TO_SELECT] / inverse.diagonal()[:, None]).sum())

    chosen: list[int] = []
    least = np.inf
    tried = range(min(codes.shape[1], LATENTS_TRIED))
    for _ in tried[:LATENTS_KEPT]:
        found, latent = min((error([*chosen, at]), at) for at in tried if at not in chosen)
        if found >= 0.9 * least:
            break
        least = found
        chosen.append(latent)
    return _kernel_ridge("codes", codes, y, np.eye(codes.shape[1])[:, chosen], WIDTHS)


def _on_telling_features(view: str, x: np.ndarray, y: np.ndarray) -> Regression:
    """A label often shows in a small part of an item. The weights see the labels, so they are cross-validated too."""

    def fitted(rows: np.ndarray) -> Machine:
        centre, spread = x[rows].mean(0), x[rows].std(0) + 0.01
        standard, target = (x[rows] - centre) / spread, y[rows] - y[rows].mean(0)
        explained = np.square(target @ (np.linalg.pinv(target, 1e-6) @ standard)).mean(0)  # of each feature
        weights = (explained / (explained.max() + TINY)) ** 2 / spread
        return _kernel_ridge(view, x[rows], y[rows], weights, [2.0]).predict

    left_out, folds = np.empty_like(y), np.arange(len(y)) % INNER_FOLDS
    for fold in range(INNER_FOLDS):
        left_out[folds == fold] = fitted(folds != fold)(x[folds == fold])
    return Regression(view, left_out, fitted(np.arange(len(y))))


def edges(pictures: np.ndarray) -> np.ndarray:
    """N x H x W x C in [0, 1], to how much edge of each direction lies in each cell of a grid.

    Lighting matters little to it.
    """
    down, across = np.gradient(pictures.mean(3), axis=(1, 2))
    strength = np.hypot(down, across)
    direction = np.arctan2(down, across) * (DIRECTIONS / (2 * np.pi)) % DIRECTIONS
    rows, columns = (  # CELLS x side: each pixel's share in each cell
        np.clip(1 - np.abs(np.linspace(0, CELLS - 1, side) - np.arange(CELLS)[:, None]), 0, 1).astype(np.float32)
        for side in pictures.shape[1:3]
    )
    near = (  # each pixel's share in each direction
        np.clip(1 - np.abs((direction - at + DIRECTIONS / 2) % DIRECTIONS - DIRECTIONS / 2), 0, 1)
        for at in range(DIRECTIONS)
    )
    cells = np.sqrt(np.stack([rows @ (strength * share) @ columns.T for share in near], -1))
    return (cells / (np.linalg.norm(cells, axis=-1, keepdims=True) + 0.1)).reshape(len(cells), -1)
