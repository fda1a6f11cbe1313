"""Word and trial measures of a recording: computed from fixations, or else read from reports."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from askance.core.config.corpora import TableFormatSettings
from askance.core.errors import AskanceError
from askance.data.eyetracking.boxes import (
    assign_areas,
    find_trials_without_areas,
    find_trials_without_text,
    validate_areas,
)
from askance.data.eyetracking.columns import WORD_MEASURES
from askance.data.eyetracking.exclusions import exclude_trials, filter_fixations
from askance.data.eyetracking.files import read_exports
from askance.data.eyetracking.item_matching import resolve_rereadings
from askance.data.eyetracking.merge import merge_exports
from askance.data.eyetracking.recording import Recording
from askance.data.measures.table8 import TABLE_8, summarize_fixations, summarize_words
from askance.data.measures.trial import DURATION_STATISTICS, compute_trial_measures
from askance.data.measures.word import compute_word_measures

_LENGTH_DEPENDENT_MEASURES = r"per_word$|skip_rate$|_position$|_origin$|^second_to_first"
_DURATION_COLUMNS = ["trial", "fixation_count", *DURATION_STATISTICS]


def measure_files(
    paths: Iterable[Path], level: Literal["word", "trial"], settings: TableFormatSettings
) -> tuple[pd.DataFrame, dict[str, int]]:
    """Return a table of measures, and the counts of excluded fixations and trials by reason.

    Args:
        paths: Eye-tracker exports, or directories of them.
        level: Whether the table has one row per word or per trial.
        settings: The column names, units and exclusions to apply.
    """
    recording = merge_exports(read_exports(paths, settings), settings)
    trials, exclude = recording.trials, settings.exclude
    # In a Data Viewer export, a user variable named item must not replace the trial index.
    if recording.is_data_viewer and "trial_name" in trials and "item" not in settings.gaze_columns:
        trials = trials.drop(columns="item", errors="ignore")
    if "item" not in trials:
        recording = replace(recording, trials=trials.assign(item=trials["trial_name"]))
    recording = exclude_trials(recording, exclude.trials)
    recording = resolve_rereadings(recording, exclude) if exclude.rereadings else recording
    recording = filter_fixations(recording, exclude)
    if level == "word":
        if (lacks_text := find_trials_without_text(recording)).any() and not lacks_text.all():
            recording = recording.drop_trials(lacks_text, "trials_without_areas")
        validate_areas(recording)
    lacks_areas = find_trials_without_areas(recording)
    recording = _apply_first_word(assign_areas(recording), settings.first_word)
    table = _build_word_table(recording) if level == "word" else _build_trial_table(recording)
    removed = recording.removed
    if lacks_areas.any() and not lacks_areas.all():
        is_unknown = table["trial"].map(lacks_areas)
        table.loc[is_unknown, table.columns.difference(_DURATION_COLUMNS)] = np.nan
        removed = removed | {"trials_from_word_measures": int(lacks_areas.sum())}
    return _join_trial_keys(recording, table), removed


def _apply_first_word(recording: Recording, first_word: int | None) -> Recording:
    """Return `recording` with the areas below `first_word` outside the text."""
    if first_word is None:
        return recording
    ids = recording.fixations.filter(regex=r"^area(_\d+)?$")
    columns = np.sort(ids.where(ids >= first_word).to_numpy(float), axis=1).T
    fixations = recording.fixations.assign(**dict(zip(ids, columns, strict=True)))
    areas = recording.areas[recording.areas["area"] >= first_word]
    return replace(recording, fixations=fixations, areas=areas)


def compute_table8_measures(recording: Recording) -> pd.DataFrame:
    """Return the Table 8 measures of `recording` by trial, omitting those that no file provides."""
    measures = summarize_fixations(recording.fixations)
    if len(words := _collect_word_measures(recording)):
        summary = summarize_words(words)
        # A trial with no fixation in any area has counts of zero.
        summary = summary.reindex(summary.index.union(measures.index), fill_value=0)
        if "runs_per_visited_word" in summary:
            summary["runs_per_visited_word"] = summary["runs_per_visited_word"].replace(0, np.nan)
        measures = measures.join(summary, how="outer")
    measures = measures.combine_first(recording.trials.filter(TABLE_8))
    measures = measures.combine_first(_summarize_area_report(recording.areas))
    measures = measures.reindex(recording.trials.index).filter(TABLE_8)
    return measures.dropna(axis=1, how="all").astype(float)


def _build_word_table(recording: Recording) -> pd.DataFrame:
    """Return one row per fixated or listed area."""
    if (words := _collect_word_measures(recording)).empty:
        raise AskanceError(
            "these files assign no gaze to words. Add a fixation report with its interest areas, "
            "an interest-area report, or word boxes for x and y"
        )
    tables, columns = (recording.areas, recording.fixations), ["trial", "area", "word_text"]
    if texts := [table[columns] for table in tables if "word_text" in table]:
        words = words.merge(pd.concat(texts).drop_duplicates(["trial", "area"]), how="left")
    words = words.rename(columns={"area": "word"}).astype({"word": "Int64"})
    return words.filter(["trial", "word", "word_text", *WORD_MEASURES])


def _build_trial_table(recording: Recording) -> pd.DataFrame:
    """Return one row per trial: Table 8, then the other trial measures that the files support."""
    measures, fixations = compute_table8_measures(recording), recording.fixations
    required = ["fixation_count", "mean_fixation_ms"]
    measures = measures.reindex(columns=dict.fromkeys([*required, *measures]))
    if fixations["area"].notna().any():
        areas, trial = recording.areas.groupby("trial")["area"], fixations["trial"]
        first_area = trial.map(areas.min()).fillna(0).astype(float)
        fixations = fixations.assign(item=trial, reader=0, word=fixations["area"] - first_area)
        extra = compute_trial_measures(fixations, areas.size()).set_index("item")
        unlisted = ~extra.index.isin(areas.groups)
        extra.loc[unlisted, extra.filter(regex=_LENGTH_DEPENDENT_MEASURES).columns] = np.nan
        extra = extra.drop(columns=["reader", *measures], errors="ignore")
        measures = measures.join(extra.dropna(axis=1, how="all"))
    return measures.rename_axis("trial").reset_index()


def _summarize_area_report(areas: pd.DataFrame) -> pd.DataFrame:
    """Return totals by trial. Trial columns, which include off-area fixations, precede sums."""
    by_trial = areas.groupby("trial")
    totals = pd.DataFrame({"area_count": by_trial.size()}, dtype=float)
    for name, column in {"fixation_count": "fixation_count", "reading_ms": "dwell_ms"}.items():
        if (total := f"trial_{column}") in areas or column in areas:
            totals[name] = by_trial[total].first() if total in areas else by_trial[column].sum()
    if {"fixation_count", "reading_ms"} <= set(totals):
        counts = totals["fixation_count"].replace(0, np.nan)
        totals["mean_fixation_ms"] = totals["reading_ms"] / counts
    return totals


def _collect_word_measures(recording: Recording) -> pd.DataFrame:
    """Return word measures: computed for trials with fixations, and as reported for the rest."""
    fixations, areas = recording.fixations, recording.areas
    has_measures = bool(set(areas) & set(WORD_MEASURES))
    if fixations["area"].isna().all():
        return areas if has_measures else areas[:0]
    words, has_fixations = compute_word_measures(fixations), areas["trial"].isin(fixations["trial"])
    if areas.empty:
        return words
    words = words.merge(areas.loc[has_fixations, ["trial", "area"]], how="outer")
    words = words.fillna({"fixation_count": 0, "dwell_ms": 0, "run_count": 0, "skipped": 1})
    reported = areas[~has_fixations & has_measures].filter(list(words))
    return pd.concat([words, reported]).sort_values("trial", kind="stable")


def _join_trial_keys(recording: Recording, table: pd.DataFrame) -> pd.DataFrame:
    """Replace the trial index by `reader`, `item` and, if it differs from the item, `trial`."""
    keys = recording.trials.filter(["reader", "item", "trial_name"])
    if keys["item"].equals(keys.get("trial_name")):
        keys = keys.drop(columns="trial_name")
    keys = keys.rename(columns={"trial_name": "trial"}).loc[table["trial"]].reset_index(drop=True)
    return keys.join(table.drop(columns="trial").reset_index(drop=True))
