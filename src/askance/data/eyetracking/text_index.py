"""Inverted indices that find the texts most similar to a screen without scanning every text."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

from rapidfuzz.distance import Indel, LCSseq

from askance.data.eyetracking.area_alignment import extract_letters

_MIN_SIMILARITY = 0.5
_MAX_NGRAM_SIZE, _MAX_POSTINGS_PER_NGRAM = 6, 10


class TextIndex:
    """An index of `texts`. Each search returns indices into `texts`, in ascending order."""

    def __init__(self, texts: Iterable[str]) -> None:
        tokenized = [list(map(extract_letters, text.split())) for text in texts]
        self._letters = list(map("".join, tokenized))
        self._by_letters = _build_postings([letters] for letters in self._letters)
        self._by_word = {word: set(rows) for word, rows in _build_postings(tokenized).items()}
        self._by_ngram: dict[int, dict[str, list[int]]] = {}
        # Encoding each word as one character lets rapidfuzz compare word sequences as strings.
        self._codes = {word: chr(code) for code, word in enumerate(self._by_word, start=1)}
        self._encoded = list(map(self._encode_words, tokenized))

    def find_equal(self, letters: str) -> list[int]:
        """Return the texts that have exactly the `letters`, from `extract_letters`."""
        return self._by_letters.get(letters, [])

    def find_similar(self, letters: str) -> list[int]:
        """Return the texts whose letters are most similar to `letters`, a whole screen's."""
        # A short screen needs short n-grams, or one typo would change all of them.
        size = min(max(len(letters) // 4, 1), _MAX_NGRAM_SIZE)
        if size not in self._by_ngram:
            ngrams = (_list_ngrams(text, size) for text in self._letters)
            self._by_ngram[size] = _build_postings(ngrams)
        index, votes = self._by_ngram[size], Counter[int]()
        budget = _MAX_POSTINGS_PER_NGRAM * len(letters)
        for rows in sorted(filter(None, map(index.get, _list_ngrams(letters, size))), key=len):
            votes.update(rows)
            if (budget := budget - len(rows)) < 0:
                break
        min_votes = max(votes.values(), default=0) / 2
        scores = {
            row: Indel.normalized_similarity(letters, self._letters[row])
            for row, count in votes.items()
            if count >= min_votes
        }
        return _select_best(scores, _MIN_SIMILARITY)

    def find_containing(self, labels: Sequence[str]) -> list[int]:
        """Return the texts that have the longest subsequence of `labels`, the fixated words."""
        words = list(map(extract_letters, labels))
        query, min_score = self._encode_words(words), _MIN_SIMILARITY * len(words)
        postings = sorted(filter(None, map(self._by_word.get, words)), key=len)
        if len(postings) >= min_score:
            # Usually a text has every known word in order, and no other can score higher.
            rows = set.intersection(*postings)
            scores = {row: LCSseq.similarity(query, self._encoded[row]) for row in rows}
            if best := _select_best(scores, len(postings)):
                return best
        scores = {}
        for visited_count, rows in enumerate(postings):
            # A text without a score has none of the visited words, which bounds its score.
            if len(postings) - visited_count < min_score:
                break
            scores |= {row: LCSseq.similarity(query, self._encoded[row]) for row in rows}
            min_score = max(min_score, *scores.values())
        return _select_best(scores, min_score)

    def _encode_words(self, words: Iterable[str]) -> str:
        return "".join(self._codes.get(word, "\0") for word in words)


def _build_postings(keys_by_row: Iterable[Iterable[str]]) -> dict[str, list[int]]:
    postings = defaultdict(list)
    for row, keys in enumerate(keys_by_row):
        for key in dict.fromkeys(keys):
            postings[key].append(row)
    return dict(postings)


def _list_ngrams(letters: str, size: int) -> list[str]:
    return [letters[start : start + size] for start in range(len(letters) - size + 1)]


def _select_best(scores: Mapping[int, float], min_score: float) -> list[int]:
    best = max(chain([min_score], scores.values()))
    return sorted(row for row, score in scores.items() if score == best)
