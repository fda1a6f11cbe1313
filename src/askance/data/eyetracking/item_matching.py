"""Matching of trials to items, by an item column or by the displayed words."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from rapidfuzz.distance import Indel

from askance.core.config.corpora import Exclusions
from askance.core.errors import AskanceError, format_list
from askance.data.eyetracking.area_alignment import (
    Screen,
    align_areas,
    build_screens,
    extract_letters,
)
from askance.data.eyetracking.exclusions import exclude_trials
from askance.data.eyetracking.label_alignment import Alignment
from askance.data.eyetracking.recording import Recording
from askance.data.eyetracking.text_index import TextIndex
from askance.data.tabular.cells import match_values

_MIN_COVERAGE = 0.8
_ID_HINT = "name the ids as columns.id and gaze_columns.item (item+condition joins two)"


def match_items(
    recording: Recording, texts: pd.Series, exclude: Exclusions, *, has_ids: bool
) -> Recording:
    """Return `recording` with an item id for every trial, and one trial per reader and item.

    Args:
        recording: The merged exports.
        texts: The items' texts, indexed by id.
        exclude: Supplies `trials`, `unknown_items` and `rereadings`.
        has_ids: Whether the item table has an id column. If not, its ids are row numbers, which
            are never compared with the exports' item column.
    """
    trials = recording.trials
    if "item" in trials and not has_ids and _match_by_text(trials["item"], texts).isna().all():
        recording = replace(recording, trials=trials.drop(columns="item"))
    by_column = "item" in recording.trials
    deferred = [condition for condition in exclude.trials if "item" in condition and not by_column]
    recording = exclude_trials(recording, [rule for rule in exclude.trials if rule not in deferred])
    if not by_column:
        items = _match_by_words(recording, texts)
    elif (items := match_values(recording.trials["item"], texts.index)).isna().all() or not has_ids:
        items = _match_by_text(recording.trials["item"], texts)
    unknown = items.isna()
    if unknown.all() or (unknown.any() and not exclude.unknown_items):
        names = recording.format_trials(items.index[unknown])
        message = (
            f"there is gaze for items that do not exist: {names}. Add them to the item table, or "
            "check columns.id and gaze_columns.item"
            if by_column
            else f"no item has the words of {names}. Add those items, or join by ids: {_ID_HINT}"
        )
        hint = ". If they are practice trials or questions, set exclude.unknown_items=true"
        raise AskanceError(message + ("" if unknown.all() else hint))
    recording = replace(recording, trials=recording.trials.assign(item=items))
    if exclude.unknown_items:
        recording = recording.drop_trials(unknown, "trials_of_unknown_items")
    return resolve_rereadings(exclude_trials(recording, deferred), exclude)


def _match_by_text(values: pd.Series, texts: pd.Series) -> pd.Series:
    """Return the id of the text that equals each of `values`: exactly, or else in its letters."""
    items = pd.Series(np.nan, values.index, "str")
    values = values.fillna("").map(lambda text: " ".join(text.split()))
    for keys, query in ((texts, values), (texts.map(extract_letters), values.map(extract_letters))):
        ids, query = pd.Series(keys.index, keys), query[items.isna()]
        if len(duplicates := ids[ids.index.duplicated(keep=False) & ids.index.isin(query)]):
            raise AskanceError(
                "the gaze identifies items by text, and these items have the same text: "
                f"{format_list(duplicates)}. Set gaze_columns.item to a column of ids"
            )
        items = items.fillna(query.map(ids[~ids.index.duplicated()]))
    return items


def _match_by_words(recording: Recording, texts: pd.Series) -> pd.Series:
    """Return the id of the text that best matches each trial's area labels, or null."""
    screens = build_screens(recording)
    if all(screen.has_character_areas and not screen.is_complete for screen in screens.values()):
        raise AskanceError(
            "cannot join the gaze to the items: they have no id column in common, and the gaze has "
            f"no word labels. Add an interest-area report, or {_ID_HINT}. "
            "TRIAL_INDEX is the order of presentation, so it is never a default item id"
        )
    index, ids, contents = TextIndex(texts), texts.index.tolist(), texts.tolist()

    @cache
    def find_candidates(screen: Screen) -> list[str]:
        costs: dict[str, float] = {}
        if screen.is_complete and (rows := index.find_equal(screen.letters)):
            # Items may differ only in punctuation.
            characters = "".join("".join(screen.labels).split())
            for row in rows:
                costs[ids[row]] = Indel.distance(characters, "".join(contents[row].split()))
        else:
            if screen.is_complete:
                rows = index.find_similar(screen.letters)
            else:
                rows = index.find_containing(screen.labels)
            for row in rows:
                alignment = align_areas(screen, words := contents[row].split())
                if _compute_coverage(screen, words, alignment) >= _MIN_COVERAGE:
                    costs[ids[row]] = alignment.cost
        min_cost = min(costs.values(), default=0)
        return [item for item, cost in costs.items() if cost == min_cost]

    matches = {trial: find_candidates(screen) for trial, screen in screens.items()}
    if ambiguous := [trial for trial, items in matches.items() if len(items) > 1]:
        raise AskanceError(
            f"the words of {recording.format_trials(ambiguous)} match several items, such as "
            f"{format_list(matches[ambiguous[0]], 3)}. List those trials in exclude.trials, add an "
            f"interest-area report, or {_ID_HINT}"
        )
    items = pd.Series({trial: items[0] for trial, items in matches.items() if items}, dtype="str")
    return items.reindex(recording.trials.index)


def _compute_coverage(screen: Screen, words: list[str], alignment: Alignment) -> float:
    """Return the matched fraction of the text's letters or, on a partial screen, of its labels'."""
    labels = zip(screen.areas, screen.labels, strict=True)
    matched = [extract_letters(label) for area, label in labels if area not in alignment.mismatches]
    letters = extract_letters("".join(words)) if screen.is_complete else screen.letters
    return sum(map(len, matched)) / max(len(letters), 1)


def resolve_rereadings(recording: Recording, exclude: Exclusions) -> Recording:
    """Keep the first trial of each reader and item if `exclude.rereadings`; else reject repeats."""
    trials = recording.trials
    if "trial_name" in trials:
        order = pd.to_numeric(trials["trial_name"], errors="coerce")
        trials = trials.loc[order.sort_values(kind="stable").index]
    repeated = trials.duplicated(["reader", "item"]).sort_index()
    if repeated.any() and not exclude.rereadings:
        names = recording.format_trials(repeated.index[repeated])
        raise AskanceError(
            f"a reader has an item in several trials: {names}. Set exclude.rereadings=true to keep "
            "the first, or list the others in exclude.trials. If they are pages or versions, make "
            "each a separate item"
        )
    return recording.drop_trials(repeated, "rereadings") if exclude.rereadings else recording
