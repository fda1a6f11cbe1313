"""One fold: the split that a fit receives, and the test rows that only evaluation sees."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import softmax

from askance.core.system import NEW_READERS, THESE_READERS
from askance.data.folds import assign_reader_folds
from askance.data.samples import Split, TrainingSet
from askance.data.task import Task

_MAX_LOGIT_GAP = 7.0  # replaces an infinite one, as from a tree, which no temperature would soften


@dataclass(frozen=True, eq=False)
class Fold:
    """A `split` of `task`, and its `test_rows` with their `gold` labels. No estimator gets it."""

    task: Task
    split: Split
    test_rows: pd.DataFrame
    is_by_item: bool = False

    @classmethod
    def from_rows(
        cls,
        index: int,
        task: Task,
        labelled: TrainingSet,
        masks: tuple[np.ndarray, np.ndarray],
        trials: pd.DataFrame,
        excluded_keys: frozenset[str],
    ) -> Self:
        """Return fold `index` of `task`, with the training and test `masks` over `labelled`'s rows.

        A model of gaze may learn from `trials`, and from no text with one of `excluded_keys`.
        """
        is_training, is_test = masks
        # An item with both training and test rows becomes two items.
        rows = np.flatnonzero(is_training | is_test)
        keys = 2 * labelled.samples.item_indices[rows] + is_test[rows]
        order = np.argsort(keys, kind="stable")
        rows, (keys, row_items) = rows[order], np.unique(keys[order], return_inverse=True)
        selected, mask = labelled.take_entries(keys // 2, rows, row_items), keys % 2 == 0
        training_set = selected.select_items(mask)
        split = Split(index, selected.samples, mask, training_set, trials, excluded_keys)
        test_rows = labelled.samples.rows[["item", "reader"]].assign(
            gold=task.classes[labelled.row_targets],
            cluster=labelled.groups[labelled.samples.item_indices],
            scope=THESE_READERS if labelled.readers is None else NEW_READERS,
        )
        return cls(task, split, test_rows[is_test])

    def build_inner_fold(self, seed: int) -> Self:
        """Return a fold of the training rows alone, which tests on their last inner part.

        Where readers are held out, `seed` draws a third of them for its test.
        """
        split, labelled = self.split, self.split.training_set
        samples, trials = labelled.samples, split.auxiliary_trials
        is_test_item = labelled.parts == labelled.parts.max()
        is_test = is_test_item[samples.item_indices]
        masks = ~is_test, is_test
        if labelled.readers is not None and len(np.unique(labelled.readers)) > 1:
            is_new = assign_reader_folds(labelled.readers, labelled.row_targets, 3, seed) == 0
            masks = ~is_test & ~is_new, is_test & is_new
        trials = trials[~trials["item"].isin(samples.items["id"][is_test_item])]
        keys = split.excluded_text_keys.union(samples.text_keys[is_test_item])
        inner = self.from_rows(split.index, self.task, labelled, masks, trials, keys)
        return inner.merge_test_rows() if self.is_by_item else inner

    def merge_test_rows(self) -> Self:
        """Return a copy with one test row for each item, for `@reader_mean`."""
        rows = self.test_rows.drop_duplicates("item").assign(reader=None)
        return replace(self, test_rows=rows, is_by_item=True)

    def build_predictions(self, logits: np.ndarray, temperature: float = 1.0) -> pd.DataFrame:
        """Return the test rows with what `logits` predict at `temperature`."""
        rows, classes = self.test_rows, self.task.classes
        floor = logits.max(axis=1, keepdims=True) - _MAX_LOGIT_GAP
        scaled = np.where(np.isneginf(logits), floor, logits) / temperature
        return rows.assign(
            predicted=classes[logits.argmax(axis=1)],
            classes=[classes.tolist()] * len(logits),
            probabilities=list(softmax(scaled, axis=1).astype(np.float32)),
        )
