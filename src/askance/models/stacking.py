"""`best`, which stacks frozen features inside each training fold, and one NLI model alone."""

from collections.abc import Callable, Container
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from askance.core.cache import ArrayCache
from askance.core.config.models import BestSettings
from askance.core.errors import AskanceError, format_list
from askance.core.registry import CLIP_MODALITIES
from askance.core.tables import CLIP_COLUMNS
from askance.data.folds import assign_inner_folds
from askance.data.samples import Samples, TrainingSet
from askance.features.nli import StackFeatures
from askance.models.base import Estimator
from askance.models.preprocessing import apply_scaler, fit_scaler
from askance.models.ridge import count_ridge_folds, fit_ridge, fit_stack
from askance.models.state import ModelState

Vectors = dict[str, np.ndarray]
_RIDGE_KEYS = ("scale", "weights", "bias")


class StackingClassifier(Estimator):
    """A ridge classifier for each item feature, and non-negative weights over their scores."""

    settings: BestSettings

    def prepare_inputs(self, samples: Samples) -> Samples:
        """Return `samples` with the vectors of the frozen text and speech encoders."""
        features, names = samples.item_features, self.feature_names_
        get_vectors = self.context.get_shared if names is None else lambda _, create: create()
        extract = partial(self._get_encoders(samples).extract_vectors, selected=names)
        # The order of the candidates decides the last digits of their weights.
        vectors = {name: features[name] for name in features.keys() & {"text"}}
        vectors |= get_vectors("text_vectors", lambda: _extract_by_corpus(extract, samples.items))
        if "audio" in self.system.inputs:
            clips = [Path(clip) for clip in samples.items[CLIP_COLUMNS["utterance"]]]
            vectors |= {name: features[name] for name in features.keys() & {"audio"}}
            vectors |= get_vectors("speech_vectors", lambda: self._speech.extract_vectors(clips))
        return replace(samples, item_features=vectors | dict(features))

    def fit(self, training_set: TrainingSet, seed: int) -> Self:
        """Fit each ridge and their weights to `training_set`, on inner folds drawn by `seed`."""
        samples, targets = training_set.samples, training_set.class_probabilities
        fold_count = count_ridge_folds(len(targets))
        folds = assign_inner_folds(training_set.strata, training_set.groups, fold_count, seed)
        cache, scores = ArrayCache(__file__, ("numpy",), self.context.runtime), {}
        arrays: Vectors = {}
        for name, values in samples.item_features.items():
            scaler = fit_scaler(np.ascontiguousarray(values))
            inputs = (apply_scaler(np.ascontiguousarray(values), scaler), targets, folds)
            ridge = {"scale": scaler} | cache.get_or_compute(inputs, partial(fit_ridge, *inputs))
            arrays |= {f"{name}/{key}": ridge[key] for key in _RIDGE_KEYS}
            scores[name] = ridge["held_out"]
        weights, arrays["bias"] = fit_stack(list(scores.values()), targets)
        self._weights, self._arrays = dict(zip(scores, weights.tolist(), strict=True)), arrays
        self.selected_params_ = {name: round(weight, 2) for name, weight in self._weights.items()}
        return self

    def predict_logits(self, samples: Samples) -> np.ndarray:
        """Return the weighted sum of the ridges' scores for `samples`."""
        logits = np.tile(self._arrays["bias"], (len(samples.items), 1))
        for name, weight in self._weights.items():
            if weight:
                ridge = {key: self._arrays[f"{name}/{key}"] for key in _RIDGE_KEYS}
                values = apply_scaler(
                    np.ascontiguousarray(samples.item_features[name]), ridge["scale"]
                )
                logits += weight * (values @ ridge["weights"] + ridge["bias"])
        return logits

    def validate_inputs(self, samples: Samples) -> None:
        """Raise if a text of `samples` has too many tokens for any encoder."""
        self._get_encoders(samples).validate_items(samples.items)

    def get_metadata(self) -> dict[str, Any]:
        """Return the study's text encoder, and the revision of every other encoder."""
        features = self.context.feature_metadata
        checkpoints = self.context.shared["encoders"].checkpoints
        encoders = [checkpoint.get_metadata() for checkpoint in checkpoints]
        encoders += [features[name] for name in CLIP_MODALITIES if name in features]
        if "audio" in self.system.inputs:
            encoders += [checkpoint.get_metadata() for checkpoint in self._speech.checkpoints]
        candidates = {row["encoder"]: row["revision"] for row in encoders if "revision" in row}
        text = {key: features["text"][key] for key in ("encoder", "revision")}
        return text | {"candidates": candidates}

    def get_state(self) -> ModelState:
        """Return the ridges, their weights and the names of the encoders."""
        encoders = self.context.shared["encoders"]
        metadata = {"weights": self._weights, "candidates": encoders.arguments}
        metadata |= {"speech": self._speech.arguments} if "audio" in self.system.inputs else {}
        return ModelState(metadata, self._arrays)

    def load_state(self, state: ModelState) -> None:
        """Restore the stack from `state`. A candidate with no weight is never computed."""
        arguments, shared = state.metadata["candidates"], self.context.shared
        self._weights, self._arrays = state.metadata["weights"], state.arrays
        self.feature_names_ = [name for name, weight in self._weights.items() if weight]
        self.reads_context_ = bool(arguments["dialogue"] and arguments["judges"])
        shared["encoders"] = StackFeatures(**arguments, runtime=self.context.runtime, cached=False)
        if speech := state.metadata.get("speech"):
            shared["speech"] = self._build_speech(**speech, selected=self.feature_names_)

    def _get_encoders(self, samples: Samples) -> StackFeatures:
        return self.context.get_shared("encoders", partial(self._build_encoders, samples.items))

    def _build_encoders(self, items: pd.DataFrame) -> StackFeatures:
        settings, context = self.settings, self.context
        hypotheses = settings.hypotheses.get(context.label, {})
        if settings.judges and not (hypotheses and set(hypotheses) <= set(context.class_names)):
            raise AskanceError(
                f"best.hypotheses.{context.label} must give a sentence for one or more of these "
                f"classes, and for no other: {format_list(context.class_names)}; got {hypotheses}"
            )
        is_dialogue = bool(items["context"].map(len).any())
        arguments = (settings.encoders, settings.judges, hypotheses, is_dialogue)
        encoders = StackFeatures(*arguments, context.runtime)
        encoders.validate_items(items)
        return encoders

    @property
    def _speech(self) -> Any:
        def create() -> Any:
            return self._build_speech(self.settings.speech_encoders, self.settings.speech_layers)

        return self.context.get_shared("speech", create)

    def _build_speech(
        self, encoders: Any, layers: Any, selected: Container[str] | None = None
    ) -> Any:
        # Imported here, so that systems without audio load no decoder.
        from askance.features.audio.speech import SpeechCandidates

        return SpeechCandidates(encoders, layers, self.context.runtime, selected)


class ZeroShotClassifier(StackingClassifier):
    """The first NLI model's margin for each class's hypothesis, with no training."""

    def prepare_inputs(self, samples: Samples) -> Samples:
        """Return `samples` with their logits. A class with no hypothesis has a logit of 0."""
        encoders, names = self._get_encoders(samples), self.context.class_names
        hypotheses = encoders.arguments["hypotheses"]
        if not self.settings.judges or len(hypotheses) < len(names) - 1:
            raise AskanceError(
                "zero_shot needs one of best.judges, and a hypothesis for every class but one of "
                f"{format_list(names)}; got {hypotheses}"
            )
        margins = _extract_by_corpus(encoders.compute_margins, samples.items)
        zeros = np.zeros(len(samples.items))
        logits = np.stack([margins.get(name, zeros) for name in names], axis=1)
        return replace(samples, item_features={"logits": logits})

    def fit(self, training_set: TrainingSet, seed: int) -> Self:
        """Learn nothing from `training_set`. `seed` has no effect."""
        return self

    def predict_logits(self, samples: Samples) -> np.ndarray:
        """Return the logits that `prepare_inputs` gave `samples`."""
        return samples.item_features["logits"]


def _extract_by_corpus(extract: Callable[[pd.DataFrame], Vectors], items: pd.DataFrame) -> Vectors:
    """A transfer's source comes first. Encoded separately, its batches are in the cache."""
    parts = [extract(part) for _, part in items.groupby("is_source", sort=False)]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
