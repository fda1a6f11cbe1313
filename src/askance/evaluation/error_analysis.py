"""How gaze changes a system's predictions, by item and by the number of readers."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from askance.core.config.evaluation import CompareSettings
from askance.core.system import SystemSpec, get_references, is_baseline
from askance.evaluation.classification import estimate_macro_f1
from askance.evaluation.comparison import (
    KEY_COLUMNS,
    ComparableRuns,
    Row,
    build_estimate_row,
    pair_by_seed,
)

_PERMUTATION_COUNT = 10
_MAX_POINT_COUNT = 12


def find_changed_items(tasks: ComparableRuns) -> pd.DataFrame:
    """Return each item's accuracy in `tasks`, over seeds and readers, with gaze and without.

    An item is `fixed` if its accuracy is above 0.5 with gaze and below 0.5 without, and `broken`
    in the reverse case.
    """
    tables = [pd.DataFrame(columns=[*KEY_COLUMNS, "item", "with_gaze", "without_gaze"])]
    for key, with_gaze, without_gaze in _pair_runs(tasks):
        accuracies = {
            column: (rows["predicted"] == rows["gold"]).groupby(rows["item"], sort=False).mean()
            for column, rows in (("with_gaze", with_gaze), ("without_gaze", without_gaze))
        }
        tables.append(pd.DataFrame(accuracies).reset_index().assign(**key))
    table = pd.concat(tables, ignore_index=True)
    after, before = table["with_gaze"], table["without_gaze"]
    return table.assign(fixed=(after > 0.5) & (before < 0.5), broken=(after < 0.5) & (before > 0.5))


def count_errors(changed: pd.DataFrame, items: pd.DataFrame) -> pd.DataFrame:
    """Count the fixed and broken rows of `changed`: overall, by sarcasm type and by group.

    Args:
        changed: The result of `find_changed_items`.
        items: The `corpus`, `id`, `sarcasm_type` and `group` of every item.
    """
    table = changed.merge(items.rename(columns={"id": "item"})).assign(all="all")
    melted = table.melt([*KEY_COLUMNS, "fixed", "broken"], ["all", "sarcasm_type", "group"], "by")
    counts = melted.groupby([*KEY_COLUMNS, "by", "value"], sort=False, as_index=False)
    return counts.agg(items=("fixed", "size"), fixed=("fixed", "sum"), broken=("broken", "sum"))


def compute_gain_by_reader_count(tasks: ComparableRuns, settings: CompareSettings) -> pd.DataFrame:
    """Return the gain in item-level macro-F1 from averaging several readers' probabilities.

    Args:
        tasks: The out-of-fold predictions, from `group_comparable_runs`.
        settings: The bootstrap. Its seed also samples the readers.
    """
    gains = []
    for key, with_gaze, without_gaze in _pair_runs(tasks):
        system = SystemSpec.parse(key["system"])
        has_reader_labels = with_gaze.groupby("item")["gold"].nunique().max() > 1
        is_by_trial = system.reads_recorded_gaze and not system.protocol.reader_mean
        if system.imputes_gaze or not is_by_trial or has_reader_labels:
            continue
        reference = estimate_macro_f1(_select_items(without_gaze), settings)
        for count, rows in _sample_ensembles(with_gaze, settings.seed):
            gain = estimate_macro_f1(rows, settings).subtract(reference)
            gains.append(key | {"readers": count} | build_estimate_row("macro_f1", gain, settings))
    return pd.DataFrame(gains, columns=[*KEY_COLUMNS, "readers", "value", "low", "high"])


def _pair_runs(tasks: ComparableRuns) -> Iterator[tuple[Row, pd.DataFrame, pd.DataFrame]]:
    for task, runs in tasks:
        for system, rows in runs.items():
            reference = (references := get_references(system)) and references.without_gaze
            if reference and reference in runs and not is_baseline(reference):
                key = dict(zip(KEY_COLUMNS, (*task, system), strict=True))
                yield key, *pair_by_seed(rows, runs[reference])


def _select_items(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.drop_duplicates(["seed", "item"]).filter(
        ["seed", "item", "cluster", "gold", "predicted"]
    )


def _sample_ensembles(rows: pd.DataFrame, seed: int) -> Iterator[tuple[int, pd.DataFrame]]:
    """Yield reader counts with their predictions. An item with fewer readers uses all of them."""
    rng, probabilities = np.random.default_rng(seed), np.stack(rows["probabilities"])
    groups = rows.groupby(["seed", "item"], sort=False).ngroup().to_numpy()
    cases = _select_items(rows)
    # Each column is a random permutation of every item's readers.
    ranks = pd.DataFrame(rng.random((len(rows), _PERMUTATION_COUNT))).groupby(groups).rank()
    classes = np.array(rows["classes"].iloc[0])
    max_readers = int(np.bincount(groups).max())
    counts = np.linspace(1, max_readers, min(max_readers, _MAX_POINT_COUNT))
    for count in np.unique(counts.round()).astype(int):
        totals = np.zeros((len(cases), _PERMUTATION_COUNT, len(classes)))
        np.add.at(totals, groups, (ranks <= count).to_numpy()[..., None] * probabilities[:, None])
        repeated = cases.iloc[np.arange(len(cases)).repeat(_PERMUTATION_COUNT)]
        yield count, repeated.assign(predicted=classes[totals.argmax(axis=2).ravel()])
