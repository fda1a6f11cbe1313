"""The check that every export passes, whatever its format: rows are distinct, and in order."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from askance.core.config.corpora import TableFormatSettings
from askance.core.errors import AskanceError
from askance.data.eyetracking.exclusions import find_listed_trials
from askance.data.eyetracking.export import TrackerExport
from askance.data.eyetracking.recording import format_trial_names

_MIN_MS, _MAX_MS = 1, 60_000
_MIN_MEDIAN_MS, _MAX_MEDIAN_MS = 10, 10_000
_TOLERATED_COUNT, _TOLERATED_FRACTION = 2, 0.05  # of a reader's durations that are impossible
_ROUNDING_MS = 20  # one sample at 50 Hz
_MAX_SACCADE_MS = 60
_TRIAL_HINT = "if that is another trial, set gaze_columns.trial to a column that tells them apart"
_EVENT_HINT = (
    "Set gaze_columns.event to the column that names each event, or delete the other events. "
    "If all rows are fixations, set gaze_columns.event=null"
)


@dataclass(frozen=True)
class _Table:
    """An `export` whose rows have a `trial`, which indexes `trials` and the mask `is_excluded`."""

    export: TrackerExport
    trials: pd.DataFrame
    is_excluded: np.ndarray

    @property
    def rows(self) -> pd.DataFrame:
        return self.export.rows

    @property
    def readers(self) -> np.ndarray:
        return pd.factorize(self.trials["reader"])[0][self.rows["trial"]]

    @property
    def follows_in_trial(self) -> np.ndarray:
        return np.diff(self.rows["trial"], prepend=-1) == 0

    def sort_rows(self, *keys: str) -> Self:
        rows = self.rows.sort_values(["trial", *keys], kind="stable")
        return replace(self, export=replace(self.export, rows=rows))

    def drop_rows(self, mask: pd.Series, reason: str) -> Self:
        return replace(self, export=self.export.drop_rows(mask, reason))

    def reject_rows(self, mask: pd.Series, problem: str, values: pd.Series | None = None) -> None:
        """Raise for the first row of `mask`, with its `{trial}` and `{value}` in `problem`."""
        mask = np.asarray(mask) & ~self.is_excluded[self.rows["trial"]]
        if mask.any():
            index = mask.argmax()
            [trial] = format_trial_names(self.trials.loc[[self.rows["trial"].iloc[index]]])
            value = None if values is None else values.iloc[index]
            problem = problem.format(trial=trial, value=value)
            raise AskanceError(f"{self.export.path}, row {self.rows.index[index]}{problem}")


def validate_export(
    export: TrackerExport, trials: pd.DataFrame, settings: TableFormatSettings
) -> TrackerExport:
    """Return `export` sorted by trial and then by time or area, or raise the cause of its fault.

    Args:
        export: An export whose rows have a `trial`.
        trials: The keys and variables of each trial.
        settings: Trials in `exclude.trials` are not checked, so that a user can leave them out.
    """
    table = _Table(export, trials, find_listed_trials(settings.exclude.trials, trials).to_numpy())
    excludes_rereadings = settings.exclude.rereadings and "item" in trials
    if export.kind == "fixations":
        table = _validate_durations(table, settings.time_unit)
        table = _validate_sequence(table, excludes_rereadings)
    elif export.kind == "areas":
        table = _validate_areas(table, excludes_rereadings, settings.first_word or 0)
    else:
        problem = f" repeats an earlier row of {{trial}}. Delete it or, {_TRIAL_HINT}"
        table.reject_rows(table.rows.duplicated("trial"), problem)
    rows = table.rows.drop(columns=["order", "start", "end"], errors="ignore")
    return replace(table.export, rows=rows)


def _validate_durations(table: _Table, time_unit: str) -> _Table:
    ms, readers = table.rows["duration_ms"], table.readers
    medians = ms.where(ms > 0).groupby(readers).transform("median")
    table.reject_rows(
        (medians < _MIN_MEDIAN_MS) | (medians > _MAX_MEDIAN_MS),
        f", {{trial}}: this reader's median fixation lasts {{value:g}} ms, outside "
        f"{_MIN_MEDIAN_MS} to {_MAX_MEDIAN_MS} ms. Give every reader's times in one unit, and set "
        f"time_unit to ms, s or us; got {time_unit}",
        medians,
    )
    if not (is_impossible := ~ms.between(_MIN_MS, _MAX_MS)).any():
        return table
    counts, sizes = np.bincount(readers, is_impossible), np.bincount(readers)
    is_frequent = counts > np.maximum(_TOLERATED_FRACTION * sizes, _TOLERATED_COUNT)
    table.reject_rows(
        is_impossible & (is_frequent | (counts == sizes))[readers],
        f", {{trial}}: the duration is missing or outside {_MIN_MS} to {_MAX_MS} ms, as are many "
        "of this reader's; got {value:g}. Correct or delete those rows",
        ms,
    )
    return table.drop_rows(is_impossible, "fixations_with_impossible_durations")


def _validate_sequence(table: _Table, excludes_rereadings: bool) -> _Table:
    present = list(table.rows.filter(["start", "order"]))
    keys = [name for name in present if table.rows[name].notna().all()] or present
    for name in keys[:1]:
        problem = f": the {name} is empty, so the order of {{trial}} is unknown. Fill it in or, "
        remedy = f"if the rows are in time order, set gaze_columns.{name}=null"
        table.reject_rows(table.rows[name].isna(), problem + remedy)
    is_rereading = _find_rereadings(table, None)
    if keys:
        # Row order counts only in a file that is in time order, with few trials interrupted.
        trial, times = table.rows["trial"], table.rows[keys[0]]
        is_ordered = (~table.follows_in_trial).sum() <= 1.5 * trial.nunique()
        is_rereading &= (
            is_rereading.any() and is_ordered and not (times.groupby(trial).diff() <= 0).any()
        )
        is_rereading |= _find_rereadings(table, keys[0])
    if excludes_rereadings:
        table = table.drop_rows(is_rereading, "fixations_of_rereadings")
    else:
        table.reject_rows(
            is_rereading,
            ": {trial} occurs again after another trial. Set exclude.rereadings=true to keep an "
            f"item's first reading or, {_TRIAL_HINT}",
        )
    table = table.sort_rows(*keys[:1])
    rows, follows = table.rows, table.follows_in_trial
    causes = (
        "If the rows are two eyes, set eye=left and gaze_columns.eye. If they are samples or "
        f"copies, keep one row for each fixation. Or, {_TRIAL_HINT}"
    )
    for name in keys:
        is_repeated = follows & (rows[name].diff() == 0)
        table.reject_rows(is_repeated, f" repeats an earlier row of {{trial}}. {causes}")
    if "start" in rows:
        table.reject_rows(
            follows & _overlaps_previous(rows),
            f": this fixation of {{trial}} overlaps an earlier one in time. {causes}. If start and "
            "duration differ in unit, set gaze_columns.start=null",
        )
    if not keys:
        _reject_copies(table)
    if not table.export.has_event_names:
        _reject_saccades(table)
    return table


def _compute_gaps(rows: pd.DataFrame) -> pd.Series:
    """Return the ms from the end of the previous row to the start of each row."""
    ends = rows["start"] + rows["duration_ms"]
    return rows["start"] - (rows["end"].fillna(ends) if "end" in rows else ends).shift()


def _overlaps_previous(rows: pd.DataFrame) -> pd.Series:
    shorter = np.minimum(rows["duration_ms"], rows["duration_ms"].shift())
    return -_compute_gaps(rows) > np.minimum(shorter / 2, _ROUNDING_MS)


def _find_rereadings(table: _Table, key: str | None) -> np.ndarray:
    """Return a mask of the rows of a trial that its reader came back to after another trial.

    The order is that of the column `key`, or of the rows if it is None.
    """
    readers, rows = table.readers, table.rows.filter(["trial", "order", "start", "end"])
    order = np.lexsort((rows[key], readers) if key else (readers,))
    readers, rows = readers[order], rows.assign(duration_ms=table.rows["duration_ms"]).iloc[order]
    starts_run = np.diff(rows["trial"], prepend=-1) != 0
    is_later = rows["trial"][starts_run].duplicated().to_numpy()[starts_run.cumsum() - 1]
    if key:
        # A clock or an index that restarts in each trial says nothing about the order of trials.
        conflicts = (rows[key].diff() == 0) | (key == "start" and _overlaps_previous(rows))
        conflicts &= np.diff(readers, prepend=-1) == 0
        is_later &= np.bincount(readers, conflicts)[readers] == 0
    mask = np.empty(len(order), bool)
    mask[order] = is_later
    return mask


def _reject_copies(table: _Table) -> None:
    """Without times, some equal neighbours are chance. As many as two eyes would give are not."""
    values = table.rows.filter(["duration_ms", "area", "x", "y"]).to_numpy()
    is_copy = table.follows_in_trial
    is_copy[1:] &= np.isclose(values[1:], values[:-1], rtol=0, equal_nan=True).all(axis=1)
    table.reject_rows(
        is_copy & _is_frequent(table, is_copy, 0.45),
        " equals the row before, as many rows of {trial} do. They seem to be samples or copies. "
        "Keep one row for each fixation or, if they are fixations, set gaze_columns.order",
    )


def _reject_saccades(table: _Table) -> None:
    is_short = (table.rows["duration_ms"] < _MAX_SACCADE_MS).to_numpy()
    table.reject_rows(
        is_short & _is_frequent(table, is_short, 1 / 3),
        f", {{trial}}: a third or more of this reader's rows last under {_MAX_SACCADE_MS} ms, as "
        f"saccades do. {_EVENT_HINT}",
    )
    if "start" in table.rows:
        gaps, follows = _compute_gaps(table.rows).to_numpy(), table.follows_in_trial
        touches = follows & (np.abs(gaps) <= 2)
        # Where fixations leave gaps for their saccades, a row that fills one is a saccade.
        has_gaps = _is_frequent(table, follows & ~touches, 0.1, min_count=1)
        table.reject_rows(
            is_short & touches & np.append(touches[1:], False) & has_gaps,
            ", {trial}: this row fills the gap between two others, as a saccade does. "
            + _EVENT_HINT,
        )


def _is_frequent(
    table: _Table, mask: np.ndarray, fraction: float, min_count: int = 3
) -> np.ndarray:
    """Return for each row whether `mask` holds on at least `fraction` of its reader's rows."""
    readers = table.readers
    counts = np.bincount(readers, mask)
    return (counts >= np.maximum(fraction * np.bincount(readers), min_count))[readers]


def _validate_areas(table: _Table, excludes_rereadings: bool, first_word: int) -> _Table:
    rows = table.rows
    if "area" not in rows:
        if "left" not in rows:
            raise AskanceError(
                f"{table.export.path} does not give the position of each word, and its rows may be "
                "in any order. Export IA_ID, or set gaze_columns.word to a column of word indices"
            )
        boxes = rows.filter(["trial", "left", "top", "right", "bottom", "width", "height"])
        problem = f" repeats an earlier box of {{trial}}. Delete it or, {_TRIAL_HINT}"
        table.reject_rows(boxes.duplicated(), problem)
        rows = rows.assign(area=rows.groupby("trial").cumcount().astype(float) + first_word)
    # A trial without areas has one empty row.
    is_empty = rows["area"].isna()
    problem = ": the word's index is empty, in {trial}. Fill it in, or delete the row"
    table.reject_rows(is_empty & rows.duplicated("trial", keep=False), problem)
    table = replace(table, export=replace(table.export, rows=rows[~is_empty]))
    keys = list(table.rows.filter(["trial", "area", "part"]))
    if (is_repeated := table.rows.duplicated(keys)).any() and excludes_rereadings:
        table = _drop_reread_areas(table, is_repeated)
    table.reject_rows(
        table.rows.duplicated(keys),
        " repeats an earlier row of {trial}. If an item was read twice, set "
        "exclude.rereadings=true. If rows are characters, set gaze_columns.character. Or, "
        + _TRIAL_HINT,
    )
    return table.sort_rows("area")


def _drop_reread_areas(table: _Table, is_repeated: pd.Series) -> _Table:
    """Keep a first reading whose rows precede the second's, and drop interleaved readings."""
    trial = table.rows["trial"]
    is_later = is_repeated.groupby(trial).cummax()
    is_interleaved = (is_later & ~is_repeated).groupby(trial).transform("any")
    table = table.drop_rows(is_interleaved, "areas_of_readings_in_unknown_order")
    return table.drop_rows(is_later[~is_interleaved], "areas_of_rereadings")
