"""Tests of gaze differences between classes, and inter-reader agreement."""

import numpy as np
import pandas as pd
from scipy import stats

from askance.core.tables import RESPONSES_PREFIX, get_label_names, get_responses
from askance.data.folds import compute_group_keys, is_constant_by_reader
from askance.data.measures.trial import get_preferred_measures

POOLED = "all readers"
# Predict and Use's Table 1 calls them average fixation duration and regression path duration.
_TESTED_MEASURES = ("mean_fixation_ms", "mean_go_past_ms")
_COLUMNS = (
    *("label", "measure", "reader", "first", "first_mean", "first_sd"),
    *("second", "second_mean", "second_sd", "t", "hedges_g", "p"),
)


def compute_t_tests(items: pd.DataFrame, trials: pd.DataFrame) -> pd.DataFrame:
    """Return a t-test between the classes of each binary label, per measure: pooled, and by reader.

    `items` supplies the labels, and `trials` the measures per item and reader. The `p_holm` column
    is Holm-corrected over one label's pooled tests, or over its tests by reader.
    """
    tests, groups = [], compute_group_keys(items).set_axis(items["id"])
    for label in dict.fromkeys(get_label_names(items) + get_label_names(items, RESPONSES_PREFIX)):
        responses = get_responses(items, label).dropna(axis=1, how="all")
        if len(classes := sorted(set(responses.get("answer", ())), reverse=True)) != 2:
            continue
        for measure in get_preferred_measures(trials, _TESTED_MEASURES):
            rows = trials[["item", "reader", measure]].dropna().merge(responses)
            rows = rows.assign(value=rows[measure], group=rows["item"].map(groups))
            pooled, is_paired = _pool_readers(rows)
            for reader, part in [(POOLED, pooled), *rows.groupby("reader")]:
                first, second = (part["value"][part["answer"] == name] for name in classes)
                if first.nunique() > 1 and second.nunique() > 1:
                    row = [label, measure, reader, classes[0], first.mean(), first.std()]
                    row += [classes[1], second.mean(), second.std()]
                    if is_paired and part is pooled:
                        t, p = stats.ttest_rel(first, second)
                    else:
                        t, p = stats.ttest_ind(first, second, equal_var=False)
                    tests.append((*row, t, compute_hedges_g(first, second), p))
    table = pd.DataFrame(tests, columns=_COLUMNS)
    families = table.groupby(["label", table["reader"] == POOLED])
    return table.assign(p_holm=families["p"].transform(adjust_p_values))


def _pool_readers(rows: pd.DataFrame) -> tuple[pd.DataFrame, bool]:
    """Return the mean `value` of each independent unit and class, and whether those are paired."""
    by_reader = rows.groupby(["reader", "answer"], as_index=False)["value"].mean()
    if is_constant_by_reader(rows["reader"], rows["answer"]):
        return by_reader, False
    if (rows.groupby("item")["answer"].nunique() > 1).any():  # each reader's own response
        return by_reader[by_reader.duplicated("reader", keep=False)], True
    offsets = rows.groupby("reader")["value"].transform("mean") - rows["value"].mean()
    centred = rows.assign(value=rows["value"] - offsets)
    return centred.groupby(["group", "answer"], as_index=False)["value"].mean(), False


def compute_hedges_g(first: pd.Series, second: pd.Series) -> float:
    """Return the bias-corrected standardized difference of means, `first` minus `second`."""
    dof = len(first) + len(second) - 2
    variance = ((len(first) - 1) * first.var() + (len(second) - 1) * second.var()) / dof
    return (first.mean() - second.mean()) / np.sqrt(variance) * (1 - 3 / (4 * dof - 1))


def adjust_p_values(p: pd.Series) -> pd.Series:
    """Return the p-values `p` after Holm's correction, in their original order."""
    return (p.sort_values() * np.arange(len(p), 0, -1)).cummax().clip(upper=1)[p.index]


def compute_fleiss_kappa(responses: pd.DataFrame) -> float | None:
    """Return Fleiss' kappa of `responses`, a table with `item` and `answer` columns.

    Only items with at least two responses count. The result is None if they have one class or none,
    or if the responses are a label of their `reader`.
    """
    if "reader" in responses and is_constant_by_reader(responses["reader"], responses["answer"]):
        return None
    counts = pd.crosstab(responses["item"], responses["answer"]).to_numpy()
    counts = counts[counts.sum(axis=1) > 1]
    if np.count_nonzero(counts.sum(axis=0)) < 2:
        return None
    sizes = counts.sum(axis=1)
    observed = np.mean((counts * (counts - 1)).sum(axis=1) / (sizes * (sizes - 1)))
    expected = np.sum((counts.sum(axis=0) / counts.sum()) ** 2)
    return float((observed - expected) / (1 - expected))
