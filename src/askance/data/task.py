"""One label of one corpus: its items, and the rows that every system is scored on."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from askance.core.errors import AskanceError, format_list
from askance.core.tables import LABEL_PREFIX, RESPONSES_PREFIX, get_responses, validate_label
from askance.data.folds import compute_group_keys, is_constant_by_reader
from askance.data.samples import Level, Samples, TrainingSet


@dataclass(frozen=True, eq=False)
class Task:
    """The `items` of `corpus` that have `label`, its `classes` in order, and the `trials`."""

    corpus: str
    label: str
    classes: np.ndarray
    items: pd.DataFrame  # with their labels, `fold` and `part`
    trials: pd.DataFrame  # any that are not on `items` are ignored

    @classmethod
    def from_tables(
        cls, corpus: str, label: str, items: pd.DataFrame, folds: pd.DataFrame, trials: pd.DataFrame
    ) -> Self:
        """Return the task for `label` from the tables `items`, `folds` and `trials` of `corpus`."""
        validate_label(items, corpus, label)
        responses = get_responses(items, label)
        items = items[items["id"].isin(responses["item"])].merge(folds, on="id", validate="1:1")
        classes = np.unique(responses["answer"])
        if len(classes) < 2:
            raise AskanceError(f"{corpus} has fewer than two classes of {label}; got {classes}")
        return cls(corpus, label, classes, items, trials)

    @property
    def is_by_reader(self) -> bool:
        """Whether the label is each reader's own response, and not the item's."""
        return RESPONSES_PREFIX + self.label in self.items

    @cached_property
    def is_label_of_readers(self) -> bool:
        """Whether the label is constant within each reader, as a diagnosis is."""
        readers, targets = self.samples.rows["reader"], self.labelled_samples.row_targets
        return is_constant_by_reader(readers, targets) and len(set(targets[readers.notna()])) > 1

    @cached_property
    def samples(self) -> Samples:
        """Its items without labels. One with no trial gets a row for its label, or for each."""
        if self.is_by_reader:
            responses = get_responses(self.items, self.label)[["item", "reader"]]
            rows = responses.merge(self.trials, how="left", indicator=True)
            has_trial = rows.pop("_merge") == "both"
            rows = rows[has_trial | ~has_trial.groupby(rows["item"]).transform("any")]
        else:
            ids = self.items[["id"]].rename(columns={"id": "item"})
            rows = ids.merge(self.trials, on="item", how="left")
        is_label = self.items.columns.str.startswith((LABEL_PREFIX, RESPONSES_PREFIX))
        items = self.items.loc[:, ~is_label].assign(is_source=self.items["fold"] < 0)
        return Samples(items, rows.reset_index(drop=True))

    @cached_property
    def labelled_samples(self) -> TrainingSet:
        """Its samples with all their labels."""
        if self.is_by_reader:
            trials = self.samples.rows[["item", "reader"]]
            labels = trials.merge(get_responses(self.items, self.label), how="left")["answer"]
        else:
            labels = self.items[LABEL_PREFIX + self.label]
        targets = np.searchsorted(self.classes, labels.to_numpy())
        strata, parts = self.items.filter(regex=f"^{LABEL_PREFIX}"), self.items["part"].to_numpy()
        level: Level = "row" if self.is_by_reader else "item"
        groups = pd.factorize(compute_group_keys(self.items), sort=True)[0]
        return TrainingSet(self.samples, self.classes, targets, level, strata, parts, groups)


def build_transfer_task(source: Task, target: Task) -> Task:
    """Return a task that trains on all of `source`, and tests on its classes in `target`."""
    if source.is_by_reader or target.is_by_reader:
        raise AskanceError(f"a transfer needs labels of items, and {source.label} is by reader")
    if not np.isin(source.classes, target.classes).all():
        raise AskanceError(
            f"{source.corpus} codes {source.label} as {format_list(source.classes)}, and "
            f"{target.corpus} as {format_list(target.classes)}. Every class that is trained on "
            "must be in both"
        )
    is_shared = target.items[LABEL_PREFIX + target.label].isin(source.classes)
    items = [prefix_ids(source.items, source.corpus).assign(fold=-1), target.items[is_shared]]
    trials = [prefix_ids(source.trials, source.corpus), target.trials]
    tables = (pd.concat(parts, ignore_index=True) for parts in (items, trials))
    return Task(target.corpus, target.label, source.classes, *tables)


def prefix_ids(table: pd.DataFrame, corpus: str) -> pd.DataFrame:
    """Return `table` with `corpus` before each item id, so that no other corpus has the same."""
    ids = table.filter(["id", "item", "version_of"]).astype("str")
    return table.assign(**{column: f"{corpus}: " + ids[column] for column in ids})
