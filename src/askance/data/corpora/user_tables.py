"""The `tables` format: a user's table of items and, optionally, eye-tracker exports."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from askance.core.config.corpora import Exclusions, TableFormatSettings
from askance.core.errors import AskanceError, format_list
from askance.core.tables import LABEL_PREFIX, assign_responses
from askance.data.corpora.area_items import build_item_table, list_item_variables
from askance.data.corpora.corpus import Corpus, CorpusFormat
from askance.data.corpora.item_table import ItemTable
from askance.data.corpora.label_validation import validate_remaining_classes
from askance.data.corpora.reader_table import assign_reader_labels, read_reader_labels
from askance.data.corpora.trial_folds import read_trial_folds
from askance.data.eyetracking.boxes import assign_areas, find_trials_without_text, validate_areas
from askance.data.eyetracking.exclusions import (
    filter_fixations,
    find_listed_trials,
    match_condition,
)
from askance.data.eyetracking.files import read_exports
from askance.data.eyetracking.item_matching import match_items
from askance.data.eyetracking.measures import compute_table8_measures
from askance.data.eyetracking.merge import merge_exports
from askance.data.eyetracking.recording import VARIABLE_PREFIX, Recording
from askance.data.eyetracking.word_alignment import align_words
from askance.data.measures.table8 import NON_GAZE_MEASURES
from askance.data.tabular.cells import match_values, normalize_labels
from askance.data.tabular.reader import normalize_column_name

# In `Corpus.removed`, the count of items or responses that lack the label named after it.
UNLABELLED_PREFIX = "unlabelled_for_"
_DEFAULT_SETTINGS = TableFormatSettings()
# In an eye tracker's file, these identify a session, a row or the order of presentation.
_NOT_ITEM_IDS = ("id", "index", "trial_index", "trial")


def read_user_corpus(directory: Path, settings: TableFormatSettings = _DEFAULT_SETTINGS) -> Corpus:
    """Read the item table and gaze files that `settings` names, relative to `directory`.

    If `settings.gaze` is None, the gaze files are those that match `fixations.*`. If
    `settings.items` is None, the items are the texts that they display.
    """
    table = ItemTable.read(directory / settings.items, settings) if settings.items else None
    if settings.gaze is None:
        paths = sorted(directory.glob("fixations.*"))
    else:
        paths = [directory / name for name in settings.gaze]
    labels = table.labels if table else settings.labels or {}
    absent = [name for name in labels.values() if isinstance(name, str)]
    absent = [name for name in absent if not (table and table.source.find_column(name))]
    readers = {}
    if settings.readers:
        readers = read_reader_labels(directory / settings.readers, absent, settings.encoding)
    variables = [name for name in absent if name not in readers]
    variables += [] if table else list_item_variables(settings)
    id_column = table.columns.get("id") if table else None
    if normalize_column_name(id_column or "") in _NOT_ITEM_IDS:
        id_column = None
    if exports := read_exports(paths, settings, variables, id_column):
        recording = merge_exports(exports, settings)
        # Before trials are matched by their words, so that a missing file is named as the cause.
        is_listed = find_listed_trials(settings.exclude.trials, recording.trials)
        validate_areas(recording, ignored=is_listed | find_trials_without_text(recording))
        if table is None:
            table, recording = build_item_table(recording, settings)
        corpus = _build_corpus(table, assign_reader_labels(recording, readers), settings)
    elif settings.readers or settings.trial_folds:
        raise AskanceError("readers and trial_folds describe trials, so they need gaze files")
    elif table is None:
        raise AskanceError("items is null, so the texts must come from gaze files; got none")
    else:
        items, removed = _assign_labels(table.items, table, pd.DataFrame(), settings.exclude)
        corpus = replace(Corpus.build(items), removed=removed)
    if settings.trial_folds:
        corpus = read_trial_folds(directory / settings.trial_folds, corpus, settings.encoding)
    files = [(table.source.path, "items", table.columns)]
    files += [(export.path, str(export.kind), export.columns) for export in exports]
    corpus = replace(corpus, columns=table.audit_columns, parsed_files=files)
    dependencies = {export.path: export.dependencies for export in exports if export.dependencies}
    return replace(corpus, dependencies=dependencies)


def _build_corpus(table: ItemTable, recording: Recording, settings: TableFormatSettings) -> Corpus:
    items = table.items
    texts = items.set_index("id")["text"]
    all_trials = recording.trials.copy()
    recording = match_items(recording, texts, settings.exclude, has_ids="id" in table.columns)
    all_trials["item"] = recording.trials["item"].combine_first(
        all_trials.get("item", pd.Series(dtype="str"))
    )
    recording = assign_areas(validate_areas(filter_fixations(recording, settings.exclude)))
    if has_fixations := len(recording.fixations) > 0:
        if recording.fixations["area"].isna().all():
            raise AskanceError(
                "no fixation is on a word. Export their interest areas, add a table of word boxes "
                "for x and y, or set gaze_columns.word to a column of word indices"
            )
        is_empty = ~recording.trials.index.to_series().isin(recording.fixations["trial"])
        recording = recording.drop_trials(is_empty, "trials_without_fixations")
    words, word_indices, mismatches = align_words(recording, texts, settings.first_word)
    items = items.assign(words=items["id"].map(words))
    items, removed = _assign_labels(items, table, recording.trials, settings.exclude)
    if settings.labels:  # a label that was only detected may be unused
        validate_remaining_classes(table, all_trials, recording)
    trial_keys = recording.trials[["item", "reader"]]
    fixations = recording.fixations.join(trial_keys, on="trial")
    fixations = fixations.assign(word=word_indices) if has_fixations else None
    corpus = Corpus.build(items, fixations)
    corpus = replace(corpus, mismatches=mismatches, removed=recording.removed | removed)
    if settings.measures == "table8":
        measures = compute_table8_measures(recording)
    elif has_fixations:
        return corpus
    else:
        on_text = recording.areas[word_indices.notna()].filter(regex="^(?!trial_)")
        measures = compute_table8_measures(replace(recording, areas=on_text))
        measures = measures.drop(columns=list(NON_GAZE_MEASURES), errors="ignore")
    if measures.columns.empty:
        raise AskanceError("the gaze files have no fixations or measures. Add a fixation report")
    return replace(corpus, reported=trial_keys.join(measures).reset_index(drop=True))


def _assign_labels(
    items: pd.DataFrame, table: ItemTable, trials: pd.DataFrame, exclude: Exclusions
) -> tuple[pd.DataFrame, dict[str, int]]:
    """Add a column for each label. A label on which all readers agree belongs to the item.

    Args:
        items: The items to label.
        table: The item table, which names the labels.
        trials: The recorded trials, whose variables may hold a label. Empty without gaze.
        exclude: Its conditions on `reader` and `item` also remove responses.

    Returns:
        The labelled items, and the counts of items, responses and trials that cannot be scored.
    """
    removed = {}
    for label, column in table.labels.items():
        responses = _read_responses(table, trials, label, column)
        by_item = responses.groupby("item")["answer"]
        is_by_item = not (by_item.nunique() > 1).any()
        classes = items["id"].map(by_item.first()) if is_by_item else responses["answer"]
        if unlabelled_count := int(classes.isna().sum()):
            removed[UNLABELLED_PREFIX + label] = unlabelled_count
        if is_by_item:
            items = items.assign(**{LABEL_PREFIX + label: classes})
            continue
        responses = responses.dropna(subset="answer")
        for condition in exclude.trials:
            if set(condition) <= {"reader", "item"}:
                responses = responses[~match_condition(condition, responses, strict=trials.empty)]
        if len(trials):
            responses = _match_readers(responses, trials)
            matched = responses[["item", "reader"]].merge(trials[["item", "reader"]])
            unmatched_count = responses["item"].isin(matched["item"]).sum() - len(matched)
            removed[f"{label}_answers_without_gaze"] = int(unmatched_count)
            removed[f"trials_without_{label}"] = len(trials) - len(matched)
        items = assign_responses(items, label, responses)
    return items, removed


def _read_responses(
    table: ItemTable, trials: pd.DataFrame, label: str, column: str | tuple[str, ...]
) -> pd.DataFrame:
    responses, variable = table.get_responses(column), f"{VARIABLE_PREFIX}{column}"
    if responses is None:
        if variable not in trials:
            raise AskanceError(
                f"label {label} needs a column named {column}, which is neither in the "
                f"gaze files nor in {table.source.path}. For a label of readers, give a table of "
                f"readers. {table.source.column_summary}"
            )
        responses = trials[["item", "reader"]].assign(answer=trials[variable])
    responses = responses.reset_index(drop=True)
    return responses.assign(answer=normalize_labels(responses["answer"], table.keep_classes))


def _match_readers(responses: pd.DataFrame, trials: pd.DataFrame) -> pd.DataFrame:
    """Return `responses` with its readers spelled as in `trials`."""
    readers = match_values(responses["reader"], trials["reader"].unique())
    without_gaze = responses["reader"][readers.isna()].unique()
    if len(without_gaze) and (without_responses := sorted(set(trials["reader"]) - set(readers))):
        raise AskanceError(
            f"there are answers but no gaze by {format_list(without_gaze)}, and gaze but no "
            f"answers by {format_list(without_responses)}. Use the same reader names in both, or "
            "list those readers in exclude.trials"
        )
    return responses.assign(reader=readers.fillna(responses["reader"]))


TABLES = CorpusFormat(read_user_corpus, class_names={})
