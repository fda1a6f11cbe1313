"""The labelled interest areas that a trial displayed, and their alignment to a text's words."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, islice, pairwise

from rapidfuzz.distance import Indel

from askance.data.eyetracking.label_alignment import (
    MAX_SHIFT,
    Alignment,
    align_labels,
    match_characters,
)
from askance.data.eyetracking.recording import Recording
from askance.data.eyetracking.unspaced_alignment import UNSPACED_SCRIPT, is_unspaced, locate_labels
from askance.data.text import clean_text


@dataclass(frozen=True)
class Screen:
    """The interest areas of one trial.

    Attributes:
        areas: The area indices, in ascending order.
        labels: The text of each area.
        is_complete: Whether all areas are listed, rather than only the fixated ones.
    """

    areas: tuple[int, ...]
    labels: tuple[str, ...]
    is_complete: bool

    @cached_property
    def letters(self) -> str:
        """The concatenated labels, normalized by `extract_letters`."""
        return "".join(map(extract_letters, self.labels))

    @property
    def has_character_areas(self) -> bool:
        """Whether the areas are single characters rather than words."""
        is_character = [len(extract_letters(label)) <= 1 for label in self.labels]
        return len(is_character) >= 5 and sum(is_character) >= 0.9 * len(is_character)


@lru_cache(maxsize=2**17)
def extract_letters(word: str) -> str:
    """Return the case-folded alphanumeric characters of `word`, after repairing its encoding."""
    return "".join(filter(str.isalnum, clean_text(word).casefold()))


def build_screens(recording: Recording) -> dict[int, Screen]:
    """Return the screen of each trial in `recording` that has labels. Screens are interned."""
    screens: dict[int, Screen] = {}
    interned: dict[Screen, Screen] = {}
    for table, is_complete in ((recording.areas, True), (recording.fixations, False)):
        if "word_text" in table:
            rows = table.loc[~table["trial"].isin(screens), ["trial", "area", "word_text"]].dropna()
            rows = rows.drop_duplicates(["trial", "area"]).sort_values(["trial", "area"])
            areas, labels = rows["area"].to_numpy(int), rows["word_text"].to_numpy()
            for trial, indices in rows.groupby("trial").indices.items():
                screen = Screen(tuple(areas[indices].tolist()), tuple(labels[indices]), is_complete)
                screens[trial] = interned.setdefault(screen, screen)
    return screens


def align_areas(screen: Screen, words: Sequence[str]) -> Alignment:
    """Align the areas of `screen` to `words`. Each mismatched label adds 1 to the cost."""
    labels, cost = dict(zip(screen.areas, screen.labels, strict=True)), 0.0
    if not screen.is_complete and is_unspaced(words):
        word_indices = [index for index, word in enumerate(words) for _ in word]
        indices = {
            area: word_indices[span[0]] for area, span in locate_labels(labels, words).items()
        }
    elif not screen.is_complete:
        indices, cost = _align_by_position(labels, words, screen.has_character_areas)
    elif list(map(extract_letters, screen.labels)) == list(map(extract_letters, words)):
        indices = {area: index for index, area in enumerate(labels)}
    else:
        spans = zip(labels, _align_by_characters(screen.labels, words), strict=True)
        indices = {area: span[0] for area, span in spans if span}
    mismatches = {
        area: label
        for area, label in labels.items()
        if not _matches_word(label, words[indices[area]] if area in indices else "")
    }
    return Alignment(indices, cost + len(mismatches), mismatches)


def get_displayed_words(text: str, screens: Iterable[Screen]) -> list[str]:
    """Split `text` at spaces and, in an unspaced script, at the area boundaries of `screens`."""
    if not UNSPACED_SCRIPT.search(text):
        return text.split()
    letters = "".join(text.split())
    boundaries = {0, *accumulate(map(len, text.split()))}
    for screen in screens:
        spans: Iterable[Sequence[int]]
        if not screen.is_complete and is_unspaced(text.split()):
            labels = dict(zip(screen.areas, screen.labels, strict=True))
            spans = locate_labels(labels, text.split()).values()
        else:
            spans = _align_by_characters(screen.labels, list(letters))
        for span in filter(None, spans):
            edges = (min(span), max(span) + 1)
            boundaries |= {i for i in edges if UNSPACED_SCRIPT.search(letters[i - 1 : i + 1])}
    return [letters[start:end] for start, end in pairwise(sorted(boundaries))]


def _align_by_characters(labels: Sequence[str], words: Sequence[str]) -> list[list[int]]:
    """Return, per label, the word index of each letter and of any trailing punctuation token."""
    label_letters, word_letters = (list(map(extract_letters, texts)) for texts in (labels, words))
    indices = iter(match_characters(" ".join(label_letters) + " ", word_letters).words)
    spans: list[list[int]] = []
    for label, letters in zip(labels, label_letters, strict=True):
        span = [word for word in list(islice(indices, len(letters) + 1))[:-1] if word is not None]
        if not letters and spans:
            span = spans[-1][-1:]
        ends_in_punctuation = label and not label[-1].isalnum()
        while span and ends_in_punctuation and word_letters[span[-1] + 1 :][:1] == [""]:
            span = [*span, span[-1] + 1] if letters else [span[-1] + 1]
        spans.append(span)
    return spans


def _align_by_position(
    labels: dict[int, str], words: Sequence[str], by_character: bool
) -> tuple[dict[int, int], float]:
    """Return each area's word index, and the cost.

    Buttons and prompts may precede the text, so the labels vote on its first area.
    """
    word_units = (word if by_character else [word] for word in words)
    units = [(index, unit) for index, parts in enumerate(word_units) for unit in parts]
    positions: dict[str, list[int]] = {}
    for position, (_, unit) in enumerate(units):
        positions.setdefault(extract_letters(unit), []).append(position)
    votes = Counter(
        area - position
        for area, label in labels.items()
        for position in positions.get(extract_letters(label), ())
    )
    first_area = max(votes, key=lambda area: (votes[area], -abs(area - 0.9)), default=1)
    # Left padding admits areas that reach the text only after a shift.
    start, padded = first_area - MAX_SHIFT, [""] * MAX_SHIFT + [unit for _, unit in units]
    window = range(start, start + len(padded) + MAX_SHIFT)
    candidates = {area - start: clean_text(labels[area]) for area in labels if area in window}
    alignment = align_labels(candidates, padded)
    pairs = alignment.words.items()
    indices = {area + start: units[i - MAX_SHIFT][0] for area, i in pairs if i >= MAX_SHIFT}
    return indices, alignment.cost + (first_area not in (0, 1)) / 2


def _matches_word(label: str, word: str) -> bool:
    label, word = extract_letters(label), extract_letters(word)
    return label in word or Indel.normalized_similarity(label, word) >= 0.85
