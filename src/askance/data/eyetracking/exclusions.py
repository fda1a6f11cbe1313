"""Removal of the fixations and trials that the `exclude` settings select."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from askance.core.config.corpora import Condition, Exclusions
from askance.core.errors import AskanceError, format_list
from askance.data.eyetracking.recording import VARIABLE_PREFIX, Recording
from askance.data.tabular.cells import normalize_value

_KEY_COLUMNS = {"reader": "reader", "item": "item", "trial": "trial_name"}


def get_condition_variables(exclude: Exclusions) -> set[str]:
    """Return the column names in `exclude.trials`, other than reader, item and trial."""
    return {name for condition in exclude.trials for name in condition} - set(_KEY_COLUMNS)


def exclude_trials(recording: Recording, conditions: Iterable[Condition]) -> Recording:
    """Return `recording` without the trials that match any of `conditions`."""
    if not (masks := [match_condition(condition, recording.trials) for condition in conditions]):
        return recording
    return recording.drop_trials(pd.concat(masks, axis=1).any(axis=1), "listed_trials")


def find_listed_trials(conditions: Iterable[Condition], trials: pd.DataFrame) -> pd.Series:
    """Return a mask of the `trials` that match one of the `conditions` whose columns they have."""
    mask = pd.Series(False, trials.index)
    for condition in conditions:
        if all(_get_column_name(name) in trials for name in condition):
            mask |= match_condition(condition, trials, strict=False)
    return mask


def filter_fixations(recording: Recording, exclude: Exclusions) -> Recording:
    """Filter `recording` by the limits in `exclude`: fixation duration, then count per trial."""
    if not exclude.filters_fixations:
        return recording
    if recording.fixations.empty:
        raise AskanceError("exclude filters fixations, but there are none. Add a fixation report")
    ms, removed = recording.fixations["duration_ms"], dict(recording.removed)
    short, long = ms < (exclude.fixations_under_ms or 0), ms > (exclude.fixations_over_ms or np.inf)
    removed |= {"short_fixations": int(short.sum()), "long_fixations": int(long.sum())}
    recording = replace(recording, fixations=recording.fixations[~(short | long)], removed=removed)
    counts = recording.fixations["trial"].value_counts().reindex(recording.trials.index)
    mask = counts.fillna(0) < max(exclude.trials_under_fixations or 0, 1)
    return recording.drop_trials(mask, "trials_with_few_fixations")


def match_condition(
    condition: Condition, trials: pd.DataFrame, *, strict: bool = True
) -> pd.Series:
    """Return a mask of the rows of `trials` that match every column of `condition`.

    With `strict`, a value that no trial has is an error, since it is probably misspelt.
    """
    mask = pd.Series(True, trials.index)
    for name, values in condition.items():
        if (column := trials.get(_get_column_name(name))) is None:
            raise AskanceError(f"exclude.trials names {name}, which is not a gaze column")
        options = values if isinstance(values, tuple) else (values,)
        column = column.fillna("")
        # Ids that differ only in case are distinct, so an exact match has precedence.
        exact = set(map(str, options)) & set(column) if name in _KEY_COLUMNS else set()
        selected = {normalize_value(text) for text in map(str, options) if text not in exact}
        keys = column.map({value: normalize_value(value) for value in column.unique()})
        if strict and (missing := sorted(selected - set(keys))):
            raise AskanceError(f"exclude.trials: no trial has {name} {format_list(missing)}")
        mask &= keys.isin(selected) | column.isin(exact)
    return mask


def _get_column_name(name: str) -> str:
    return _KEY_COLUMNS.get(name, VARIABLE_PREFIX + name)
