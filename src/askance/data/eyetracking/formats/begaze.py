"""SMI BeGaze's two exports of events: a file for each recording, and Event Statistics."""

import re

import pandas as pd

from askance.core.errors import AskanceError
from askance.data.eyetracking.export import GazeFile, TrackerExport, TrackerFormat
from askance.data.eyetracking.formats.table import read_table
from askance.data.tabular.frames import open_frame
from askance.data.tabular.text import read_text

_HEADER = re.compile(r"^Table Header for Fixations:.*\n(Event Type(.).*)", re.MULTILINE)
_SUBJECT = re.compile(r"^Subject:[^\w\n]*(\w.*?)[\s;,]*$", re.MULTILINE)
_STIMULUS = re.compile(r"# Message: (.+\.(?:png|jpe?g|bmp|gif|tiff?|rtf|pdf))\W*$", re.IGNORECASE)
_EVENT_NAMES = {"x": ("Location X",), "y": ("Location Y",), "pupil": ("Avg. Pupil Size X",)}
_STATISTICS_NAMES = {
    "item": ("Stimulus",),
    "event": ("Category",),
    "eye": ("Eye L/R",),
    "start": ("Event Start Trial Time [ms]", "Event Start Raw Time [ms]"),
    "end": ("Event End Trial Time [ms]", "Event End Raw Time [ms]"),
    "duration": ("Event Duration [ms]",),
    "x": ("Fixation Position X [px]", "Visual Intake Position X [px]"),
    "y": ("Fixation Position Y [px]", "Visual Intake Position Y [px]"),
}


def _read_events(file: GazeFile) -> TrackerExport:
    text = read_text(file.path, file.settings.encoding)
    if not (header := _HEADER.search(text)):
        raise AskanceError(f"{file.path} has no header for fixations. Export those events again")
    delimiter = header[2]
    names = header[1].rstrip(delimiter + " ").split(delimiter)
    rows, stimuli, other_count = {}, dict[str, set[str]](), 0
    for number, line in enumerate(text.split("\n"), start=1):
        cells = line.rstrip(delimiter + " ").split(delimiter)
        if line.startswith("Fixation"):
            if len(cells) != len(names):
                raise AskanceError(
                    f"{file.path}, row {number}: {len(cells)} cells, but the header for fixations "
                    f"has {len(names)}. Export the file again, with tabs as separators"
                )
            rows[number] = cells
        elif line.startswith("UserEvent") and (match := _STIMULUS.search(line)):
            stimuli.setdefault(cells[1], set()).add(match[1])
        other_count += line.startswith(("Saccade", "Blink"))
    table = pd.DataFrame(rows.values(), list(rows), names, dtype="str")
    subject = _SUBJECT.search(text)
    table["Subject"] = subject[1] if subject else file.path.stem
    table["Eye"] = table["Event Type"].str.removeprefix("Fixation").str.strip()
    if items := {trial: images.pop() for trial, images in stimuli.items() if len(images) == 1}:
        table["Item"] = table["Trial"].map(items)
    export = read_table(file, open_frame(file.path, table), _EVENT_NAMES, "us")
    export.removed.update({"events_other_than_fixations": other_count} if other_count else {})
    return export


def _read_file(file: GazeFile) -> list[TrackerExport]:
    if b"Table Header for" in file.head:
        export = _read_events(file)
    else:
        export = read_table(file, file.table, _STATISTICS_NAMES, "ms")
    if {"x", "y"} <= set(rows := export.rows):
        rows.loc[(rows["x"] == 0) & (rows["y"] == 0), ["x", "y"]] = None  # tracking was lost
    return [export]


def _matches(file: GazeFile) -> bool:
    return b"Table Header for" in file.head or bool(file.table.find_column("Event Duration [ms]"))


FORMAT = TrackerFormat(_matches, _read_file)
