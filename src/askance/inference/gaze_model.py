"""An exported model of how a text would be read.

Outside the lengths that they were trained on, the predictor's measures contradict each other and
the generator stops early. So a long text is sampled in segments, and a text of unusual length is
measured on its sampled scanpaths.
"""

from collections.abc import Iterable, Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pandas as pd

from askance.core.errors import AskanceError
from askance.core.runtime import Runtime
from askance.data.measures.trial import compute_trial_measures
from askance.data.user_input import UserInput
from askance.inference.feature_extraction import FeatureExtractor
from askance.models.gaze_regression import predict_gaze_scores
from askance.models.nn.generator_batch import Scanpath
from askance.models.scanpath_generation import ScanpathSampler
from askance.models.state import ModelState

_MAX_SAMPLE_COUNT, _MEASURED_SAMPLE_COUNT = 200, 50


class GazeModel:
    """The gaze predictor and scanpath generator in `state`, to run on `runtime`."""

    def __init__(self, state: ModelState, runtime: Runtime) -> None:
        self.metadata: dict[str, Any] = state.metadata
        self._min_words, self._max_words = map(self.metadata["words"].get, ("fewest", "most"))
        self._predictor, self._runtime = state.get_child("predictor"), runtime
        self._extractor = FeatureExtractor(self.metadata["features"], runtime)
        with runtime.activate():
            self._sampler = ScanpathSampler(state.get_child("generator"), runtime)

    def predict(
        self, texts: str | Iterable[str], *, samples: int = 5, seed: int = 0
    ) -> list[dict[str, Any]]:
        """Return each text's `measures`, and `scanpaths` over its `words` with `durations_ms`.

        Args:
            texts: One string, or several.
            samples: The number of scanpaths for each text.
            seed: What the scanpaths are drawn with.
        """
        if not 1 <= samples <= _MAX_SAMPLE_COUNT:
            raise AskanceError(f"samples must be from 1 to {_MAX_SAMPLE_COUNT}; got {samples}")
        user_input = UserInput.from_texts(texts)
        user_input = user_input.clean_texts() if self.metadata["cleans_text"] else user_input
        with self._runtime.activate():
            for chunk in user_input.split_chunks():
                self._extractor.validate_texts(chunk)
                self._sampler.encoder.tokenize(chunk.get_column("words"))
            chunks = user_input.split_chunks()
            return [*chain(*(self._predict_chunk(chunk, samples, seed) for chunk in chunks))]

    def _predict_chunk(self, chunk: UserInput, count: int, seed: int) -> list[dict[str, Any]]:
        records = self._predict_measures(chunk).round(3).replace(np.nan, None).to_dict("records")
        sampled = self._sample_scanpaths(list(chunk.items["words"]), count, seed)
        return [
            {
                "text": text,
                "words": text.split(),
                "measures": measures,
                "scanpaths": [path.words.tolist() for path in paths],
                "durations_ms": [path.durations_ms.round().astype(int).tolist() for path in paths],
            }
            for text, measures, paths in zip(
                chunk.items["original_text"], records, sampled, strict=True
            )
        ]

    def _predict_measures(self, chunk: UserInput) -> pd.DataFrame:
        counts, vectors = chunk.samples.word_counts, self._extractor.extract_vectors("text", chunk)
        mean, sd = self._predictor.arrays["units"]
        scores = predict_gaze_scores(self._predictor, vectors, counts, self._runtime)
        measures = _clip_measures(scores * sd + mean, counts)
        if len(unusual := np.flatnonzero((counts < self._min_words) | (counts > self._max_words))):
            texts = list(chunk.items["words"].iloc[unusual])
            sampled = self._sample_scanpaths(texts, _MEASURED_SAMPLE_COUNT, 0)
            means = _compute_mean_measures(sampled, counts[unusual])
            measures.loc[unusual] = means[measures.columns].to_numpy()
        return measures

    def _sample_scanpaths(
        self, texts: list[list[str]], count: int, seed: int
    ) -> list[list[Scanpath]]:
        boundaries = [_find_boundaries(words, self._max_words) for words in texts]
        segments = {
            f"{index}:{start}": texts[index][start:end]
            for index, offsets in enumerate(boundaries)
            for start, end in pairwise(offsets)
        }
        sampled = iter(self._sampler.sample_scanpaths(segments, count, seed))
        by_segment = [[next(sampled) for _ in offsets[1:]] for offsets in boundaries]
        return [
            [_join_scanpaths(paths, offsets) for paths in zip(*text_paths, strict=True)]
            for text_paths, offsets in zip(by_segment, boundaries, strict=True)
        ]


def _find_boundaries(words: Sequence[str], max_length: int) -> list[int]:
    """Return each segment's start, and the text's end. A sentence end is preferred."""
    count = len(words)
    if count <= max_length:
        return [0, count]
    ends = [n for n in range(1, count) if words[n - 1].rstrip("\"')").endswith((".", "!", "?"))]
    middle = min(ends, key=lambda end: abs(end - count / 2), default=count // 2)
    first = _find_boundaries(words[:middle], max_length)
    second = _find_boundaries(words[middle:], max_length)
    return first[:-1] + [middle + offset for offset in second]


def _join_scanpaths(paths: Sequence[Scanpath], offsets: Sequence[int]) -> Scanpath:
    words = [path.words + offset for path, offset in zip(paths, offsets, strict=False)]
    return Scanpath(np.concatenate(words), np.concatenate([path.durations_ms for path in paths]))


def _compute_mean_measures(
    sampled: Sequence[Sequence[Scanpath]], word_counts: np.ndarray
) -> pd.DataFrame:
    paths = [*chain(*sampled)]
    trials = np.arange(len(paths)).repeat([len(path.words) for path in paths])
    joined = _join_scanpaths(paths, [0] * len(paths))
    fixations = pd.DataFrame({"item": trials // len(sampled[0]), "reader": trials})
    fixations = fixations.assign(word=joined.words, duration_ms=joined.durations_ms)
    return compute_trial_measures(fixations, pd.Series(word_counts)).groupby("item").mean()


def _clip_measures(measures: pd.DataFrame, word_counts: np.ndarray) -> pd.DataFrame:
    """Each measure is predicted on its own, and may leave the range that its definition allows."""
    fractions = measures.filter(regex="_(rate|position|origin)$").clip(upper=1)
    counts = measures.filter(regex="(visited_word_count|gression_words)$")
    return measures.assign(**fractions, **counts.clip(upper=word_counts, axis=0)).clip(lower=0)
