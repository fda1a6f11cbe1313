"""The features from recorded gaze, words or clip headers, fitted inside each training fold."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer

from askance.core.errors import AskanceError, format_list
from askance.data.measures.trial import HEADLINE_MEASURES, get_measure_names, get_preferred_measures
from askance.data.recording_format import encode_formats
from askance.data.samples import Samples, Split
from askance.models import preprocessing
from askance.models.controls import Scanpaths, group_by_item
from askance.models.pipeline import Transform
from askance.models.state import ModelState

_MAX_TERM_COUNT = 5000


@dataclass(frozen=True)
class MeasureSelector(Transform):
    """Adds the row feature `gaze`: the `measure_count` best measures, as standard scores."""

    measure_count: int

    def select_names(self, split: Split) -> list[str]:
        """Return the measures that KBest selects on the training rows of `split`."""
        training_set, scores = split.training_set, _scale_measures(split)[1]
        targets = training_set.row_targets[training_set.samples.row_has_gaze]
        if (class_count := len(np.unique(targets))) < 2:
            raise AskanceError(
                f"selecting measures needs two classes among the training items with gaze; got "
                f"{class_count} outside fold {split.index}"
            )
        values = scores[_get_training_rows(split)].to_numpy()
        indices = preprocessing.select_measures(values, targets, self.measure_count)
        return scores.columns[indices].tolist()

    def fit_transform(self, samples: Samples, split: Split, seed: int) -> Samples:
        """Return `samples` with the measures that `split` selects. `seed` has no effect."""
        return samples.add_row_features(gaze=_scale_measures(split)[1][self.select_names(split)])

    def get_state(self, split: Split) -> ModelState:
        """Return the measures that `split` selects, and each reader's scaler for them."""
        (scalers, scores), names = _scale_measures(split), self.select_names(split)
        arrays = {"gaze": np.stack(list(scalers.values()))[..., scores.columns.get_indexer(names)]}
        return ModelState({"measures": {"gaze": names}, "readers": list(scalers)}, arrays)


class LogMeasures(Transform):
    """Adds the row feature `gaze`: standard scores of the logarithm of every measure."""

    def fit_transform(self, samples: Samples, split: Split, seed: int) -> Samples:
        """Return `samples` with the measures scaled in `split`. `seed` has no effect."""
        return samples.add_row_features(gaze=_scale_measures(split, logarithmic=True)[1])


def apply_measure_selector(samples: Samples, state: ModelState) -> Samples:
    """Return `samples` with the row feature `gaze`, by the `state` of a `MeasureSelector`."""
    metadata, rows, names = state.metadata, samples.rows, state.metadata["measures"]["gaze"]
    if samples.row_has_gaze.any() and (missing := [name for name in names if name not in rows]):
        raise AskanceError(f"fixations do not give this model's measures: {format_list(missing)}")
    # A user's P1 is not the corpus's P1, unless its name says so. All readers' name is empty.
    readers = [name and f"{metadata['corpus']}/{name}" for name in metadata["readers"]]
    scalers = dict(zip(readers, state.arrays["gaze"], strict=True))
    values = rows.reindex(columns=names).to_numpy(float)
    scores = preprocessing.apply_reader_scalers(values, rows["reader"], scalers)
    return samples.add_row_features(gaze=pd.DataFrame(scores, columns=names))


class MeanGazeTargets(Transform):
    """Adds the item feature `mean_gaze`: standard scores of the readers' mean headline measures."""

    def fit_transform(self, samples: Samples, split: Split, seed: int) -> Samples:
        """Return `samples` with values for the training items of `split`. `seed` has no effect."""
        if split.training_set.target_level == "row":
            raise AskanceError("learning gaze as a target needs labels of items; got one by reader")
        is_target = split.training_mask & samples.item_has_gaze
        if not is_target.any():
            raise AskanceError("gaze as a target needs recorded gaze; got none in training")
        scores, has_gaze = _scale_measures(split)[1], samples.row_has_gaze
        gaze = scores[get_preferred_measures(scores, HEADLINE_MEASURES)][has_gaze]
        means = gaze.groupby(samples.item_indices[has_gaze]).mean()
        means = means.reindex(range(len(is_target))).to_numpy()
        targets = preprocessing.apply_scaler(means, preprocessing.fit_scaler(means[is_target]))
        return samples.add_item_features(mean_gaze=np.where(is_target[:, None], targets, np.nan))


class RecordedScanpaths(Transform):
    """Adds the item feature `scanpaths`, from the on-text rows of the table `fixations`."""

    def __init__(self, fixations: pd.DataFrame) -> None:
        on_text = fixations.dropna(subset="word")
        self._words = on_text["word"].to_numpy(int)
        self._durations_ms = on_text["duration_ms"].to_numpy()
        self._indices = on_text.groupby(["item", "reader"]).indices

    def get_scanpaths(self, samples: Samples) -> Scanpaths:
        """Return the fixated words of each row of `samples`, grouped by item."""
        paths = [self._words[indices] for indices in self._get_indices(samples)]
        return group_by_item(paths, samples.row_counts)

    def fit_transform(self, samples: Samples, split: Split, seed: int) -> Samples:
        """Return `samples` with their scanpaths. `split` and `seed` have no effect."""
        return samples.add_item_features(scanpaths=self.get_scanpaths(samples))

    def _get_indices(self, samples: Samples) -> list[np.ndarray]:
        trials = zip(samples.rows["item"].tolist(), samples.rows["reader"].tolist(), strict=True)
        return [self._indices.get(trial, np.empty(0, int)) for trial in trials]


class FixationScaler(RecordedScanpaths):
    """Adds the row feature `fixations`: word indices and log durations, scaled by reader."""

    def fit_transform(self, samples: Samples, split: Split, seed: int) -> Samples:
        """Return `samples` with fixations scaled in `split`. `seed` has no effect."""
        by_row = self._get_indices(samples)
        indices, lengths = np.concatenate(by_row), np.array([len(row) for row in by_row])
        values = np.stack([self._words[indices], np.log1p(self._durations_ms[indices])], axis=1)
        readers = _get_scaled_readers(split).repeat(lengths).reset_index(drop=True)
        is_training = split.training_mask[samples.item_indices].repeat(lengths)
        scores = preprocessing.standardize_by_reader(values, readers, is_training)
        return samples.add_row_features(fixations=np.split(scores, np.cumsum(lengths)[:-1]))


class FormatEncoder(Transform):
    """Adds the item feature `recording_format`."""

    def fit_transform(self, samples: Samples, split: Split, seed: int) -> Samples:
        """Return `samples` with the categories of the training items of `split`, for any `seed`."""
        formats = encode_formats(samples.items, split.training_mask)
        return samples.add_item_features(recording_format=formats)


class TfidfEncoder(Transform):
    """Adds the item feature `text`: the TF-IDF of the training items' most frequent terms."""

    def fit_transform(self, samples: Samples, split: Split, seed: int) -> Samples:
        """Return `samples` with the terms of the training items of `split`, for any `seed`."""
        vectorizer = TfidfVectorizer(token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2))
        vectorizer.set_params(max_features=_MAX_TERM_COUNT, sublinear_tf=True, dtype=np.float32)
        texts = samples.items["text"]
        vectors = vectorizer.fit(texts[split.training_mask]).transform(texts)
        return samples.add_item_features(text=vectors.toarray())


def _get_scaled_readers(split: Split) -> pd.Series:
    """Return the reader whose statistics scale each row, or null for those of all readers.

    A new reader has no statistics, and a reader's own would erase a label of readers.
    """
    readers = split.samples.rows["reader"]
    return readers if split.training_set.readers is None else readers.mask(readers.notna())


def _get_training_rows(split: Split) -> np.ndarray:
    return split.training_mask[split.samples.item_indices] & split.samples.row_has_gaze


@lru_cache(maxsize=32)  # every system and seed of a stage shares them
def _scale_measures(
    split: Split, *, logarithmic: bool = False
) -> tuple[dict[Hashable, np.ndarray], pd.DataFrame]:
    names = get_measure_names(split.samples.rows)
    values, readers = split.samples.rows[names].to_numpy(float), _get_scaled_readers(split)
    if logarithmic:
        values = np.sign(values) * np.log1p(np.abs(values))
    mask = _get_training_rows(split)
    scalers = preprocessing.fit_reader_scalers(np.asfortranarray(values[mask]), readers[mask])
    scores = preprocessing.apply_reader_scalers(values, readers, scalers)
    return scalers, pd.DataFrame(scores, columns=names)
