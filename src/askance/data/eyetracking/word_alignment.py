"""Mapping of each fixation's interest area to a word of its item."""

import pandas as pd

from askance.core.errors import AskanceError, format_list
from askance.data.eyetracking.area_alignment import (
    Screen,
    align_areas,
    build_screens,
    extract_letters,
    get_displayed_words,
)
from askance.data.eyetracking.label_alignment import Alignment
from askance.data.eyetracking.recording import Recording

_WORD_AREA_HINT = (
    "Scanpaths need an area for each word. Export those, or give x and y with a table of word "
    "boxes and set gaze_columns.word=null"
)


def align_words(
    recording: Recording, texts: pd.Series, first_word: int | None
) -> tuple[pd.Series, pd.Series, pd.DataFrame]:
    """Align areas to words by their labels or, in trials without labels, by their indices.

    Args:
        recording: A recording whose trials all have an `item`.
        texts: The items' texts, indexed by id.
        first_word: The area index of a text's first word, or None to infer it.

    Returns:
        - The list of words of each item, indexed by id.
        - The 0-based word index of each fixation or, without fixations, of each area. It is null
          outside the text.
        - One row per area label (`shown`) that differs from its `word` in an `item`.
    """
    trials, screens = recording.trials, build_screens(recording)
    words, records, misaligned = texts.str.split().to_dict(), [], []
    mismatches: dict[tuple[str, str, str | None], None] = {}
    screen_ids: dict[int, int] = {}
    for item, item_trials in trials[trials.index.isin(screens)].groupby("item").groups.items():
        item_screens = {trial: screens[trial] for trial in item_trials}
        words[item] = get_displayed_words(texts[item], set(item_screens.values()))
        for group, screen, alignment in _align_screens(item, item_screens, words[item], trials):
            screen_ids |= dict.fromkeys(group, group[0])
            records += [(group[0], *pair) for pair in alignment.words.items()]
            if sum(" " in label for label in screen.labels) > len(screen.labels) / 3:
                raise AskanceError(f"item {item} has areas of several words. {_WORD_AREA_HINT}")
            match_count = len(screen.areas) - len(alignment.mismatches)
            if match_count < min(len(screen.areas), len(words[item])) / 2:
                misaligned.append(f"{item} ({' '.join(screen.labels[:6])} ...)")
            for area, label in alignment.mismatches.items():
                word = words[item][alignment.words[area]] if area in alignment.words else None
                mismatches[item, label, word] = None
    if misaligned:
        raise AskanceError(
            f"the area labels do not match these items: {format_list(misaligned)}. Check that "
            "gaze_columns.item and columns.id hold the same ids, and that columns.text is the "
            "displayed text"
        )
    rows = recording.fixations if len(recording.fixations) else recording.areas
    keys = pd.DataFrame({"screen": rows["trial"].map(screen_ids), "area": rows["area"]})
    lookup = pd.DataFrame(records, columns=["screen", "area", "word"], dtype=float)
    indices = keys.astype(float).merge(lookup, how="left")["word"].set_axis(rows.index)
    words = pd.Series(words)
    if len(unlabelled := rows[keys["screen"].isna()].dropna(subset="area")):
        indices[unlabelled.index] = _align_by_index(recording, unlabelled, words, first_word)
    table = pd.DataFrame(mismatches.keys(), columns=["item", "shown", "word"], dtype="str")
    return words, indices, table


def _align_screens(
    item: str, screens: dict[int, Screen], words: list[str], trials: pd.DataFrame
) -> list[tuple[list[int], Screen, Alignment]]:
    """Group the trials of `item` by screen, and return each group, its screen and its alignment."""
    partial = {trial: screen for trial, screen in screens.items() if not screen.is_complete}
    labels: dict[int, dict[str, tuple[int, str]]] = {}
    for trial, screen in partial.items():
        for area, label in zip(screen.areas, screen.labels, strict=True):
            labels.setdefault(area, {}).setdefault(extract_letters(label), (trial, label))
    conflicts = {area: [*labels[area].values()] for area in labels if len(labels[area]) > 1}
    if labels and not conflicts:  # pooling the readers' labels covers more of the words
        areas = tuple(sorted(labels))
        pooled = Screen(areas, tuple(next(iter(labels[area].values()))[1] for area in areas), False)
        screens = screens | dict.fromkeys(partial, pooled)
    groups: dict[Screen, list[int]] = {}
    for trial, screen in screens.items():
        groups.setdefault(screen, []).append(trial)
    alignments = {screen: align_areas(screen, words) for screen in groups}

    # Compare letters: a word that wraps for one reader changes the areas, but not the text.
    if len(versions := {screen.letters: screen for screen in groups if screen.is_complete}) > 1:
        first, second, *_ = versions.values()
        pairs = zip([*first.labels, "(the end)"], [*second.labels, "(the end)"], strict=False)
        left, right = next(pair for pair in pairs if len(set(map(extract_letters, pair))) > 1)
        raise _build_error(item, [(groups[first][0], left), (groups[second][0], right)], trials)
    for area, variants in conflicts.items():
        if any(area in alignments[screens[trial]].mismatches for trial, _ in variants):
            raise _build_error(item, variants, trials)
    return [(group, screen, alignments[screen]) for screen, group in groups.items()]


def _build_error(item: str, labels: list[tuple[int, str]], trials: pd.DataFrame) -> AskanceError:
    detail = " where ".join(f"{trials['reader'][trial]} saw {word!r}" for trial, word in labels[:2])
    return AskanceError(
        f"the words of item {item} differ between readers: {detail}. Make each version a separate "
        "item, check gaze_columns.item, or list those trials in exclude.trials"
    )


def _align_by_index(
    recording: Recording, rows: pd.DataFrame, words: pd.Series, first_word: int | None
) -> pd.Series:
    """Return the 0-based word index of each of `rows`, or null for an area below `first_word`."""
    areas, items = rows["area"], rows["trial"].map(recording.trials["item"])
    word_counts = items.map(words.map(len))
    reaches_end = (areas >= word_counts - 2).groupby(items).any()
    if rows["trial"].nunique() >= 20 and reaches_end.mean() < 0.25:
        raise AskanceError(
            f"the area indices reach the end of only {reaches_end.sum()} of {len(reaches_end)} "
            f"texts, so they seem to count regions rather than words. {_WORD_AREA_HINT}"
        )
    base = _infer_first_word(recording, areas, word_counts) if first_word is None else first_word
    if len(invalid := items[areas - base >= word_counts].unique()):
        raise AskanceError(
            "fixations on these items name a word that the text does not have: "
            f"{format_list(invalid)}. Words are split at spaces and counted from {base}. Set "
            "first_word, or export the words with the fixations"
        )
    return (areas - base).where(areas >= base)


def _infer_first_word(recording: Recording, areas: pd.Series, word_counts: pd.Series) -> int:
    if len(recording.areas):
        return int(recording.areas["area"].min())
    zero_based, one_based = (areas == 0).any(), (areas == word_counts).any()
    if zero_based == one_based and not recording.is_data_viewer:
        raise AskanceError(
            "words may be counted from 0 or from 1, since the fixations are on "
            f"{'both word 0 and' if one_based else 'neither word 0 nor'} a text's word count. "
            "Set first_word to 0 or 1. Lower indices are then outside the text"
        )
    return int(not zero_based)
