"""Scaling and selecting columns, by the statistics of training rows alone.

A scaler is an array of two rows: each column's mean, and its SD.
"""

from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd
from sklearn.feature_selection import SelectKBest, f_classif

# A column that barely varies in training would otherwise reach the model as a huge number.
_MAX_SCORE = 6.0
ALL_READERS = ""  # no reader has this name


def fit_scaler(values: np.ndarray) -> np.ndarray:
    """Return the scaler of the finite `values` in each column."""
    is_finite = np.isfinite(values)
    counts = np.maximum(is_finite.sum(axis=0), 1)
    scores = np.where(is_finite, values, np.float64(0))
    mean = scores.sum(axis=0) / counts
    scores -= mean
    scores *= is_finite
    sd = np.sqrt(np.einsum("ij,ij->j", scores, scores) / counts)
    return np.stack([mean, np.where(sd > 1e-12 * np.abs(mean), sd, 0)])


def apply_scaler(values: np.ndarray, scaler: np.ndarray) -> np.ndarray:
    """Return the standard scores of `values` by `scaler`. Nulls and constant columns become 0."""
    mean, sd = scaler
    scores = np.where(np.isfinite(values), values, mean)
    scores -= mean
    scores /= np.where(sd > 0, sd, np.inf)
    return scores.clip(-_MAX_SCORE, _MAX_SCORE, out=scores).astype(np.float32)


def divide_by_max_abs(vectors: np.ndarray) -> np.ndarray:
    """Divide each row of `vectors` by its largest absolute value. A row of zeros stays zero."""
    largest = np.abs(vectors).max(axis=1, keepdims=True)
    return (vectors / np.where(largest > 0, largest, 1)).astype(np.float32)


def scale_streams(
    streams: Mapping[str, np.ndarray], scalers: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Standardise each of `streams` that has one of `scalers`, and divide the others by max abs."""
    return {
        name: apply_scaler(values, scalers[name]) if name in scalers else divide_by_max_abs(values)
        for name, values in streams.items()
    }


def standardize_columns(values: np.ndarray, training_mask: np.ndarray) -> np.ndarray:
    """Return `values`, scaled by the rows in `training_mask`."""
    return apply_scaler(values, fit_scaler(values[training_mask]))


def fit_reader_scalers(values: np.ndarray, readers: pd.Series) -> dict[Hashable, np.ndarray]:
    """Return the scaler of all `values`, and that of each of `readers` with two rows or more."""
    groups = readers.groupby(readers).indices.items()
    scalers = {reader: fit_scaler(values[rows]) for reader, rows in groups if len(rows) >= 2}
    return scalers | {ALL_READERS: fit_scaler(values)}


def apply_reader_scalers(
    values: np.ndarray, readers: pd.Series, scalers: Mapping[Hashable, np.ndarray]
) -> np.ndarray:
    """Return `values` by the `scalers` of their `readers`, or by all readers' for a new one."""
    scores = apply_scaler(values, scalers[ALL_READERS])
    for reader, rows in readers.groupby(readers).indices.items():
        if reader in scalers:
            scores[rows] = apply_scaler(values[rows], scalers[reader])
    return scores


def standardize_by_reader(
    values: np.ndarray, readers: pd.Series, training_mask: np.ndarray
) -> np.ndarray:
    """Return `values`, scaled by the rows in `training_mask` of their `readers`."""
    scalers = fit_reader_scalers(values[training_mask], readers[training_mask])
    return apply_reader_scalers(values, readers, scalers)


def select_measures(values: np.ndarray, targets: np.ndarray, count: int) -> np.ndarray:
    """Return the `count` non-constant columns of `values` that KBest selects for `targets`."""
    varying = np.flatnonzero(np.ptp(values, axis=0) > 0)
    if len(varying) <= count:
        return varying
    # A measure that separates the classes perfectly has an infinite F, which ranks correctly.
    with np.errstate(divide="ignore"):
        selector = SelectKBest(f_classif, k=count).fit(values[:, varying].astype(float), targets)
    return varying[selector.get_support()]
