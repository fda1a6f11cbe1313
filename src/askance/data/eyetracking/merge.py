"""Merging of several exports into one recording, with an integer index for each trial."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, reduce

import numpy as np
import pandas as pd

from askance.core.config.corpora import TableFormatSettings
from askance.core.errors import AskanceError, format_list
from askance.data.eyetracking.area_indices import match_area_indices
from askance.data.eyetracking.box_files import broadcast_boxes
from askance.data.eyetracking.columns import WORD_MEASURES, is_data_viewer
from askance.data.eyetracking.export import FILE_NAME, TrackerExport
from askance.data.eyetracking.recording import (
    TRIAL_KEYS,
    VARIABLE_PREFIX,
    Recording,
    add_counts,
    format_trial_names,
)
from askance.data.eyetracking.validation import validate_export
from askance.data.measures.table8 import TABLE_8
from askance.data.tabular.cells import normalize_value

_NO_BOXES = "some fixations have no word, and there are no word boxes. Add boxes for their x and y"
_READER_HINT = f"Set gaze_columns.reader to its name or, with one file per reader, to {FILE_NAME}"


def merge_exports(exports: Sequence[TrackerExport], settings: TableFormatSettings) -> Recording:
    """Validate and merge `exports`. `settings` supplies `first_word` and `exclude`."""
    reports, box_files = _separate_box_files(exports)
    # Fixations come first, since their file determines trial order and the spelling of keys.
    reports.sort(key=lambda export: export.kind != "fixations")
    trials, trial_indices = _index_trials(reports)
    tables: dict[str, list[pd.DataFrame]] = {"fixations": [], "areas": [], "trials": []}
    counts = [export.removed for export in box_files]
    for export, indices in zip(reports, trial_indices, strict=True):
        rows = export.rows.drop(columns=list(trials), errors="ignore").assign(trial=indices)
        export = validate_export(replace(export, rows=rows), trials, settings)
        tables[export.kind].append(export.rows)
        counts.append(export.removed)
    if box_files:  # they replace the areas that a trial's own file has
        boxes = broadcast_boxes(box_files, trials, settings.first_word)
        others = [rows[~rows["trial"].isin(boxes["trial"])] for rows in tables["areas"]]
        tables["areas"] = [*filter(len, others), boxes]
    empty = pd.DataFrame({"trial": np.empty(0, int), "area": np.empty(0)})
    fixations, areas, reported = (
        pd.concat(parts or [empty], ignore_index=True).sort_values("trial", kind="stable")
        for parts in tables.values()
    )
    trials = trials.join(reported.drop_duplicates("trial").set_index("trial").filter(TABLE_8))
    fixations = fixations if len(fixations) else empty.assign(duration_ms=np.empty(0))
    first_word = settings.first_word
    has_ids = all("area" in export.rows for export in exports if export.kind == "areas")
    data_viewer = reports[0].kind == "trials" or is_data_viewer(reports[0].columns)
    if first_word is None and data_viewer and fixations["area"].min() != 0:
        first_word = 1
    areas = match_area_indices(fixations, areas, first_word, has_ids=has_ids)
    if "unassigned" in fixations and "left" not in areas and fixations["area"].notna().any():
        unassigned = fixations["trial"][fixations["unassigned"].notna()].unique()
        errors = pd.Series(_NO_BOXES, unassigned, "str")
        trials["area_error"] = trials.get("area_error", errors).combine_first(errors)
    recording = Recording(trials, fixations, areas, data_viewer, reduce(add_counts, counts))
    if "areas_of_readings_in_unknown_order" in recording.removed:
        is_listed = trials.index.isin([*areas["trial"].unique(), *fixations["trial"].unique()])
        recording = replace(recording, trials=trials[is_listed])
    return recording


def _separate_box_files(
    exports: Sequence[TrackerExport],
) -> tuple[list[TrackerExport], list[TrackerExport]]:
    """Return the exports that belong to readers, and those of boxes that all readers share."""
    recorded = (export.rows.get("reader") for export in exports if export.kind == "fixations")
    readers = {reader for column in recorded if column is not None for reader in column.unique()}
    reports, box_files = [], []
    for export in exports:
        has_no_reader = (
            export.columns.get("reader") == FILE_NAME and export.path.stem not in readers
        )
        is_shared = export.kind == "areas" and not set(export.rows) & set(WORD_MEASURES)
        if is_shared and (has_no_reader or "reader" not in export.rows):
            rows = export.rows.drop(columns="reader", errors="ignore")
            box_files.append(replace(export, rows=rows))
        else:
            reports.append(export)
    if not reports:
        paths = format_list(export.path for export in exports)
        raise AskanceError(f"{paths} has only word boxes. Add the fixations")
    return reports, box_files


def _index_trials(exports: Sequence[TrackerExport]) -> tuple[pd.DataFrame, list[np.ndarray]]:
    """Return the table of trials and, per export, the trial index of each row."""
    keys = _find_common_keys(exports)
    tables: list[pd.DataFrame] = []
    entry_indices: list[np.ndarray] = []
    for file_index, export in enumerate(exports):
        rows = export.rows.filter(
            regex=f"^({'|'.join(TRIAL_KEYS)}|area_error|{VARIABLE_PREFIX}.*)$"
        )
        groups = rows.groupby(list(rows), sort=False, dropna=False).ngroup().to_numpy()
        rows = rows.iloc[np.unique(groups, return_index=True)[1]].replace("", np.nan)
        for key in keys[:2]:
            if len(empty := rows.index[rows[key].isna()]):
                raise AskanceError(
                    f"{export.path}, row {empty[0]}: the {key.removesuffix('_name')} is empty. "
                    "Every row needs a value"
                )
        entry_indices.append(groups + sum(map(len, tables)))
        tables.append(rows.assign(file=file_index, kind=export.kind))
    entries = pd.concat(tables, ignore_index=True)
    for key in entries.filter(TRIAL_KEYS) if len(exports) > 1 else ():
        entries[key] = _unify_spellings(entries[key], entries["file"])
    trial = entries.groupby(keys, sort=False, dropna=False).ngroup()
    _validate_entries(exports, entries, trial)
    trials = entries.drop(columns=["file", "kind"]).groupby(trial).first()
    return trials, [trial.to_numpy()[indices] for indices in entry_indices]


def _unify_spellings(ids: pd.Series, files: pd.Series) -> pd.Series:
    """Spell `P01` and `p1` as the first of `files` does, unless one file has both."""
    pairs = pd.DataFrame({"id": ids, "file": files}).dropna().drop_duplicates()
    pairs["key"] = pairs["id"].map(cache(normalize_value))
    distinguished = pairs["key"][pairs.duplicated(["file", "key"])]
    pairs = pairs[~pairs["key"].isin(distinguished)].drop_duplicates("id")
    spellings = pairs.groupby("key")["id"].transform("first").set_axis(pairs["id"])
    return ids.map(spellings).fillna(ids).astype("str")


def _find_common_keys(exports: Sequence[TrackerExport]) -> list[str]:
    """Return the key columns that every export has: the reader, and at least one other."""
    for export in exports:
        if "reader" not in export.rows:
            raise AskanceError(f"{export.path} has no reader column. {_READER_HINT}")
    if (
        len(keys := [key for key in TRIAL_KEYS if all(key in export.rows for export in exports)])
        < 2
    ):
        raise AskanceError(
            f"no column identifies the trials in {format_list(file.path for file in exports)}. "
            "Set gaze_columns.trial or gaze_columns.item to a column that every file has or, with "
            f"one file per trial, to {FILE_NAME}"
        )
    return keys


def _validate_entries(
    exports: Sequence[TrackerExport], entries: pd.DataFrame, trial: pd.Series
) -> None:
    """Reject a trial that is in two files of one kind, or has two values in one column."""
    duplicated = entries["file"].groupby([trial, entries["kind"]]).transform("nunique") > 1
    if duplicated.any():
        rows = entries[duplicated & (trial == trial[duplicated].iloc[0])]
        paths = format_list(exports[file].path for file in rows["file"])
        raise AskanceError(
            f"{format_trial_names(rows)[0]} is in {paths}. "
            "Give each trial once, and each session distinct reader or trial numbers"
        )
    for name in entries.columns.drop(["file", "kind"]):
        if (conflicts := entries[name].groupby(trial).transform("nunique") > 1).any():
            rows = entries[trial == trial[conflicts].iloc[0]]
            column = "trial" if name == "trial_name" else name.removeprefix(VARIABLE_PREFIX)
            raise AskanceError(
                f"{exports[rows['file'].iloc[0]].path}: {format_trial_names(rows)[0]} has several "
                f"values of {column}: {format_list(rows[name].dropna().unique())}. It must have "
                "one. If those are several trials, every file needs gaze_columns.trial"
            )
