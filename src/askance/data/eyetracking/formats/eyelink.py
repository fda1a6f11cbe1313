"""EyeLink ASC files, as edf2asc writes them."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from askance.core.errors import AskanceError
from askance.data.eyetracking.columns import KEY_ROLES, resolve_columns
from askance.data.eyetracking.export import FILE_NAME, GazeFile, TrackerExport, TrackerFormat
from askance.data.eyetracking.formats.eyelink_log import EyeLinkLog
from askance.data.eyetracking.formats.eyelink_trials import (
    EYETRACK_ID,
    clip_fixations,
    collect_areas,
    collect_variables,
    find_trials,
)
from askance.data.eyetracking.formats.ias import get_nested_path
from askance.data.eyetracking.recording import TRIAL_KEYS
from askance.data.tabular.cells import is_missing
from askance.data.tabular.frames import open_frame

_SIGNATURE = re.compile(rb"^(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?(\*\* [A-Z]|MSG\s+\d|EFIX [LR])", re.M)


def _read_file(file: GazeFile) -> list[TrackerExport]:
    log, settings = EyeLinkLog(file.path, file.settings), file.settings
    if (events := log.get_fixations()).empty:
        raise AskanceError(f"{file.path} has no EFIX row. Convert the EDF file again, with events")
    all_trials = find_trials(log, settings)
    trials = all_trials.dropna(subset=["start", "end"])
    if (fixations := clip_fixations(events, trials)).empty:
        raise AskanceError(
            f"no fixation of {file.path} lies in a trial. Set trial_start and trial_end to the "
            "messages before and after the reading"
        )
    counts = {
        "trials_without_start_or_end": len(all_trials) - len(trials),
        "trials_without_fixations": len(trials) - fixations["trial"].nunique(),
        "fixations_outside_trials": len(events) - fixations.index.nunique(),
        "areas_other_than_rectangles": log.other_shape_count,
    }
    areas, errors = collect_areas(log, all_trials)
    areas = areas[areas["trial"].isin(fixations["trial"])]
    columns, keys = _build_keys(file, collect_variables(log, all_trials))
    columns |= {"duration": "EFIX", "eye": "EFIX"}
    columns |= {key: name for key in ("trial_start", "trial_end") if (name := vars(settings)[key])}
    fixations = fixations.assign(area=np.nan, unassigned=True)
    export = TrackerExport(
        file.path,
        "fixations",
        columns,
        fixations.join(keys.assign(area_error=errors), on="trial").drop(columns="trial"),
        removed={reason: count for reason, count in counts.items() if count},
        dependencies={get_nested_path(name): path for name, path in log.area_files.items()},
    )
    if log.onset_message and not settings.trial_start:
        export = replace(
            export,
            warning=f"trials of {file.path} start at TRIALID, so gaze from before the text "
            f"appeared counts as reading. If it appears at {log.onset_message}, set "
            f"trial_start={log.onset_message}",
        )
    if areas.empty:
        return [export]
    areas = areas.join(keys.filter(TRIAL_KEYS), on="trial")
    columns = {"word": "IAREA or REGION"}
    return [export, TrackerExport(file.path, "areas", columns, areas.drop(columns="trial"))]


def _build_keys(file: GazeFile, variables: pd.DataFrame) -> tuple[dict[str, str], pd.DataFrame]:
    """Return the variables that have a role, and each trial's keys and requested variables."""
    table = open_frame(file.path, variables)
    # TRIALID is usually the order of presentation. Only EyeTrack's identifies a text.
    is_eyetrack = variables["TRIALID"].str.match(EYETRACK_ID).any()
    roles = {
        "reader": (),
        "trial": (),
        "item": (*KEY_ROLES["item"], *["TRIALID"] * int(is_eyetrack)),
    }
    unset = [
        name for name in variables if is_missing(variables[name].astype("str").fillna("")).all()
    ]
    columns = resolve_columns(table, roles, file.overrides, file.id_column, unset)
    keys = pd.DataFrame({"reader": file.path.stem, "trial": variables.index + 1}, variables.index)
    keys = keys.astype("str")
    for role, name in (columns | file.find_variables(table)).items():
        keys[role] = table.read({role: name})[role].reindex(keys.index, fill_value="")
    columns = {"reader": FILE_NAME} | columns
    file.assign_file_name(table, columns, keys)
    return columns, keys.rename(columns={"trial": "trial_name"})


FORMAT = TrackerFormat(lambda file: bool(_SIGNATURE.search(file.head)), _read_file)
