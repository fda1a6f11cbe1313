"""Data exports of Tobii Pro Lab and Tobii Studio, which repeat an event on each of its samples."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from askance.core.errors import AskanceError
from askance.data.eyetracking.columns import KEY_ROLES, STIMULUS_NAMES, resolve_columns
from askance.data.eyetracking.export import FILE_NAME, GazeFile, TrackerExport, TrackerFormat
from askance.data.tabular.cells import parse_numbers
from askance.data.tabular.reader import normalize_column_name

# Pro Lab's names, then Studio's. Any may be followed by one of `_UNITS`.
_NAMES = {
    "reader": ("Participant name", "ParticipantName", *KEY_ROLES["reader"]),
    "recording": ("Recording name", "RecordingName"),
    "item": (*STIMULUS_NAMES, "StimuliName", *KEY_ROLES["item"]),
    "time": ("Recording timestamp", "RecordingTimestamp", "Timestamp"),
    "sensor": ("Sensor",),
    "marker": ("Event",),
    "event": ("Eye movement type", "GazeEventType"),
    "order": ("Eye movement type index", "FixationIndex"),
    "duration": (
        *("Gaze event duration", "Eye movement event duration"),
        *("GazeEventDuration", "FixationDuration"),
    ),
    "x": ("Fixation point X", "FixationPointX", "MappedFixationPointX"),
    "y": ("Fixation point Y", "FixationPointY", "MappedFixationPointY"),
}
_UNITS = ("", " [ms]", " [\u03bcs]", " [DACS px]", " [MCS px]", " (MCSpx)")
_ROLES = {
    role: tuple(name + unit for name in names for unit in _UNITS) for role, names in _NAMES.items()
}
_MAX_MARKER_ROWS = 2  # more consecutive rows without a stimulus are a blank screen
_SIGNATURES = (
    *("Gaze event duration", "Eye movement event duration", "Eye movement type index"),
    *("GazeEventDuration", "MappedFixationPointX"),
)
_EXPORT_HINT = (
    "Export the columns Participant name and Recording name, or a file for each recording"
)


def _read_file(file: GazeFile) -> list[TrackerExport]:
    columns = resolve_columns(file.table, _ROLES, file.overrides, None)
    # Pro Lab's index also numbers the other kinds of event.
    required = {"order", "duration"} | (
        set() if file.table.find_column("FixationIndex") else {"event"}
    )
    if not required <= set(columns):
        raise AskanceError(
            f"{file.path} has a row for each sample, and needs the columns Eye movement type, Eye "
            "movement type index and Gaze event duration to find its fixations. Export those too"
        )
    samples = _read_samples(file, columns)
    is_fixation = (
        samples["event"].str.lower() == "fixation" if "event" in samples else samples["order"] != ""
    )
    events = samples[~is_fixation & (samples["order"] != "")].filter(["session", "event", "order"])
    removed = {"events_other_than_fixations": len(events.drop_duplicates())} if len(events) else {}
    if (samples := samples[is_fixation]).empty:
        raise AskanceError(f"{file.path} has no fixations. Export it with a fixation filter")
    by_fixation = samples.groupby(["session", "order"])["trial_name"]
    by_part = samples.groupby(["session", "order", "trial_name"])["trial_name"]
    # A fixation that spans two stimuli is divided between them.
    shares = by_part.transform("size") / by_fixation.transform("size")
    is_first = by_part.cumcount() == 0
    values = samples.filter(["session", "order", "duration"]).drop_duplicates()
    if (conflicts := values.duplicated(["session", "order"])).any():
        raise AskanceError(
            f"{file.path}, row {conflicts.idxmax()}: an earlier fixation has the same index. "
            + _EXPORT_HINT
        )
    rows = samples[is_first].drop(columns=["session", "event"], errors="ignore")
    for role in rows.filter(["order", "duration", "x", "y"]):
        rows[role] = parse_numbers(rows[role].rename(columns[role]), file.path)
    scale = 0.001 if re.search("[\u03bc\u00b5]s", columns["duration"]) else 1
    durations = (rows.pop("duration") * shares[is_first] * scale).round(1)
    rows = rows.assign(duration_ms=durations, area=np.nan, unassigned=True)
    export = TrackerExport(file.path, "fixations", columns, rows, removed=removed)
    if "item" in rows:
        export = export.drop_rows(rows["item"].isin(["", "No media"]), "fixations_outside_trials")
    return [replace(export, rows=export.rows.astype({"trial_name": "str"}))]


def _read_samples(file: GazeFile, columns: dict[str, str]) -> pd.DataFrame:
    """Return the gaze samples, with a `session` and a `trial_name` for each run of one stimulus."""
    cells = file.table.read(columns | file.find_variables(file.table))
    if "sensor" in cells:
        cells = cells[cells.pop("sensor") == "Eye Tracker"]
    if "marker" in cells:
        cells = cells[cells.pop("marker") == ""]
    file.assign_file_name(file.table, columns, cells)
    if "reader" not in cells and "recording" in cells:
        cells["reader"], columns["reader"] = cells["recording"], columns["recording"]
    elif "reader" not in cells:
        cells["reader"], columns["reader"] = file.path.stem, FILE_NAME
    if "item" in cells:  # without the columns above, a key press is a row with no stimulus
        is_blank = cells["item"] == ""
        run_lengths = is_blank.groupby((~is_blank).cumsum()).transform("sum")
        cells = cells[~is_blank | (run_lengths > _MAX_MARKER_ROWS)]
    sessions = cells.groupby(list(cells.filter(["reader", "recording"])), sort=False).ngroup()
    if "time" in cells:
        times = parse_numbers(cells["time"].rename(columns["time"]), file.path)
        if (is_earlier := times.groupby(sessions).diff() < 0).any():
            raise AskanceError(
                f"{file.path}, row {is_earlier.idxmax()}: the time is earlier than in the row "
                f"before. Sort the rows by time. If this is another recording: {_EXPORT_HINT}"
            )
    stimuli = cells.get("item", pd.Series("stimulus", cells.index)).replace("", np.nan)
    starts_trial = stimuli.notna() & (stimuli != stimuli.groupby(sessions).shift())
    trials = starts_trial.groupby(cells["reader"]).cumsum().where(stimuli.notna(), 0)
    cells = cells.drop(columns=["recording", "time"], errors="ignore")
    return cells.assign(session=sessions, trial_name=trials)


def _matches(file: GazeFile) -> bool:
    # A table that was derived from an export has a row for each fixation.
    if any(
        file.table.find_column(file.overrides.get(role) or role) for role in ("word", "duration")
    ):
        return False
    signatures = tuple(map(normalize_column_name, _SIGNATURES))
    return any(normalize_column_name(name).startswith(signatures) for name in file.table.header)


FORMAT = TrackerFormat(_matches, _read_file)
