"""Selection of one eye's fixations from a table of events."""

import re
from dataclasses import replace

import pandas as pd

from askance.core.errors import AskanceError, format_list
from askance.data.eyetracking.export import TrackerExport
from askance.data.eyetracking.recording import TRIAL_KEYS
from askance.data.tabular.cells import is_missing

# With any suffix that names an eye or an algorithm, as in `Fixation L` or `fixation_ivt`.
_FIXATION = r"(?:e?fix|fixations?|visual intake)(?:[\W_].*)?"
EVENT_NAME = re.compile(
    rf"{_FIXATION}|(?:e?sacc?|(?:micro)?saccades?|e?blinks?|unclassified|eyesnotfound)(?:[\W_].*)?",
    re.IGNORECASE,
)
_EYES = {
    **dict.fromkeys(("l", "left", "left eye", "lefteye", "left_eye", "os"), "left"),
    **dict.fromkeys(("r", "right", "right eye", "righteye", "right_eye", "od"), "right"),
}


def is_event_column(cells: pd.Series) -> bool:
    """Return whether most of the text `cells` name a kind of event.

    A quarter suffices if the column is named after events, since the rest may be in any language.
    """
    counts = cells[~is_missing(cells)].value_counts()
    fraction = 1 / 4 if "event" in str(cells.name).lower() else 1 / 2
    event_count = sum(n for name, n in counts.items() if EVENT_NAME.fullmatch(name))
    return event_count > fraction * counts.sum()


def find_fixations(events: pd.Series, source: str) -> pd.Series:
    """Return a mask of the `events` that are fixations. An error names the column as `source`."""
    names = events.unique()
    if not (matches := [name for name in names if re.fullmatch(f"{_FIXATION}|f", name.lower())]):
        raise AskanceError(
            f"{source} has no fixations; got {format_list(names)}. Write `fixation` for them in "
            "that column, or leave out the file"
        )
    return events.isin(matches)


def select_eye(export: TrackerExport, eye: str | None) -> TrackerExport:
    """Keep the fixations of `eye` in binocular trials, and all those of monocular trials."""
    if "eye" not in export.rows:
        return export
    names = export.rows["eye"].str.lower()
    export = replace(export, rows=export.rows.drop(columns="eye"))
    keys = [export.rows[key] for key in export.rows.filter(TRIAL_KEYS)]
    if not keys or names.nunique() < 2:
        return export
    eyes = names.map(_EYES).fillna(names.mask(is_missing(names)))
    is_binocular = eyes.groupby(keys, dropna=False).transform("nunique") > 1
    if is_binocular.any() and (eye is None or not names[is_binocular].isin(_EYES).all()):
        raise AskanceError(
            f"{export.path}, row {is_binocular.idxmax()}: this trial has fixations of both eyes, "
            "which would count twice. Set eye=left or eye=right, and code them as L and R, or left "
            f"and right; got {format_list(names.unique())}"
        )
    return export.drop_rows(is_binocular & (eyes != eye), "fixations_of_other_eye")
