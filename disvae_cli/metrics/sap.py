"""SAP (Kumar et al., 2018): how much better each factor's best latent predicts it than the second best."""

import numpy as np

from disvae_cli.metrics.result import Result, averaged, need_two, top_gap
from disvae_cli.metrics.sample import Sample, one_hot

SVM_C = 0.01


def sap_continuous(sample: Sample, rng: np.random.Generator) -> Result:
    explained = sample.correlation**2 * (sample.codes[sample.train].var(0, ddof=1) > 1e-12)
    return averaged("sap_continuous", top_gap(explained), sap_r_squared=explained)


def sap(sample: Sample, rng: np.random.Generator) -> Result:
    need_two(sample.codes.shape[1], "latents")
    accuracy = np.empty((len(sample.labels), sample.codes.shape[1]))
    # For each label, the classes of the training rows, and each row's place among them.
    targets = [np.unique(label.classes[sample.train], return_inverse=True) for label in sample.labels]
    for d, latent in enumerate(np.ascontiguousarray(sample.codes.T)):
        order = latent[sample.train].argsort()
        for k, label in enumerate(sample.labels):
            known, target = targets[k]
            if sample.class_latents[d]:
                predicted = known[_class_by_class(one_hot(latent), target)]
            else:
                lines = fit_svm(latent[order], target[order])
                predicted = known[(latent[sample.test, None] * lines[:, 0] + lines[:, 1]).argmax(1)]
            accuracy[k, d] = np.mean(predicted == label.classes[sample.test])
    return averaged("sap", top_gap(accuracy), sap_accuracy=accuracy)


def _class_by_class(members: np.ndarray, target: np.ndarray) -> np.ndarray:
    """For each test row, the label that is most often in its class. As in the SVM, all labels weigh the same."""
    truth = target[:, None] == np.arange(target.max() + 1)
    shares = members[: len(target)].T @ truth / truth.sum(0)  # the latent's classes x the label's
    return shares.argmax(1)[members[len(target) :].argmax(1)]


def fit_svm(x: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Each class's slope and intercept under LinearSVC(C=0.01, class_weight="balanced"), for a sorted x.

    On a line, the points inside a margin are those to one side of a threshold. Running sums of 1, x and x^2 then
    give the squared hinge loss and its Newton step without a pass over the data.
    """
    rows, counts = len(x), np.bincount(target)
    classes = np.arange(len(counts))
    weight = rows / (len(counts) * counts)
    # liblinear weighs only the class itself against the rest, unless there are just two.
    rest_weight = weight[::-1] if len(counts) == 2 else np.ones(len(counts))
    by_class = np.argsort(target.astype(np.int16), kind="stable")
    keys = target[by_class] * rows + by_class
    powers = np.stack([x * x, x, np.ones(rows)])
    overall, within = np.zeros((2, 3, rows + 1))  # running sums, in the order of x and class by class
    np.cumsum(powers, 1, out=overall[:, 1:])
    np.cumsum(powers.take(by_class, 1), 1, out=within[:, 1:])

    def inside_margin(lines: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
        """Sums over the points with side * (slope x + intercept) < 1: all of them, and each class's own."""
        slope, room = side * lines[:, 0], 1 - side * lines[:, 1]
        threshold = np.divide(room, slope, out=np.where(room > 0, np.inf, -np.inf), where=slope != 0)
        cut = np.searchsorted(x, threshold)
        ends = np.where(slope >= 0, [0 * cut, cut], [cut, 0 * cut + rows])
        own_ends = np.searchsorted(keys, classes * rows + ends)
        return overall[:, ends[1]] - overall[:, ends[0]], within[:, own_ends[1]] - within[:, own_ends[0]]

    def loss_and_newton(lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        own = 2 * SVM_C * weight * inside_margin(lines, 1)[1]
        rest = 2 * SVM_C * rest_weight * np.subtract(*inside_margin(lines, -1))
        hessian = (own + rest).T[:, [[0, 1], [1, 2]]] + np.eye(2)
        pull = (own - rest).T[:, 1:]
        loss = np.einsum("ci,cij,cj->c", lines, hessian, lines) / 2 - (pull * lines).sum(1) + (own + rest)[2] / 2
        return loss, (np.linalg.pinv(hessian, hermitian=True) @ pull[..., None])[..., 0]

    lines, stride = np.zeros((len(counts), 2)), np.ones((len(counts), 1))
    loss, goal = loss_and_newton(lines)
    for _ in range(100):
        trial = lines + stride * (goal - lines)
        if np.allclose(trial, lines, rtol=1e-7, atol=0):
            break
        trial_loss, trial_goal = loss_and_newton(trial)
        better = trial_loss <= loss * (1 + 1e-12)
        lines[better], loss[better], goal[better] = trial[better], trial_loss[better], trial_goal[better]
        stride = np.where(better[:, None], 1, stride / 2)
    return lines
