"""What an estimator receives: samples without labels, and the labels of its training items."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from askance.data.folds import (
    assign_inner_folds,
    assign_reader_folds,
    is_constant_by_reader,
    normalize_text_key,
)
from askance.data.measures.trial import get_measure_names

Level = Literal["item", "row"]


@dataclass(frozen=True, eq=False)
class Samples:
    """Items, and a row for each trial. It never holds a label.

    Args:
        items: One row for each item, with `id`, `text`, `words`, `context` and its clips'
            paths. `is_source` marks the items of the corpus that a transfer trains on.
        rows: One row for each item and reader, grouped by item in the order of `items`.
        item_features: By name, an array, DataFrame or list with one entry for each item.
        row_features: The same, with one entry for each row.
        row_items: The value of `item_indices`, where ids do not give it. A benchmark's split can
            hold an item twice: once with its training rows, and once with its test rows.
    """

    items: pd.DataFrame
    rows: pd.DataFrame
    item_features: Mapping[str, Any] = field(default_factory=dict)
    row_features: Mapping[str, Any] = field(default_factory=dict)
    row_items: np.ndarray | None = None

    @cached_property
    def item_indices(self) -> np.ndarray:
        """The index in `items` of each row's item."""
        if self.row_items is not None:
            return self.row_items
        return pd.Index(self.items["id"]).get_indexer(self.rows["item"])

    @cached_property
    def row_counts(self) -> np.ndarray:
        """The number of rows of each item."""
        return np.bincount(self.item_indices, minlength=len(self.items))

    @cached_property
    def word_counts(self) -> np.ndarray:
        """The number of words of each item."""
        return np.array([len(words) for words in self.items["words"]], int)

    @cached_property
    def length_features(self) -> np.ndarray:
        """For each item, the logarithms of its word and character counts, and their squares."""
        logs = np.log(np.stack([self.word_counts, self.items["text"].str.len()], axis=1))
        return np.hstack([logs, logs**2])

    @cached_property
    def text_keys(self) -> pd.Series:
        """For each item, a key that equal texts share."""
        return self.items["text"].map(normalize_text_key)

    @cached_property
    def row_has_gaze(self) -> np.ndarray:
        """For each row, whether `rows` holds any gaze measure. An estimator's `rows` hold none."""
        return self.rows[get_measure_names(self.rows)].notna().any(axis=1).to_numpy()

    @cached_property
    def item_has_gaze(self) -> np.ndarray:
        """For each item, whether any of its rows has gaze."""
        return np.bincount(self.item_indices, self.row_has_gaze, len(self.items)) > 0

    def select_items(self, mask: np.ndarray) -> Self:
        """Return the items where `mask` is true, with their rows and features."""
        return self.take_entries(*_index_items(mask, self.item_indices))

    def take_entries(self, items: np.ndarray, rows: np.ndarray, row_items: np.ndarray) -> Self:
        """Return those at the indices `items` and `rows`. `row_items` index the new items."""
        return type(self)(
            take_entries(self.items, items),
            take_entries(self.rows, rows),
            {name: take_entries(values, items) for name, values in self.item_features.items()},
            {name: take_entries(values, rows) for name, values in self.row_features.items()},
            row_items,
        )

    def average_readers(self) -> Self:
        """Return a copy with one row for each item, which holds the means of its rows."""
        rows = self.rows[get_measure_names(self.rows)].groupby(self.item_indices).mean()
        rows = rows.assign(item=self.items["id"], reader="")
        features = {
            name: values.groupby(self.item_indices).mean()
            for name, values in self.row_features.items()
        }
        return replace(self, rows=rows, row_features=features, row_items=None)

    def add_item_features(self, **features: Any) -> Self:
        """Return a copy whose `item_features` also hold `features`."""
        return replace(self, item_features={**self.item_features, **features})

    def add_row_features(self, **features: Any) -> Self:
        """Return a copy whose `row_features` also hold `features`."""
        return replace(self, row_features={**self.row_features, **features})


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Samples with their labels.

    Args:
        samples: The items and rows.
        classes: The corpus's code of each class, in the order of a model's logits.
        targets: Indices in `classes`, one for each item or for each row.
        target_level: "row" where each reader gave their own label, else "item".
        strata: Every label column of these items, for stratified inner folds.
        parts: Each item's inner part, of `folds.inner_parts`, for a validation set.
        groups: For each item, a code that equal texts and the versions of an item share.
        readers: Where the test rows are of other readers, a code for each row's reader.
    """

    samples: Samples
    classes: np.ndarray
    targets: np.ndarray
    target_level: Level
    strata: pd.DataFrame
    parts: np.ndarray
    groups: np.ndarray
    readers: np.ndarray | None = None

    @cached_property
    def target_items(self) -> np.ndarray:
        """The index of each target's item."""
        is_by_row = self.target_level == "row"
        return self.samples.item_indices if is_by_row else np.arange(len(self.targets))

    @cached_property
    def row_targets(self) -> np.ndarray:
        """The target of each row."""
        is_by_row = self.target_level == "row"
        return self.targets if is_by_row else self.targets[self.samples.item_indices]

    @cached_property
    def class_probabilities(self) -> np.ndarray:
        """By item and class, the fraction of the item's targets."""
        counts = np.zeros((len(self.samples.items), len(self.classes)))
        np.add.at(counts, (self.target_items, self.targets), 1)
        return counts / counts.sum(axis=1, keepdims=True)

    @property
    def class_sizes(self) -> np.ndarray:
        """The number of items of each class."""
        return self.class_probabilities.sum(axis=0)

    def select_items(self, mask: np.ndarray) -> Self:
        """Return the items where `mask` is true, with their labels."""
        return self.take_entries(*_index_items(mask, self.samples.item_indices))

    def take_entries(self, items: np.ndarray, rows: np.ndarray, row_items: np.ndarray) -> Self:
        """Return those at the indices `items` and `rows`. `row_items` index the new items."""
        return replace(
            self,
            samples=self.samples.take_entries(items, rows, row_items),
            targets=self.targets[rows if self.target_level == "row" else items],
            strata=take_entries(self.strata, items),
            parts=self.parts[items],
            groups=self.groups[items],
            readers=None if self.readers is None else self.readers[rows],
        )

    def split_rows(self, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the training and test masks, by fold and row, of `count` inner folds by `seed`.

        They hold out whole groups, or whole readers for a label of readers. Other labels hold out
        both if `readers` is set.
        """
        indices = np.arange(count)[:, None]
        folds = assign_inner_folds(self.strata, self.groups, count, seed)
        is_test_item = folds[self.samples.item_indices] == indices
        if self.readers is None or (reader_count := len(np.unique(self.readers))) < 2:
            return ~is_test_item, is_test_item
        folds = assign_reader_folds(self.readers, self.row_targets, count, seed)
        is_test_reader = folds == indices % reader_count
        if is_constant_by_reader(self.readers, self.row_targets):
            return ~is_test_reader, is_test_reader
        return ~is_test_item & ~is_test_reader, is_test_item & is_test_reader


@dataclass(frozen=True, eq=False)
class Split:
    """The input of one fit. It holds no test label.

    Args:
        index: The number of its fold.
        samples: The training and test items together.
        training_mask: For each of those, whether it is a training item.
        training_set: The training items, with their labels.
        auxiliary_trials: All the trials that a model of gaze may learn from.
        excluded_text_keys: The texts whose gaze it may not learn from, in any corpus.
    """

    index: int
    samples: Samples
    training_mask: np.ndarray
    training_set: TrainingSet
    auxiliary_trials: pd.DataFrame
    excluded_text_keys: frozenset[str]


def _index_items(mask: np.ndarray, item_indices: np.ndarray) -> tuple[np.ndarray, ...]:
    rows = np.flatnonzero(mask[item_indices])
    return np.flatnonzero(mask), rows, (np.cumsum(mask) - 1)[item_indices[rows]]


def take_entries(values: Any, indices: np.ndarray) -> Any:
    """Return the entries of the array, DataFrame, Series or list `values` at `indices`."""
    if isinstance(values, pd.DataFrame | pd.Series):
        return values.iloc[indices].reset_index(drop=True)
    return [values[index] for index in indices] if isinstance(values, list) else values[indices]
