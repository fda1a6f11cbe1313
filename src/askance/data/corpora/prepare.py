"""Conversion of a corpus entry to its tables: read the files, match clips, apply exclusions."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from askance.core.config.corpora import CorpusEntry, Exclusions
from askance.core.errors import AskanceError
from askance.core.tables import (
    CLIP_COLUMNS,
    LABEL_PREFIX,
    RESPONSES_PREFIX,
    assign_responses,
    get_label_names,
    get_responses,
    validate_label,
)
from askance.data.corpora.clips import find_clips
from askance.data.corpora.corpus import Corpus, raise_if_any
from askance.data.corpora.formats import (
    get_clip_downloads,
    get_downloads,
    get_format,
    list_missing_files,
)
from askance.data.corpora.user_tables import read_user_corpus
from askance.data.eyetracking.exclusions import exclude_trials, filter_fixations
from askance.data.eyetracking.recording import Recording
from askance.data.recording_format import FIELDS, get_format_column


def prepare_corpus(entry: CorpusEntry, download_directory: Path) -> Corpus:
    """Read `entry` as `read_entry` does, select its `scenes`, and validate its clips.

    `download_directory` holds the entry's downloads, if it has any.
    """
    corpus = read_entry(entry, download_directory)
    if entry.scenes != "all":
        corpus = corpus.drop_items(~_select_scenes(entry, corpus.items), "items_outside_scenes")
    if entry.has_clips:
        corpus = _drop_unused_formats(_exclude_invalid_clips(corpus, entry.exclude))
    return corpus


def read_entry(entry: CorpusEntry, download_directory: Path) -> Corpus:
    """Read all items of `entry`, with their clips matched but not decoded.

    `download_directory` holds the entry's downloads, if it has any.
    """
    if errors := list_missing_files(entry):
        raise AskanceError("\n".join(errors))
    root = Path(entry.folder)
    if entry.format == "tables":
        corpus = read_user_corpus(root, entry)
    else:
        corpus = get_format(entry).read(download_directory if get_downloads(entry) else root)
        corpus = _exclude_gaze(corpus, entry.exclude)
    directories = [root / name for name in entry.clips]
    downloads = get_clip_downloads(entry)
    directories += {clip.get_destination(download_directory).parent for clip in downloads}
    items = corpus.items.assign(**find_clips(directories, corpus.items))
    if directories:
        items = items.join(read_recording_formats(items))
    return replace(corpus, items=_resolve_labels(entry, items))


def read_recording_formats(items: pd.DataFrame) -> pd.DataFrame:
    """Return the format columns of `items`, from headers. An unreadable clip's values are null."""
    # Imported here, so that a corpus without clips loads no decoder.
    from askance.features.clips import try_map_clips
    from askance.features.media import read_format

    columns: dict[str, pd.Series] = {}
    for stream, clip_column in CLIP_COLUMNS.items():
        if len(clips := items[clip_column].dropna()):
            results = try_map_clips(read_format, [Path(clip) for clip in clips], "formats")
            rows = [result if isinstance(result, dict) else {} for result in results]
            formats = pd.DataFrame(rows, clips.index, FIELDS, dtype=float)
            columns |= {get_format_column(stream, field): formats[field] for field in FIELDS}
    return pd.DataFrame(columns, items.index)


def _exclude_gaze(corpus: Corpus, exclude: Exclusions) -> Corpus:
    if not (exclude.trials or exclude.filters_fixations):
        return corpus
    trials = corpus.fixations[["item", "reader"]].drop_duplicates(ignore_index=True)
    trial_indices = corpus.fixations.groupby(["item", "reader"], sort=False).ngroup()
    recording = Recording(trials, corpus.fixations.assign(trial=trial_indices))
    recording = filter_fixations(exclude_trials(recording, exclude.trials), exclude)
    fixations = recording.fixations.drop(columns="trial").reset_index(drop=True)
    return replace(corpus, fixations=fixations, removed=recording.removed)


def _resolve_labels(entry: CorpusEntry, items: pd.DataFrame) -> pd.DataFrame:
    """Remove the classes in `entry.unlabelled`, and derive item labels from readers' responses."""
    for label, classes in entry.unlabelled.items():
        validate_label(items, "the corpus", label)
        responses = get_responses(items, label)
        unknown = sorted(set(classes) - set(responses["answer"]))
        raise_if_any(unknown, f"unlabelled lists classes that label {label} does not have")
        if RESPONSES_PREFIX + label in items:
            items = assign_responses(items, label, responses[~responses["answer"].isin(classes)])
        else:
            values = items[LABEL_PREFIX + label]
            items[LABEL_PREFIX + label] = values.mask(values.isin(classes))
    # Folds are stratified by an item's most frequent response.
    for label in get_label_names(items, RESPONSES_PREFIX) if entry.format == "tables" else ():
        by_item = get_responses(items, label).groupby("item")["answer"]
        items[LABEL_PREFIX + label] = items["id"].map(by_item.agg(lambda group: group.mode()[0]))
    return items


def _select_scenes(entry: CorpusEntry, items: pd.DataFrame) -> pd.Series:
    if entry.scenes == "with_clips":
        if not entry.has_clips:
            raise AskanceError("scenes is with_clips, but the entry's `clips` lists no directory")
        return has_clips(items)
    unknown = sorted(set(entry.scenes) - set(items["id"]))
    raise_if_any(unknown, "scenes lists ids that the corpus does not have")
    return items["id"].isin(entry.scenes)


def has_clips(items: pd.DataFrame) -> pd.Series:
    """Return a mask of the `items` that have a clip for every stream that any item has."""
    return items[list(CLIP_COLUMNS.values())].dropna(axis=1, how="all").notna().all(axis=1)


def _exclude_invalid_clips(corpus: Corpus, exclude: Exclusions) -> Corpus:
    # Imported here, so that a corpus without clips loads no decoder.
    from askance.features.clip_validation import find_clip_errors

    clips = corpus.items[list(CLIP_COLUMNS.values())]
    paths = {Path(name): name for name in clips.melt()["value"].dropna()}
    groups = [[Path(name) for name in row if pd.notna(name)] for row in clips.to_numpy()]
    errors = find_clip_errors(list(paths), groups)
    if exclude.bad_clips and len(errors) < len(paths):
        invalid = clips.isin([paths[path] for path in errors]).any(axis=1)
        return corpus.drop_items(invalid, "items_with_bad_clips")
    if errors:
        problem = f"cannot use {len(errors)} of {len(paths)} clips"
        remedy = "Replace them"
        if not exclude.bad_clips:
            remedy += ", or set exclude.bad_clips=true to exclude their items"
        raise AskanceError("\n  ".join([f"{problem}. {remedy}:", *errors.values()]))
    return corpus


def _drop_unused_formats(corpus: Corpus) -> Corpus:
    """Later stages infer the streams from the format columns, so drop those with no clips left."""
    unused = [stream for stream, name in CLIP_COLUMNS.items() if corpus.items[name].isna().all()]
    columns = [get_format_column(stream, field) for stream in unused for field in FIELDS]
    return replace(corpus, items=corpus.items.drop(columns=columns, errors="ignore"))
