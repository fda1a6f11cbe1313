"""The probe's gain from gaze with fewer training items, and with the mean of fewer readers."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from askance.core.config.experiments import Experiment
from askance.core.config.params import Params
from askance.core.runtime import Runtime
from askance.core.system import EvaluationProtocol
from askance.core.tables import TRIAL_FOLDS
from askance.data.folds import sample_stratified
from askance.data.store import CorpusStore
from askance.data.task import Task
from askance.evaluation.bootstrap import Estimate
from askance.evaluation.classification import estimate_scores
from askance.evaluation.comparison import CURVE_COLUMNS, build_estimate_row
from askance.evaluation.cross_validation import cross_validate
from askance.evaluation.fold import Fold
from askance.evaluation.probability_metrics import build_log_loss_scorer
from askance.evaluation.splitters import build_folds
from askance.models.factory import PipelineFactory

_FRACTIONS = (1 / 8, 1 / 4, 1 / 2, 1)
_MIN_TRAINING_ITEMS = 20
_Point = tuple[str, int, EvaluationProtocol, list[Fold]]  # an axis and its value, and the folds


def compute_gain_curves(
    params: Params, entry: Experiment, store: CorpusStore, runtime: Runtime
) -> pd.DataFrame:
    """Return the gain in bits of each system of `entry` that reads one reader's recorded gaze.

    The settings are `params`, the tables come from `store`, and any encoder runs on `runtime`.
    """
    task, settings = store.load_task(entry.corpus, entry.label), params.compare
    factory = PipelineFactory(params, store, task, runtime)
    build_pipeline, rows = cache(factory.build_pipeline), []
    list_points = cache(lambda protocol: list(_list_points(task, params, entry, protocol)))
    for system in factory.expand_systems(entry.parse_systems()) if params.probe.curves else ():
        if not system.reads_recorded_gaze or system.shuffled_gaze or system.protocol.reader_mean:
            continue
        key = {"corpus": task.corpus, "label": task.label, "system": str(system)}
        for axis, count, protocol, folds in list_points(system.protocol):
            with_gaze = replace(system, protocol=protocol)
            losses: list[Estimate] = []
            for arm in (system.spec.get_reference(with_gaze), with_gaze):
                predictions = cross_validate(
                    [build_pipeline(arm)], {protocol: folds}, 1
                ).predictions
                losses += estimate_scores(predictions, settings, build_log_loss_scorer).values()
            gain = build_estimate_row("log_loss", losses[1].subtract(losses[0]).negate(), settings)
            rows.append(key | {"axis": axis, "count": count} | gain)
    return pd.DataFrame(rows, columns=CURVE_COLUMNS)


def _list_points(
    task: Task, params: Params, entry: Experiment, protocol: EvaluationProtocol
) -> Iterator[_Point]:
    options, seed = (entry.recorded_items, entry.test_share), params.folds.seed
    all_folds = build_folds(task, params.folds, protocol, *options)
    for fraction in _FRACTIONS:
        folds = [_sample_training_items(fold, fraction, seed) for fold in all_folds]
        sizes = np.array([fold.split.training_set.class_sizes for fold in folds])
        if (count := round(sizes.sum() / len(folds))) >= _MIN_TRAINING_ITEMS and sizes.all():
            yield "training_items", count, protocol, folds
    holds_out_readers = all_folds[0].split.training_set.readers is not None
    if task.is_by_reader or holds_out_readers or TRIAL_FOLDS in task.items:
        return  # their rows have no mean
    draws = pd.Series(np.random.default_rng(seed).random(len(task.trials)), task.trials.index)
    by_item, protocol = draws.groupby(task.trials["item"]), replace(protocol, reader_mean=True)
    ranks, limit = by_item.rank(), int(by_item.size().median())
    for count in sorted({limit, *(2**power for power in range(limit.bit_length()))}):
        sampled = replace(task, trials=task.trials[ranks <= count])
        yield "readers", count, protocol, build_folds(sampled, params.folds, protocol, *options)


def _sample_training_items(fold: Fold, fraction: float, seed: int) -> Fold:
    split, training_set = fold.split, fold.split.training_set
    is_sampled = sample_stratified(training_set.strata, training_set.groups, fraction, seed)
    mask = ~split.training_mask
    mask[split.training_mask] = is_sampled
    split = replace(
        split, samples=split.samples.select_items(mask), training_mask=split.training_mask[mask]
    )
    return replace(fold, split=replace(split, training_set=training_set.select_items(is_sampled)))
