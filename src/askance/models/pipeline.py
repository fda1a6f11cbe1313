"""One system from samples to logits: its transforms, its control, and then its estimator."""

import inspect
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, is_dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from askance.core.cache import ArrayCache, CacheEntry, compute_fingerprint
from askance.core.errors import AskanceError
from askance.core.registry import PLUGIN_FILES
from askance.core.runtime import Runtime
from askance.core.system import SystemSpec
from askance.core.tables import CLIP_COLUMNS
from askance.data.samples import Samples, Split, TrainingSet, take_entries
from askance.models.base import Estimator, FitContext
from askance.models.controls import apply_scanpath_controls, shuffle_gaze
from askance.models.state import ModelState, merge_metadata

# Speakers, groups, splits and formats can leak a label. So can folds, which are stratified by it.
_ITEM_COLUMNS = ("id", "text", "words", "context", *CLIP_COLUMNS.values(), "is_source")
_LIBRARIES = ("numpy", "scikit-learn", "torch", "transformers")


class Transform:
    """Adds a feature that is fitted inside each training fold."""

    def fit_transform(self, samples: Samples, split: Split, seed: int) -> Samples:
        """Return `samples`, all those of `split`, with the feature for the repeat of `seed`.

        Training rows get cross-fitted values, so this differs from `fit` and then `transform`.
        """
        raise NotImplementedError

    def get_state(self, split: Split) -> ModelState:
        """Return what gives new items their feature, as the test items of `split` get it."""
        return ModelState()

    def get_metadata(self) -> dict[str, Any]:
        """Return any encoder behind the feature, for the stage's metrics."""
        return {}


@dataclass(frozen=True)
class FitResult:
    """One fit's `logits` by test row, its loss `history` by epoch, and its `selected_params`."""

    logits: np.ndarray
    history: np.ndarray
    selected_params: dict[str, float]


class SystemPipeline:
    """Runs a system on splits, and caches each result.

    Args:
        estimator: An unfitted instance, of which each fit gets a new one.
        transforms: What adds the features that depend on the fold.
        samples: All the items of the task, with the features that do not.
        seeds: The seed of each repeat.
        cached: Whether to read and write the on-disk cache.
    """

    def __init__(
        self,
        estimator: Estimator,
        transforms: list[Transform],
        samples: Samples,
        seeds: list[int],
        *,
        cached: bool = True,
    ) -> None:
        self.system, self.seeds = estimator.system, seeds
        self._estimator_class, self._settings = type(estimator), estimator.settings
        self._context, self._transforms = estimator.context, transforms
        self._samples = estimator.prepare_inputs(restrict_samples(samples, self.system))
        metadata = (transform.get_metadata() for transform in transforms)
        self.metadata = reduce(merge_metadata, metadata, estimator.get_metadata())
        self._cache = self._open_cache() if cached else None

    def fit_predict(self, split: Split, seed: int, search_split: Split | None = None) -> FitResult:
        """Return the result of fitting on `split` with `seed`, and testing on its test items.

        With `search_split`, it takes the settings that a search selects there.
        """

        def predict_test(estimator: Estimator, samples: Samples) -> ModelState:
            arrays = {"logits": predict_rows(estimator, samples), "history": estimator.history_}
            return ModelState(estimator.selected_params_, arrays)

        state = self._run_cached(predict_test, split, seed, search_split)
        return FitResult(state.arrays["logits"], state.arrays["history"], state.metadata)

    def fit_state(self, split: Split, seed: int) -> ModelState:
        """Return the state of the estimator and the transforms, fitted on `split` with `seed`."""

        def get_state(estimator: Estimator, samples: Samples) -> ModelState:
            if is_dataclass(estimator.settings):  # a built-in, which stores what it needs
                return estimator.get_state()
            inputs = {"feature_names": list(samples.item_features), "settings": estimator.settings}
            return ModelState(inputs).with_children(estimator=estimator.get_state())

        state = self._run_cached(get_state, split, seed)
        for transform in self._transforms:
            state = state.merge(transform.get_state(split))
        classes = self._context.class_names
        return state.with_metadata(system=str(self.system), classes=classes, seed=seed)

    def prepare_fit(
        self, split: Split, seed: int, search_split: Split | None = None
    ) -> tuple[Estimator, TrainingSet, Samples]:
        """Return a new estimator, and its training set and test samples for `split` and `seed`.

        Any search runs on `search_split`, or by default on `split`.
        """
        estimator = self._estimator_class(self.system, deepcopy(self._settings), self._context)
        first_seed, searched = self.seeds[0], search_split or split
        estimator.tune_settings(lambda: self._transform(searched, first_seed)[0], first_seed)
        return estimator, *self._transform(split, seed)

    def _open_cache(self) -> ArrayCache:
        # The transforms' outputs are in each key, so their code need not be.
        modules = [inspect.getfile(base) for base in self._estimator_class.__mro__[:-2]]
        modules += PLUGIN_FILES.get(self.system.model, ())
        context, system = self._context, replace(self.system, protocol=type(self.system.protocol)())
        task = (context.label, context.class_names, _hash_samples(self._samples))
        identity = (system, context.extra_settings, context.runtime, self.metadata, task)
        return ArrayCache([*modules, __file__], _LIBRARIES, identity)

    def _transform(self, split: Split, seed: int) -> tuple[TrainingSet, Samples]:
        indices = pd.Index(self._samples.items["id"]).get_indexer(split.samples.items["id"])
        features = self._samples.item_features
        features = {name: take_entries(values, indices) for name, values in features.items()}
        samples = split.samples.add_item_features(**features)
        for transform in self._transforms:
            samples = transform.fit_transform(samples, split, seed)
        if self.system.protocol.reader_mean:
            samples = samples.average_readers()
        # Before the test items are separated, so that one generator serves all the rows.
        if self.system.shuffled_gaze:
            samples = shuffle_gaze(samples, split, seed)
        samples, mask = finalize_samples(samples, self.system, seed), split.training_mask
        training_set = replace(split.training_set, samples=samples.select_items(mask))
        return training_set, samples.select_items(~mask)

    def _run_cached(
        self,
        extract: Callable[[Estimator, Samples], ModelState],
        split: Split,
        seed: int,
        search_split: Split | None = None,
    ) -> ModelState:
        estimator, training_set, test_samples = self.prepare_fit(split, seed, search_split)

        def compute(checkpoint: CacheEntry | None) -> dict[str, np.ndarray]:
            estimator.context = replace(estimator.context, checkpoint=checkpoint)
            estimator.fit(training_set, seed)
            return extract(estimator, test_samples).to_arrays()

        if self._cache is None:
            return ModelState.from_arrays(compute(None))
        settings = getattr(estimator.settings, "__dict__", estimator.settings)
        # Adding a repeat leaves the other repeats' fits in the cache.
        settings = {**settings, "seed_offsets": None}
        hashed = self._samples.item_features  # once, for all the fits
        inputs = [_hash_samples(part, hashed) for part in (training_set.samples, test_samples)]
        strata = training_set.strata.assign(part=training_set.parts)
        labels: tuple[Any, ...] = (
            training_set.targets,
            training_set.target_level,
            strata.to_json(),
        )
        labels += (training_set.groups, training_set.readers)
        key = (extract.__name__, settings, estimator.selected_params_, seed, inputs, labels)
        return ModelState.from_arrays(self._cache.get_or_resume(key, compute))


def restrict_samples(samples: Samples, system: SystemSpec) -> Samples:
    """Return `samples` without the columns that the estimator of `system` has not declared."""
    items = samples.items.filter([*_ITEM_COLUMNS, *system.inputs & {"speaker"}])
    return replace(samples, items=items, rows=samples.rows[["item", *system.inputs & {"reader"}]])


def finalize_samples(samples: Samples, system: SystemSpec, seed: int) -> Samples:
    """Return `samples` as the estimator of `system` gets them, in a stage and in a loaded model.

    Scanpath controls are drawn with `seed`, and missing gaze is imputed.
    """
    features = dict(samples.item_features)
    if controls := system.scanpath_controls:
        paths, word_counts = features["scanpaths"], samples.word_counts
        features["scanpaths"] = apply_scanpath_controls(controls, paths, word_counts, seed)
    if system.imputes_gaze and not samples.row_has_gaze.all():
        gaze, is_missing = samples.row_features["gaze"].copy(), ~samples.row_has_gaze
        predicted = features["predicted_gaze"][gaze.columns].to_numpy(np.float32)
        gaze.loc[is_missing] = predicted[samples.item_indices[is_missing]]
        samples = samples.add_row_features(gaze=gaze)
    if "predicted_gaze" not in system.inputs:
        features.pop("predicted_gaze", None)
    return restrict_samples(replace(samples, item_features=features), system)


def predict_rows(estimator: Estimator, samples: Samples) -> np.ndarray:
    """Return the logits of `estimator` for each row of `samples`, after checking them."""
    logits = np.asarray(estimator.predict_logits(samples))
    is_by_row = estimator.output_level == "row"
    shape = (len(samples.rows if is_by_row else samples.items), len(estimator.context.class_names))
    if logits.shape != shape:
        raise AskanceError(
            f"{estimator.system}: predict_logits must return the shape {shape}, by "
            f"{estimator.output_level} and class; got {logits.shape}"
        )
    if not np.isfinite(largest := logits.max(axis=1)).all():
        raise AskanceError(
            f"{estimator.system}: each row of predict_logits must have a finite maximum; got "
            f"{largest[~np.isfinite(largest)][0]}"
        )
    return logits if is_by_row else logits[samples.item_indices]


def load_estimator(state: ModelState, runtime: Runtime) -> Estimator:
    """Return the estimator that `fit_state` saved as `state`, to run on `runtime`."""
    system = SystemSpec.parse(state.metadata["system"])
    context = FitContext(runtime, state.metadata.get("label", ""), state.metadata["classes"])
    estimator = system.spec.import_class()(system, state.metadata.get("settings"), context)
    estimator.feature_names_ = state.metadata.get("feature_names", ())
    estimator.load_state(state.get_child("estimator") if "estimator" in state.metadata else state)
    return estimator


def _hash_samples(samples: Samples, excluded_features: Any = ()) -> str:
    features = [
        (name, [values.axes[-1].tolist(), values.to_numpy()] if hasattr(values, "axes") else values)
        for name, values in (*samples.item_features.items(), *samples.row_features.items())
        if name not in excluded_features
    ]
    return compute_fingerprint(samples.items.to_json(), samples.rows.to_json(), features)
