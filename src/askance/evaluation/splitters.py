"""The folds of each protocol: which items and readers a fit learns from, and is tested on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold

from askance.core.config.evaluation import FoldSettings
from askance.core.config.experiments import Experiment
from askance.core.errors import AskanceError, format_list
from askance.core.system import EvaluationProtocol
from askance.core.tables import TRIAL_FOLDS, unnest_rows
from askance.data.folds import assign_reader_folds, sample_stratified
from askance.data.samples import Split, TrainingSet
from askance.data.task import Task
from askance.evaluation.fold import Fold

MaskedTask = tuple[Task, np.ndarray]
_DEFAULT_PROTOCOL = EvaluationProtocol()


@dataclass(frozen=True)
class _RowMasks:
    """The rows of a task that fold `index` may train on and tests, and any given `regimes`."""

    index: int
    training: np.ndarray
    test: np.ndarray
    regimes: pd.Series | None = None


def build_folds(
    task: Task,
    settings: FoldSettings,
    protocol: EvaluationProtocol = _DEFAULT_PROTOCOL,
    recorded_items: int | None = None,
    test_share: float = Experiment.test_share,
) -> list[Fold]:
    """Return the folds of `task` under `protocol` and `settings`.

    `recorded_items` and `test_share` are those of the experiment.
    """
    task, subset = _select_subset(task, protocol, recorded_items, settings.seed)
    has_trial_folds = protocol.held_out == "given_split" and TRIAL_FOLDS in task.items
    labelled = _get_labelled_samples(task, protocol)
    if protocol.reader_mean and (task.is_by_reader or task.is_label_of_readers or has_trial_folds):
        raise AskanceError(
            f"@reader_mean needs labels and folds of items, and {task.corpus} {task.label} has "
            "them by reader"
        )
    if has_trial_folds:
        partitions = _split_by_trial(task)
    else:
        tests = _list_test_items(task, settings, protocol, subset, test_share)
        partitions = [_split_by_item(index, labelled, test) for index, test in enumerate(tests)]
        if labelled.readers is not None:
            partitions = list(_hold_out_readers(task, partitions, settings))
    folds = [_build_fold(task, labelled, masks, subset) for masks in partitions]
    if not (folds := [fold for fold in folds if len(fold.test_rows)]):
        raise AskanceError(f"{protocol} leaves {task.corpus} no items to test on")
    for fold in folds:
        _validate_classes(fold, protocol)
    return [fold.merge_test_rows() if protocol.reader_mean else fold for fold in folds]


def build_full_split(
    task: Task, settings: FoldSettings, protocol: EvaluationProtocol, recorded_items: int | None
) -> Split:
    """Return the split that trains on all the items of `task` under `protocol`, and tests none.

    `settings` and `recorded_items` decide whose gaze is hidden.
    """
    task, subset = _select_subset(task, protocol, recorded_items, settings.seed)
    labelled = _get_labelled_samples(task, protocol)
    masks = _split_by_item(-1, labelled, np.zeros_like(subset))
    return _build_fold(task, labelled, masks, subset).split


def _get_labelled_samples(task: Task, protocol: EvaluationProtocol) -> TrainingSet:
    if protocol.source or not (task.is_label_of_readers or protocol.held_out == "unseen_reader"):
        return task.labelled_samples
    readers = pd.factorize(task.samples.rows["reader"], sort=True)[0]
    return replace(task.labelled_samples, readers=readers)


def _build_fold(task: Task, labelled: TrainingSet, masks: _RowMasks, subset: np.ndarray) -> Fold:
    samples = labelled.samples
    excluded_keys = frozenset(samples.text_keys.iloc[np.unique(samples.item_indices[masks.test])])
    trials = samples.rows[masks.training & samples.row_has_gaze]
    in_subset = subset[samples.item_indices]
    rows = (masks.training & in_subset, masks.test & in_subset)
    fold = Fold.from_rows(masks.index, task, labelled, rows, trials, excluded_keys)
    regimes = None if masks.regimes is None else masks.regimes[rows[1]]
    return replace(fold, test_rows=fold.test_rows.assign(regime=regimes))


def _select_subset(
    task: Task, protocol: EvaluationProtocol, recorded_items: int | None, seed: int
) -> MaskedTask:
    task = _hide_gaze(task, recorded_items, seed) if protocol.subset else task
    has_gaze = task.samples.item_has_gaze
    subset = {"d2": has_gaze, "d3": ~has_gaze}.get(protocol.subset or "", np.ones_like(has_gaze))
    if not subset.any():
        raise AskanceError(
            f"{protocol} is the items of {task.corpus} with no gaze, and all have some. "
            "Set the experiment's recorded_items to hide the others'"
        )
    return task, subset


def _hide_gaze(task: Task, item_count: int | None, seed: int) -> Task:
    """Keep the gaze of `item_count` items. The others get as many empty rows, for equal weight."""
    items = task.items[task.samples.item_has_gaze]
    if len(items) < (item_count or 1):
        raise AskanceError(
            f"{task.corpus} has recorded gaze on {len(items)} items, "
            f"and @d1, @d2 and @d3 need it on {item_count or 'some'}"
        )
    if item_count is not None:
        items = items[sample_stratified(items, items["id"], item_count / len(items), seed)]
    trials = task.trials[task.trials["item"].isin(items["id"])]
    if task.is_by_reader:  # the responses give them their rows
        return replace(task, trials=trials)
    reader_count = int(trials["item"].value_counts().median())
    readers = sorted(trials["reader"].value_counts().index[:reader_count])
    hidden_ids = task.items["id"][~task.items["id"].isin(items["id"])]
    empty = pd.MultiIndex.from_product([hidden_ids, readers], names=["item", "reader"])
    return replace(task, trials=pd.concat([trials, empty.to_frame()], ignore_index=True))


def _list_test_items(
    task: Task,
    settings: FoldSettings,
    protocol: EvaluationProtocol,
    subset: np.ndarray,
    test_share: float,
) -> list[np.ndarray]:
    items = task.items
    match protocol.held_out:
        case None | "unseen_reader":
            return [(items["fold"] == index).to_numpy() for index in range(settings.count)]
        case "split":
            is_test, keys = np.zeros_like(subset), task.labelled_samples.groups[subset]
            is_test[subset] = sample_stratified(items[subset], keys, test_share, settings.seed)
            return [is_test]
        case "given_split":
            if items["split"].isna().any():
                raise AskanceError(
                    f"@given_split needs {task.corpus} to name columns.split or trial_folds"
                )
            return [(items["split"] == "test").to_numpy()]
        case "unseen_group":
            groups = items["group"]
            if groups.isna().any() or groups.nunique() < 2:
                raise AskanceError(
                    f"@unseen_group needs a group for every item of {task.corpus}, and two or "
                    "more groups"
                )
            splits = GroupKFold(min(groups.nunique(), settings.count)).split(groups, groups=groups)
            return [np.isin(np.arange(len(groups)), test) for _, test in splits]
        case _:  # a transfer, whose source has the fold -1
            return [(items["fold"] >= 0).to_numpy()]


def _split_by_item(index: int, labelled: TrainingSet, is_test: np.ndarray) -> _RowMasks:
    is_training = ~np.isin(labelled.groups, labelled.groups[is_test])
    rows = labelled.samples.item_indices
    return _RowMasks(index, is_training[rows], is_test[rows])


def _hold_out_readers(
    task: Task, partitions: list[_RowMasks], settings: FoldSettings
) -> Iterator[_RowMasks]:
    """Pair each fold of items with one of readers or, for a label of readers, with every one."""
    readers = task.samples.rows["reader"]
    has_reader, folds = readers.notna().to_numpy(), np.full(len(readers), -1)
    if (count := readers.nunique()) < 2:
        raise AskanceError(f"@unseen_reader needs two readers; got {count} in {task.corpus}")
    known = (readers.to_numpy()[has_reader], task.labelled_samples.row_targets[has_reader])
    folds[has_reader] = assign_reader_folds(*known, settings.count, settings.seed)
    fold_count = min(count, settings.count)
    for masks in partitions:
        for fold in range(fold_count) if task.is_label_of_readers else [masks.index % fold_count]:
            training, test = (
                masks.training & has_reader & (folds != fold),
                masks.test & (folds == fold),
            )
            yield _RowMasks(fold if task.is_label_of_readers else masks.index, training, test)


def _split_by_trial(task: Task) -> list[_RowMasks]:
    trials, partitions = task.samples.rows[["item", "reader"]], []
    for index, rows in unnest_rows(task.items, TRIAL_FOLDS).groupby("fold"):
        regimes = trials.merge(rows, how="left")["regime"].fillna("")
        training, test = (regimes.str.startswith(role).to_numpy() for role in ("train", "test"))
        names = regimes.str.removeprefix("test").str.strip("_ ")
        partitions.append(_RowMasks(index, training, test, names))
    return partitions


def _validate_classes(fold: Fold, protocol: EvaluationProtocol) -> None:
    task, split = fold.task, fold.split
    if len(missing := np.setdiff1d(task.classes, task.classes[split.training_set.targets])):
        groups = format_list(split.samples.items["group"][~split.training_mask].unique())
        held_out = groups if protocol.held_out == "unseen_group" else f"fold {split.index}"
        hint = ". @d2 keeps only items with gaze, so each class needs some in two or more folds"
        hint *= protocol.subset == "d2"
        if task.is_label_of_readers:
            hint += ". A label of readers needs two or more of each class. Bin it if it is a score"
        elif protocol.held_out == "given_split":
            hint += ". Correct the split, which trains on no copy or version of a test text"
        raise AskanceError(
            f"{task.corpus}{protocol} cannot be run: without {held_out}, no training item has the "
            f"{task.label} class {format_list(missing)}{hint}"
        )
