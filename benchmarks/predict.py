"""Prediction for 1,000 texts, with a model like the public study's `sentiment`."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import askance
from askance.core.config.features import TextSettings
from askance.core.config.models import BestSettings
from askance.features.nli import StackFeatures
from askance.features.text import TextEncoder
from askance.models.persistence import save_model
from askance.models.preprocessing import fit_scaler
from askance.models.state import ModelState
from benchmarks.baselines.predict import BaselineStack
from benchmarks.benchmark import Benchmark, Options, Run
from benchmarks.encoders import get_bart_large, get_small_bert
from benchmarks.inputs import load_gaze_corpus

_TOY_SETTINGS = BestSettings(encoders=(), judges=("cross-encoder/nli-MiniLM2-L6-H768",))
_STRIDE = 20
_BASELINE_TEXTS = slice(_STRIDE // 2, None, _STRIDE)


class Predict(Benchmark):
    """An exported `best` against `BaselineStack`."""

    # The baseline's time is linear in the number of texts, so it runs on a sample of them.
    baseline_fraction = 1 / _STRIDE

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        source, items, _ = load_gaze_corpus(options)
        texts = sorted(items["text"], key=len)
        texts = (
            texts[::25]
            if options.toy
            else texts + [f"Well. {text}" for text in texts[: 1000 - len(texts)]]
        )
        self.warm_up, self.rounds = texts[_BASELINE_TEXTS], [texts]
        self.description = f"{len(texts)} {source}; best@no_gaze, its stack random"
        self.model_directory = str(options.scratch_directory / "model")
        self._write_model(self.warm_up[::2] if len(self.warm_up) > 9 else texts)

    def load_askance(self) -> Run:
        """Return a function that predicts all texts, and returns the sample's probabilities."""
        model = askance.load(self.model_directory, device=self.options.device)
        return lambda texts: [
            prediction["probabilities"]["yes"]
            for prediction in model.predict(texts)[_BASELINE_TEXTS]
        ]

    def load_baseline(self) -> Run:
        """Return a function from texts to the sample's probabilities, with `BaselineStack`."""
        model = BaselineStack(self.model_directory, self.get_device())
        return lambda texts: [model(text)[1] for text in texts[_BASELINE_TEXTS]]

    def compute_agreement(self, ours: list[Any], baseline: list[Any]) -> dict[str, float]:
        """Return the largest difference between the probabilities in `ours` and `baseline`."""
        return {"largest_gap_in_probability": np.abs(np.subtract(ours, baseline)).max()}

    def check_agreement(self, agreement: dict[str, float]) -> bool:
        """Return whether the largest difference in `agreement` is less than 0.05."""
        return agreement["largest_gap_in_probability"] < 0.05

    def _write_model(self, texts: list[str]) -> None:
        """Save a stack scaled on `texts`. Every weight is 1, so that every encoder runs."""
        settings = _TOY_SETTINGS if self.options.toy else BestSettings()
        runtime = self.get_runtime()
        _, name = (get_small_bert if self.options.toy else get_bart_large)(self.options)
        items = pd.DataFrame({"id": range(len(texts)), "text": texts})
        encoder = TextEncoder(TextSettings(encoder=name), runtime)
        text = encoder.encode(encoder.tokenize_utterances(items["text"].to_dict()))
        features = StackFeatures(
            settings.encoders, settings.judges, settings.hypotheses["sentiment"], False, runtime
        )
        vectors = {"text": text.vectors, **features.extract_vectors(items)}
        rng, arrays = np.random.default_rng(0), {"bias": np.zeros(2)}
        for candidate, values in vectors.items():
            arrays[f"{candidate}/scale"] = fit_scaler(values)
            arrays[f"{candidate}/bias"] = np.zeros(2)
            arrays[f"{candidate}/weights"] = rng.normal(0, 0.01, (values.shape[1], 2))
        metadata = {
            "label": "sentiment",
            "system": "best@no_gaze",
            "classes": ["no", "yes"],
            "toy": False,
            "seed": 0,
            "features": {"text": text.metadata},
            "candidates": features.arguments,
            "weights": dict.fromkeys(vectors, 1),
            "temperature": 1,
            "cleans_text": True,
        }
        save_model(Path(self.model_directory), ModelState(metadata, arrays), "")


BENCHMARK = Predict
