"""Alignment of displayed labels or characters to the words of a similar text."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import pairwise

MAX_SHIFT = 4
# Below the cost of one unrelated word, so that a shift at the last word is still detected.
_SHIFT_COST = 0.6
# By convention in reading research, a space belongs to the next word. A line break does not.
_WORD_WITH_SPACES = re.compile(r"\s*\S+(?:\s*\n|\s+\Z)?")


@dataclass(frozen=True)
class Alignment:
    """A mapping of areas to words.

    Attributes:
        words: The word index of each area that lies on the text.
        cost: The total penalty for shifts and label differences; 0 for an exact match.
        mismatches: From `align_areas` only: the labels that match no word, by area.
    """

    words: dict[int, int]
    cost: float
    mismatches: dict[int, str] = field(default_factory=dict)


def align_labels(labels: Mapping[int, str | None], words: Sequence[str]) -> Alignment:
    """Align fixated areas to `words`, given their `labels` by 0-based area (None if missing).

    Area n is normally word n, but a word that wraps over two lines takes two areas and shifts all
    later ones, and a label's spelling may differ. Dynamic programming finds the order-preserving
    shifts of minimum cost.
    """
    areas = sorted(labels)

    def compute_cost(area: int, shift: int) -> float:
        label, index = labels[area], area + shift
        if label is None:
            return 0.0
        return _compute_distance(label, words[index]) if 0 <= index < len(words) else 1.0

    cost, shifts = 0.0, (0,) * len(areas)
    if any(compute_cost(area, 0) for area in areas):
        states: dict[int, tuple[float, tuple[int, ...]]] = {0: (0.0, ())}
        for previous_area, area in pairwise([-1, *areas]):
            next_states = {}
            for shift in range(max(-MAX_SHIFT, previous_area - area + min(states)), MAX_SHIFT + 1):
                total, path = min(
                    (path_cost + _SHIFT_COST * abs(shift - previous_shift), path)
                    for previous_shift, (path_cost, path) in states.items()
                    if area + shift >= previous_area + previous_shift
                )
                next_states[shift] = (total + compute_cost(area, shift), (*path, shift))
            states = next_states
        cost, shifts = min(states.values())
    pairs = ((area, area + shift) for area, shift in zip(areas, shifts, strict=True))
    return Alignment({area: index for area, index in pairs if 0 <= index < len(words)}, cost)


@lru_cache(maxsize=2**16)
def _compute_distance(label: str, word: str) -> float:
    label, word = (re.sub(r"[\W_]", "", text.casefold()) for text in (label, word))
    return 0.0 if label == word else 1 - SequenceMatcher(None, label, word).ratio()


@dataclass(frozen=True)
class CharacterMatch:
    """The result of `match_characters`.

    Attributes:
        words: The word index of each displayed character; None in a word that the text lacks.
        similarity: The similarity of the two character sequences, from 0 to 1.
    """

    words: list[int | None]
    similarity: float


def match_characters(displayed: str, words: list[str]) -> CharacterMatch:
    """Map each character of the string `displayed` to an index into `words`.

    Case and whitespace are ignored, so `Good,bad` matches all three words of `good , bad`.
    """
    offsets = [offset for offset, character in enumerate(displayed) if not character.isspace()]
    word_indices = [index for index, word in enumerate(words) for _ in word]
    source = [displayed[offset].casefold() for offset in offsets]
    target = [character.casefold() for word in words for character in word]
    matcher = SequenceMatcher(None, source, target, autojunk=False)
    matches = {
        offsets[index]: word_indices[first + (index - start) * (last - first) // (end - start)]
        for tag, start, end, first, last in matcher.get_opcodes()
        if tag in ("equal", "replace")
        for index in range(start, end)
    }
    result: list[int | None] = []
    for token in _WORD_WITH_SPACES.finditer(displayed):
        span = range(*token.span())
        anchors = [offset for offset in span if offset in matches]
        result += [matches[_find_nearest(anchors, offset)] if anchors else None for offset in span]
    return CharacterMatch(result, matcher.ratio())


def _find_nearest(anchors: list[int], offset: int) -> int:
    return min(anchors, key=lambda anchor: abs(anchor - offset))
