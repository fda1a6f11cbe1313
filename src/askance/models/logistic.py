"""Logistic regression with a penalty for each column, fitted to many sets of rows at once."""

from collections.abc import Iterable
from itertools import combinations_with_replacement

import numpy as np
from scipy.linalg import helmert

_MAX_ITERATIONS = 100
_MAX_LOGIT_STEP = 4.0  # a full Newton step can overshoot where classes are separable
_TOLERANCE = 1e-2  # of a step in the logits. The error after it is about its square
_MAX_INCREASES = 2


def fit_logistic(
    inputs: np.ndarray,
    targets: np.ndarray,
    masks: np.ndarray,
    penalties: np.ndarray,
    start: np.ndarray,
) -> np.ndarray:
    """Return the coefficients by fit, column and class, from Newton's method.

    Args:
        inputs: By row and column.
        targets: The class index of each row.
        masks: By fit and row, whether the fit learns from the row.
        penalties: For each column, the precision of a normal prior on its coefficients.
        start: The initial coefficients.
    """
    class_count, size = start.shape[2], inputs.shape[1]
    # Logits sum to zero, so two classes need only one set of coefficients.
    basis, one_hot = helmert(class_count), np.eye(class_count)[targets]
    values, hessian = start @ basis.T, np.zeros((len(masks), size, len(basis), size, len(basis)))
    for _ in range(_MAX_ITERATIONS):
        probabilities = np.exp(compute_log_probabilities(inputs, values @ basis))
        errors = (probabilities - one_hot) @ basis.T * masks[..., None]
        gradient, means = inputs.T @ errors + penalties[:, None] * values, probabilities @ basis.T
        for first, second in combinations_with_replacement(range(len(basis)), 2):
            products = probabilities @ (basis[first] * basis[second])
            covariances = (products - means[..., first] * means[..., second]) * masks
            block = np.stack([inputs.T * weights @ inputs for weights in covariances])
            block += np.diag(penalties) * (first == second)
            hessian[:, :, first, :, second] = hessian[:, :, second, :, first] = block
        matrices = hessian.reshape(len(masks), gradient[0].size, -1)
        step = np.linalg.solve(matrices, gradient.reshape(len(masks), -1, 1)).reshape(values.shape)
        changes = np.abs(inputs @ step).max(axis=(1, 2), keepdims=True)
        values -= step / np.maximum(changes / _MAX_LOGIT_STEP, 1)
        if changes.max() < _TOLERANCE:
            break
    return values @ basis


def compute_log_probabilities(inputs: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Return the log probabilities of `inputs` under `coefficients`, by fit, row and class."""
    # With classes first, NumPy reduces long vectors instead of many short ones.
    logits = np.ascontiguousarray(np.moveaxis(inputs @ coefficients, -1, 0))
    logits -= logits.max(axis=0)
    return np.moveaxis(logits - np.log(np.exp(logits).sum(axis=0)), 0, -1)


def select_penalties(
    inputs: np.ndarray,
    targets: np.ndarray,
    class_count: int,
    folds: tuple[np.ndarray, np.ndarray],
    candidates: Iterable[np.ndarray],
    min_improvement: float = 0.0,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the penalties with the least held-out log-loss, and their fit to all the rows.

    Args:
        inputs: By row and column.
        targets: The class index of each row.
        class_count: The number of classes.
        folds: The training and test masks, by fold and row.
        candidates: Arrays of penalties, strongest first. The search stops once the loss rises.
        min_improvement: The fall in the summed loss, in nats, that weaker penalties must give.
    """
    (training, test), rows = folds, np.arange(len(targets))
    coefficients = np.zeros((len(training), inputs.shape[1], class_count))
    least_loss, increase_count = np.inf, 0
    for penalties in candidates:
        coefficients = fit_logistic(inputs, targets, training, penalties, coefficients)
        loss = -compute_log_probabilities(inputs, coefficients)[:, rows, targets][test].sum()
        if loss < least_loss - min_improvement:
            least_loss, increase_count = loss, 0
            selected, start = penalties, coefficients.mean(axis=0, keepdims=True)
        elif loss >= least_loss and (increase_count := increase_count + 1) == _MAX_INCREASES:
            break
    return selected, fit_logistic(inputs, targets, np.ones((1, len(rows))), selected, start)[0]
