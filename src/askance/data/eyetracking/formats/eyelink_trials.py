"""Division of an EyeLink log into trials, with their variables and areas."""

import re

import numpy as np
import pandas as pd

from askance.core.config.corpora import TableFormatSettings
from askance.core.errors import AskanceError
from askance.data.eyetracking.boxes import EDGES
from askance.data.eyetracking.characters import pool_characters
from askance.data.eyetracking.formats.eyelink_log import CHARACTER_REGION, EyeLinkLog
from askance.data.eyetracking.formats.ias import get_nested_path
from askance.data.eyetracking.recording import NO_AREAS

# The TRIALID of UMass EyeTrack, such as E2I28D0.
EYETRACK_ID = re.compile(
    r"^(?P<trial_type>[A-Z])(?P<condition>\d+)I(?P<item_number>\d+)D(?P<screen>\d+)$"
)
_ONSET_TOLERANCE_MS = 100


def find_trials(log: EyeLinkLog, settings: TableFormatSettings) -> pd.DataFrame:
    """Return the trials of `log`, indexed from 0.

    A trial opens at `first_row`, closes at any `end_row`, and has the gaze from the time `start` to
    just before `end`. Either time is null if the trial lacks the message that `settings` names.
    """
    for key in ("trial_start", "trial_end"):
        if (message := getattr(settings, key)) and not log.markers[key]:
            raise AskanceError(
                f"{log.path}: {key} must be the first words of a message; got {message!r}"
            )
    start_marker = next(
        (name for name in ("TRIALID", "trial_start", "START") if log.markers[name]), None
    )
    if start_marker is None:
        raise AskanceError(f"{log.path} has no TRIALID or START. Set trial_start to a message")
    trials = pd.DataFrame(log.markers[start_marker], columns=["first_row", "start", "TRIALID"])
    if len(rows := trials["first_row"][trials["start"].diff() < 0]):
        raise AskanceError(
            f"{log.path}, row {rows.iloc[0]}: the clock restarts, so this is another session. "
            "Give each session a file of its own"
        )
    last_rows = trials["first_row"].shift(-1).fillna(np.inf) - 1
    limits = trials["start"].shift(-1).fillna(np.inf)

    def find_first(name: str, first_rows: pd.Series) -> pd.DataFrame:
        markers = pd.DataFrame(log.markers[name], columns=["row", "time", ""])[["row", "time"]]
        found = markers.reindex(np.searchsorted(markers["row"], first_rows)).astype(float)
        return found.set_axis(trials.index).where(lambda table: table["row"] <= last_rows)

    start_rows = trials["first_row"]
    if settings.trial_start:
        starts = find_first("trial_start", start_rows)
        trials["start"], start_rows = starts["time"], starts["row"].fillna(np.inf)
    end_marker = (
        "trial_end"
        if settings.trial_end
        else "TRIAL_RESULT"
        if start_marker == "TRIALID"
        else "END"
    )
    ends = find_first(end_marker, start_rows)
    trials["end"] = ends["time"] if settings.trial_end else ends["time"].fillna(limits)
    if len(log.markers["START"]) > len(log.markers["END"]) > 0:  # the last recording was cut short
        is_cut = np.isinf(trials["end"]) & (log.markers["START"][-1] > log.markers["END"][-1])
        trials["end"] = trials["end"].mask(is_cut)
    trials["end_row"] = ends["row"]
    return trials


def clip_fixations(fixations: pd.DataFrame, trials: pd.DataFrame) -> pd.DataFrame:
    """Return the part of each of `fixations` that lies in one of `trials`, with that `trial`."""
    fixations = fixations.sort_values("start", kind="stable")
    starts = fixations["start"].to_numpy()
    ends = starts + fixations["duration_ms"].to_numpy()
    firsts = np.searchsorted(np.maximum.accumulate(ends), trials["start"], side="right")
    counts = np.maximum(np.searchsorted(starts, trials["end"]) - firsts, 0)
    indices = np.arange(counts.sum()) + np.repeat(firsts - counts.cumsum() + counts, counts)
    windows = trials.loc[trials.index.repeat(counts), ["start", "end"]]
    starts = np.maximum(starts[indices], windows["start"].to_numpy())
    ends = np.minimum(ends[indices], windows["end"].to_numpy())
    clipped = fixations.iloc[indices].drop(columns="end")
    clipped = clipped.assign(trial=windows.index, start=starts, duration_ms=ends - starts)
    return clipped[ends > starts]


def collect_variables(log: EyeLinkLog, trials: pd.DataFrame) -> pd.DataFrame:
    """Return each trial's `TRIALID`, its EyeTrack parts, and its variables' last values."""
    records = pd.DataFrame(log.variables, columns=["row", "name", "value"])
    records = _assign_trials(records, records["name"], trials).drop_duplicates(
        ["trial", "name"], keep="last"
    )
    variables = records.pivot(index="trial", columns="name", values="value").reindex(trials.index)
    parts = trials["TRIALID"].str.extract(EYETRACK_ID).dropna(axis=1, how="all")
    defaults = parts.assign(TRIALID=trials["TRIALID"]).drop(columns=variables, errors="ignore")
    return variables.join(defaults)


def collect_areas(log: EyeLinkLog, trials: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
    """Return the word boxes of `trials`, and for each trial that has none to use, the reason."""
    areas = log.get_areas()
    areas = _assign_trials(areas, areas["source"], trials)
    areas = areas[areas["source"] == areas.groupby("trial")["source"].transform("min")]
    areas = _select_displayed_areas(areas, trials).drop_duplicates(
        ["trial", "area", *EDGES, "label"]
    )
    errors = pd.Series(f"{log.path} {NO_AREAS}", trials.index).mask(
        trials.index.isin(areas["trial"])
    )
    repeated = areas[areas.duplicated(["trial", "area"])].drop_duplicates("trial")
    for trial, row in repeated[["trial", "row"]].astype(int).to_numpy():
        errors[trial] = (
            f"{log.path}, row {row}: the trial's areas are defined again, for another screen. "
            "Set trial_start and trial_end to the messages around the text, or add word boxes"
        )
    for trial, name in areas.loc[areas["area"].isna(), ["trial", "label"]].to_numpy():
        errors[trial] = (
            f"{log.path} takes its areas from {name}, which does not exist. Put that file at "
            f"{log.path.parent / get_nested_path(name)}, or add word boxes"
        )
    areas = areas[areas["trial"].map(errors).isna()].astype({"row": int}).set_index("row")
    is_character = areas["source"] == CHARACTER_REGION
    areas = areas.rename(columns={"trial": "trial_name"})[["trial_name", "area", *EDGES, "label"]]
    tables = [areas[~is_character].rename(columns={"label": "word_text"})]
    if is_character.any():
        characters = areas[is_character].rename(columns={"label": "character"})
        tables.append(pool_characters(characters.drop(columns="area"), log.path))
    areas = pd.concat(tables).rename(columns={"trial_name": "trial"})
    is_labelled = (areas["word_text"] != "").groupby(areas["trial"]).transform("any")
    return areas.assign(word_text=areas["word_text"].where(is_labelled)), errors


def _assign_trials(records: pd.DataFrame, groups: pd.Series, trials: pd.DataFrame) -> pd.DataFrame:
    """Return `records` with the `trial` of each `row`, among all `trials` of a log.

    A record between two trials belongs to the earlier, unless those of its entry in `groups`
    come before the first trial and neither within any nor after the last.
    """
    positions = np.searchsorted(trials["first_row"], records["row"], side="right") - 1

    def is_true_in_group(mask: np.ndarray) -> np.ndarray:
        return groups.isin(groups[mask]).to_numpy()

    is_within = (positions >= 0) & (
        records["row"].to_numpy() < trials["end_row"].to_numpy()[positions]
    )
    is_early = is_true_in_group(positions < 0) & ~is_true_in_group(is_within)
    is_late = is_true_in_group(positions == len(trials) - 1)
    positions += is_early & ~is_late
    # Only with TRIALID does Data Viewer's rule settle records that fit both layouts.
    is_ambiguous = is_early & is_late & (trials["TRIALID"] == "").all()
    return records.assign(trial=positions)[(positions >= 0) & ~is_ambiguous]


def _select_displayed_areas(areas: pd.DataFrame, trials: pd.DataFrame) -> pd.DataFrame:
    """Drop the areas of screens that follow a trial's end, or that its first screen replaces."""
    trial = areas["trial"]
    starts_screen = (areas["area"].diff() <= 0) | (areas["starts_file"] == 1) | (trial.diff() != 0)
    times = areas["time"].groupby(starts_screen.cumsum()).transform("first")
    delays = times - trial.map(trials["start"])
    is_late = times >= trial.map(trials["end"])
    is_late &= (~is_late).groupby(trial).transform("any")
    is_at_onset = delays.abs() <= _ONSET_TOLERANCE_MS
    is_replaced = (delays < -_ONSET_TOLERANCE_MS) & is_at_onset.groupby(trial).transform("any")
    return areas[~(is_late | is_replaced)]
