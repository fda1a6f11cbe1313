"""A saved system from users' input to logits: its features, its transforms and its estimator."""

from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd

from askance.core.errors import AskanceError, format_list
from askance.core.registry import CLIP_MODALITIES, FEATURE_MODALITIES
from askance.core.runtime import Runtime
from askance.core.tables import CLIP_COLUMNS
from askance.data.measures.trial import compute_trial_measures
from askance.data.samples import Samples
from askance.data.user_input import UserInput
from askance.inference.feature_extraction import FeatureExtractor
from askance.models.gaze_regression import predict_gaze_scores
from askance.models.pipeline import finalize_samples, load_estimator, predict_rows, restrict_samples
from askance.models.scanpath_generation import ScanpathSampler
from askance.models.state import ModelState
from askance.models.transforms import RecordedScanpaths, apply_measure_selector

_DESCRIPTIONS = {
    "context": "the turns before each text, as context",
    "clips": "a clip",
    "context clips": "a context clip",
    "fixations": "recorded fixations",
}


class LoadedPipeline:
    """The system in `state`, to run on `runtime`. It loads each pretrained model on first use."""

    def __init__(self, state: ModelState, runtime: Runtime) -> None:
        self._state, self._runtime, self._estimator = state, runtime, load_estimator(state, runtime)
        self._extractor = FeatureExtractor(state.metadata["features"], runtime)
        self._system, self._names = self._estimator.system, self._estimator.feature_names_ or ()
        reads = {
            "context": "text_context" in self._names or self._estimator.reads_context_,
            "clips": self._system.inputs & {*CLIP_MODALITIES},
            "context clips": {"audio_context", "video_context"} & {*self._names},
            "fixations": self._system.reads_recorded_gaze,
        }
        self.inputs = [name for name in reads if reads[name]]  # besides the texts

    def validate_input(self, user_input: UserInput) -> None:
        """Raise unless `predict_logits` can take `user_input`, without loading any weights."""
        self._extractor.validate_texts(user_input)
        self._estimator.validate_inputs(restrict_samples(user_input.samples, self._system))
        if self._system.generates_gaze:
            self._sampler.encoder.tokenize(user_input.get_column("words"))
        needs_context = (
            "text_context" in self._names and self._state.metadata["context"] == "always"
        )
        is_optional = {"context": not needs_context, "fixations": self._system.imputes_gaze}
        items, presence = user_input.items, user_input.get_presence()
        for name in self.inputs:
            if not is_optional.get(name) and len(ids := items["id"][~presence[name]]):
                needs = f"this model needs {_DESCRIPTIONS[name]}"
                raise AskanceError(f"{needs}, and these texts have none: {format_list(ids)}")
        for name, stream in (("clips", "utterance"), ("context clips", "context")):
            clips = items[CLIP_COLUMNS[stream]] if name in self.inputs else ()
            if missing := [clip for clip in clips if not Path(clip).is_file()]:
                raise AskanceError(f"these clips do not exist: {format_list(missing)}")

    def predict_logits(self, user_input: UserInput) -> np.ndarray:
        """Return the logits of each row of `user_input`."""
        system, state, samples = self._system, self._state, user_input.samples
        extract = cache(partial(self._extractor.extract_vectors, user_input=user_input))
        names = [key for key in self._names if key.removesuffix("_context") in FEATURE_MODALITIES]
        # Clips first, so that an unusable one is reported before the text encoder loads.
        for name in sorted(names, key=lambda name: name.startswith("text")):
            extract(name)
        samples = samples.add_item_features(**{name: extract(name) for name in names})
        prepared = self._estimator.prepare_inputs(restrict_samples(samples, system))
        samples = replace(samples, item_features=prepared.item_features)
        if "gaze" in system.inputs:
            samples = apply_measure_selector(_add_measures(samples, user_input.fixations), state)
        if "predicted_gaze" in self._names or (
            system.imputes_gaze and not samples.row_has_gaze.all()
        ):
            inputs = (extract("text"), samples.word_counts, self._runtime)
            gaze = predict_gaze_scores(state.get_child("predictor"), *inputs)
            samples = samples.add_item_features(predicted_gaze=gaze)
        if system.generates_gaze:
            count, seed = state.metadata["generator"]["samples"], state.metadata["seed"]
            sampled = self._sampler.sample_scanpaths(user_input.get_column("words"), count, seed)
            words = [[path.words for path in paths] for paths in sampled]
            samples = samples.add_item_features(scanpaths=words)
        elif "scanpaths" in system.inputs:
            words = RecordedScanpaths(user_input.fixations).get_scanpaths(samples)
            samples = samples.add_item_features(scanpaths=words)
        samples = finalize_samples(samples, system, state.metadata["seed"])
        return predict_rows(self._estimator, samples)

    @cached_property
    def _sampler(self) -> ScanpathSampler:
        return ScanpathSampler(self._state.get_child("generator"), self._runtime)


def _add_measures(samples: Samples, fixations: pd.DataFrame) -> Samples:
    if fixations.empty:
        return samples
    trials = compute_trial_measures(fixations, pd.Series(samples.word_counts, samples.items["id"]))
    return replace(samples, rows=samples.rows.merge(trials, how="left"))
