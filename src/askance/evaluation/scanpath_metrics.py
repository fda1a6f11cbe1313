"""Statistics of the scanpaths on one text, and their similarity to recorded scanpaths.

A path is an array of fixated word indices. Each statistic is a pair (total, count); both are
summed over texts before they are divided.
"""

from collections.abc import Sequence

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

Paths = Sequence[np.ndarray]
Totals = dict[str, tuple[float, float]]


def compute_path_statistics(paths: Paths, word_count: int) -> Totals:
    """Return the rates and the length of the mean of `paths`, on a text of `word_count` words.

    Averaging gives each text the same weight, whatever its number of paths.
    """
    jumps, count = np.concatenate([np.diff(path) for path in paths]), len(paths)
    return {
        "skip_rate": (compute_skip_rates(paths, word_count).sum(), word_count),
        "refixation_rate": ((jumps == 0).sum() / count, len(jumps) / count),
        "regression_rate": ((jumps < 0).sum() / count, len(jumps) / count),
        "path_length": (sum(map(len, paths)) / count, 1),
    }


def compute_path_similarity(paths: Paths, recorded: Paths, word_count: int) -> Totals:
    """Return the distances between `paths` and `recorded` paths on a text of `word_count` words."""
    errors = compute_skip_rates(paths, word_count) - compute_skip_rates(recorded, word_count)
    return {
        "word_skip_error": (np.abs(errors).sum(), word_count),
        "levenshtein": (_compute_distances(paths, recorded).mean(), 1),
    }


def compute_reader_similarity(recorded: Paths) -> Totals:
    """Return the mean Levenshtein distance between `recorded` paths, if there are at least 2."""
    if len(recorded) < 2:
        return {}
    distances = _compute_distances(recorded, recorded)[np.triu_indices(len(recorded), 1)]
    return {"levenshtein": (distances.mean(), 1)}


def compute_skip_rates(paths: Paths, word_count: int) -> np.ndarray:
    """Return, for each of `word_count` words, the fraction of `paths` that never fixate it."""
    return np.mean([np.bincount(path, minlength=word_count) == 0 for path in paths], axis=0)


def _compute_distances(first: Paths, second: Paths) -> np.ndarray:
    """Return the pairwise Levenshtein distances, divided by the longer path's length."""
    lists = ([path.tolist() for path in paths] for paths in (first, second))
    return cdist(*lists, scorer=Levenshtein.normalized_distance, dtype=np.float64)
