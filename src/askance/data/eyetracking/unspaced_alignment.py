"""Location of fixated areas in a text whose script has no spaces between words."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from askance.data.text import clean_text

# Thai, Lao, Burmese, Khmer, Japanese and Chinese, with their punctuation.
UNSPACED_SCRIPT = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3000-\u30ff\u3400-\u9fff\uff00-\uff65]"
)
_MIN_UNSPACED_FRACTION = 0.3
_UNMATCHED_COST = 25.0
_MAX_LOOKBACK_LABELS = 4
_EDGE_PUNCTUATION = re.compile(r"^\W+|\W+$")


@dataclass(frozen=True)
class _Match:
    """An occurrence of the label of `area`, as the end of the cheapest chain of matches."""

    area: int
    span: range
    cost: float  # of the gaps, minus _UNMATCHED_COST for each match
    previous: "_Match | None"


def is_unspaced(words: Sequence[str]) -> bool:
    """Return whether much of the text `words` is in a script without spaces."""
    text = "".join(words)
    return len(UNSPACED_SCRIPT.findall(text)) > _MIN_UNSPACED_FRACTION * len(text)


def locate_labels(labels: Mapping[int, str], words: Sequence[str]) -> dict[int, range]:
    """Return the character offsets of `labels`, by area, in the concatenation of `words`.

    An area holds one character, a number or a word, so its index does not give its offset. Among
    the occurrences of the labels, dynamic programming selects the ordered chain whose gaps best
    agree with the counts of unfixated areas. A label with no such occurrence is omitted.
    """
    text, token_counts = _fold_characters("".join(words)), _count_tokens(words)

    def compute_gap_cost(area_count: int, start: int, end: int) -> float:
        sizes = (end - start, token_counts[end] - token_counts[start])
        return min((size - area_count) ** 2 for size in sizes) / (max(area_count, 0) + 0.25)

    layers: list[list[_Match]] = []
    for area in sorted(labels):
        layer = []
        for span in _find_occurrences(labels[area], text):
            # Areas count from 0 or 1, but a prompt may precede the text, so this cost is bounded.
            cost = min(compute_gap_cost(area - base, 0, span.start) for base in (0, 1))
            cost, previous = cost / (1 + cost), None
            for match in (match for recent in layers[-_MAX_LOOKBACK_LABELS:] for match in recent):
                if match.span.stop <= span.start:
                    gap_cost = compute_gap_cost(area - match.area - 1, match.span.stop, span.start)
                    if match.cost + gap_cost < cost:
                        cost, previous = match.cost + gap_cost, match
            layer.append(_Match(area, span, cost - _UNMATCHED_COST, previous))
        if layer:
            layers.append(layer)
    matches = (match for layer in layers for match in layer)
    last, spans = min(matches, key=lambda match: match.cost, default=None), {}
    while last:
        spans[last.area], last = last.span, last.previous
    return spans


def _count_tokens(words: Sequence[str]) -> list[int]:
    """Return the token count before each offset. A number or a Latin word is one token."""
    starts = (
        index == 0 or bool(UNSPACED_SCRIPT.search(word[index - 1 : index + 1]))
        for word in words
        for index in range(len(word))
    )
    return list(accumulate(starts, initial=0))


def _find_occurrences(label: str, text: str) -> list[range]:
    for spelling in (label, _EDGE_PUNCTUATION.sub("", clean_text(label))):
        key = _fold_characters("".join(spelling.split()))
        if key and key in text:
            starts = (match.start() for match in re.finditer(f"(?={re.escape(key)})", text))
            return [range(start, start + len(key)) for start in starts]
    return []


def _fold_characters(text: str) -> str:
    """Fold the case and width of `text`, and keep its offsets."""
    return "".join(unicodedata.normalize("NFKC", char).casefold()[0] for char in text)
