"""Detection of a label that is left with one class because trials were excluded."""

import pandas as pd

from askance.core.errors import AskanceError, format_list
from askance.data.corpora.item_table import ItemTable
from askance.data.eyetracking.recording import VARIABLE_PREFIX, Recording, format_trial_names
from askance.data.tabular.cells import match_values, normalize_labels


def validate_remaining_classes(
    table: ItemTable, trials: pd.DataFrame, recording: Recording
) -> None:
    """Raise `AskanceError` if a label's second class is only on excluded trials.

    Args:
        table: The item table, which names the labels.
        trials: All trials, before any exclusion.
        recording: The recording after the exclusions.
    """
    is_kept = trials.index.to_series().isin(recording.trials.index)
    if is_kept.all():
        return
    for label, column in table.labels.items():
        classes = normalize_labels(_get_trial_cells(table, trials, column), table.keep_classes)
        kept = classes[is_kept].dropna().unique()
        lost = classes[~classes.isin(kept)].dropna()
        if len(kept) < 2 <= classes.nunique():
            counts = recording.removed.items()
            reasons = [key.replace("_", " ") for key, count in counts if count]
            raise AskanceError(
                f"label {label} has fewer than two classes, because every trial of class "
                f"{format_list(map(repr, lost.unique()))} was left out: "
                f"{format_list(format_trial_names(trials.loc[lost.index]))}. Excluded: "
                f"{', '.join(reasons)}. Check `exclude` and those trials, or use another label"
            )


def _get_trial_cells(
    table: ItemTable, trials: pd.DataFrame, column: str | tuple[str, ...]
) -> pd.Series:
    if (responses := table.get_responses(column)) is None:
        return trials[f"{VARIABLE_PREFIX}{column}"]
    keys = ["item"] if responses["reader"].isna().all() else ["item", "reader"]
    matched = pd.DataFrame({key: match_values(trials[key], responses[key]) for key in keys})
    return matched.join(responses.set_index(keys)["answer"], on=keys)["answer"]
