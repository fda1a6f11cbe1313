"""Gaze with its information destroyed, for the controls that a gaze system has to beat."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd

from askance.data.samples import Samples, Split, take_entries

Scanpaths = list[list[np.ndarray]]  # by item, the word indices of each of its scanpaths
_MAX_LENGTH_BINS = 4
# A permutation leaves one row of a cell in place, on average, so small studies get fewer bins.
_MIN_CELL_SIZE = 8
_TEST_PARTITION = -2  # a transfer's source has the fold -1


def shuffle_gaze(samples: Samples, split: Split, seed: int) -> Samples:
    """Return `samples`, all those of `split`, with every gaze feature permuted by `seed`.

    Gaze stays within its fold, and the test items count as one. It stays with its reader unless
    `split` holds out readers. What depends on length is adjusted to the new text.
    """
    training_mask, features = split.training_mask, dict(samples.item_features)
    partitions = np.where(training_mask, samples.items["fold"], _TEST_PARTITION)
    word_counts, lengths = samples.word_counts, samples.length_features
    for name in features.keys() & {"predicted_gaze", "mean_gaze"}:
        # Items with and without recordings stay apart, like readers.
        order = shuffle_rows(samples.item_has_gaze, word_counts, partitions, seed)
        features[name] = swap_residuals(features[name], lengths, training_mask, order)
    if not samples.row_features and "scanpaths" not in features:
        return replace(samples, item_features=features)
    rows, order = np.flatnonzero(samples.row_has_gaze), np.arange(len(samples.rows))
    items, readers = samples.item_indices, samples.rows["reader"].to_numpy()
    cells = readers if split.training_set.readers is None else np.zeros(len(readers))
    counts, by_row = word_counts[items], dict(samples.row_features)
    order[rows] = rows[shuffle_rows(cells[rows], counts[rows], partitions[items][rows], seed)]
    if "scanpaths" in features:
        paths = swap_scanpaths([*chain(*features["scanpaths"])], counts, order)
        features["scanpaths"] = group_by_item(paths, samples.row_counts)
    if "gaze" in by_row:
        is_fitted = training_mask[items] & samples.row_has_gaze
        by_row["gaze"] = swap_residuals(by_row["gaze"], lengths[items], is_fitted, order)
    if "fixations" in by_row:
        by_row["fixations"] = _swap_fixations(by_row["fixations"], counts, order)
    return replace(samples, item_features=features, row_features=by_row)


def swap_residuals(
    values: Any, lengths: np.ndarray, training_mask: np.ndarray, order: np.ndarray
) -> Any:
    """Return the table `values`, with the part that `lengths` does not explain put in `order`.

    The regression on `lengths` is fitted to the rows in `training_mask`.
    """
    array, inputs = np.asarray(values), np.column_stack([np.ones(len(lengths)), lengths])
    rows = training_mask & np.isfinite(array).all(axis=1)
    explained = inputs @ np.linalg.lstsq(inputs[rows], array[rows])[0]
    return take_entries(values, order) + (explained - explained[order]).astype(array.dtype)


def shuffle_rows(
    readers: np.ndarray, word_counts: np.ndarray, folds: np.ndarray, seed: int
) -> np.ndarray:
    """Return a permutation by `seed` within equal `readers`, `folds` and bins of `word_counts`."""
    cells = pd.DataFrame({"reader": readers, "fold": folds})
    bin_count = len(cells) // cells.groupby(list(cells)).ngroups // _MIN_CELL_SIZE
    quantiles = np.linspace(0, 1, np.clip(bin_count, 1, _MAX_LENGTH_BINS) + 1)[1:-1]
    cells.insert(1, "bin", np.digitize(word_counts, np.quantile(word_counts, quantiles)))
    rng, order = np.random.default_rng(seed), np.arange(len(cells))
    for rows in cells.groupby(list(cells)).indices.values():
        order[rows] = rng.permutation(rows)
    return order


def swap_scanpaths(
    paths: Sequence[np.ndarray], word_counts: np.ndarray, order: np.ndarray
) -> list[np.ndarray]:
    """Return `paths` in `order`, each stretched to the one of `word_counts` at its new index.

    Both its word indices and its number of fixations are scaled.
    """
    return [
        (2 * _resample_steps(paths[source], count / old) + 1) * count // (2 * old)
        for source, count, old in zip(order, word_counts, word_counts[order], strict=True)
    ]


def _swap_fixations(
    fixations: Sequence[np.ndarray], word_counts: np.ndarray, order: np.ndarray
) -> list[np.ndarray]:
    """Like `swap_scanpaths`, for standard scores of position and duration."""
    swapped = []
    for source, ratio in zip(order, word_counts / word_counts[order], strict=True):
        steps = _resample_steps(fixations[source], ratio)
        steps[:, 0] += (ratio - 1) * (steps[:, 0] - steps[:, 0].min(initial=np.inf))
        swapped.append(steps)
    return swapped


def _resample_steps(steps: np.ndarray, ratio: float) -> np.ndarray:
    count = max(round(len(steps) * ratio), min(len(steps), 1))
    return steps[(2 * np.arange(count) + 1) * len(steps) // max(2 * count, 1)]


def group_by_item(paths: Sequence[np.ndarray], row_counts: np.ndarray) -> Scanpaths:
    """Return the rows' `paths` as one list for each item, of the lengths in `row_counts`."""
    iterator = iter(paths)
    return [list(islice(iterator, count)) for count in row_counts]


def apply_scanpath_controls(
    controls: Sequence[str], paths: Scanpaths, word_counts: np.ndarray, seed: int
) -> Scanpaths:
    """Return the `paths` of texts with `word_counts` under `controls`, drawn with `seed`."""
    rng = np.random.default_rng(seed)
    for control in controls:
        paths = [
            [apply_scanpath_control(control, path, count, rng) for path in item_paths]
            for item_paths, count in zip(paths, word_counts, strict=True)
        ]
    return paths


def apply_scanpath_control(
    control: str, scanpath: np.ndarray, word_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return `scanpath` over `word_count` words under one `control` of PLM-AS, drawn by `rng`."""
    if control == "random_words":
        return rng.integers(word_count, size=len(scanpath))
    return rng.permutation(scanpath) if control == "shuffled_order" else np.arange(word_count)
