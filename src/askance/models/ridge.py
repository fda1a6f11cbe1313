"""A ridge classifier for each candidate, and weights for them that also calibrate the sum."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from askance.core.cache import Arrays

_PENALTIES = np.logspace(0, 6, 13)
_MIN_FOLD_COUNT, _MAX_FOLD_SIZE = 10, 200


def count_ridge_folds(item_count: int) -> int:
    """Return the number of folds for `item_count` items. One costs the cube of its size."""
    return max(_MIN_FOLD_COUNT, item_count // _MAX_FOLD_SIZE)


def fit_ridge(inputs: np.ndarray, targets: np.ndarray, folds: np.ndarray) -> Arrays:
    """Return the ridge from `inputs` to `targets`, at the penalty with the least error in `folds`.

    `targets` are class probabilities. `held_out` has each row's centred out-of-fold scores.
    """
    centred, mean = targets - targets.mean(axis=0), inputs.mean(axis=0, dtype=float)
    left, variances = _decompose_rows(inputs - mean)
    projected = left.T @ centred
    blocks = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]

    def compute_errors(penalty: float) -> np.ndarray:
        """Return exactly the errors of refitting without each fold, from the one decomposition."""
        shrunk = left * (variances / (variances + penalty))
        errors = centred - shrunk @ projected
        for rows in blocks:
            leverage = shrunk[rows] @ left[rows].T + 1 / len(inputs)
            errors[rows] = np.linalg.solve(np.eye(len(rows)) - leverage, errors[rows])
        return errors

    errors = list(map(compute_errors, _PENALTIES))
    index = np.argmin([np.sum(values**2) for values in errors])
    weights = (inputs - mean).T @ (left @ (projected / (variances + _PENALTIES[index])[:, None]))
    return {
        "weights": weights,
        "bias": -mean @ weights,
        "held_out": centred - errors[index],
        "penalty": np.array(_PENALTIES[index]),
    }


def _decompose_rows(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the left singular vectors of `matrix`, and its squared singular values."""
    if len(matrix) > matrix.shape[1]:
        left, singular, _ = np.linalg.svd(matrix, full_matrices=False)
        return left, singular**2
    # For a wide matrix, this is several times faster than the SVD.
    variances, left = np.linalg.eigh(matrix @ matrix.T)
    return left, variances.clip(0)


def fit_stack(scores: Sequence[np.ndarray], targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a non-negative weight for each of `scores` and a bias, as MAP estimates on `targets`.

    A standard normal prior spreads weight over candidates that agree.
    """
    stacked, count = np.stack(scores, axis=2), len(scores)

    def compute_loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(stacked @ values[:count] + values[count:], axis=1)
        errors = np.exp(logs) - targets
        gradient = np.concatenate([np.tensordot(errors, stacked), errors.sum(axis=0)])
        return values @ values / 2 - np.sum(logs * targets), gradient + values

    bounds = [(0, None)] * count + [(None, None)] * targets.shape[1]
    values = minimize(compute_loss, np.zeros(len(bounds)), jac=True, bounds=bounds).x
    return values[:count], values[count:]
