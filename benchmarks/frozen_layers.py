"""The time and macro-F1 of PLM-AS with three trained layers, as in the public study."""

from dataclasses import replace
from typing import Any

import numpy as np

from askance.core.config.models import PlmAsSettings
from benchmarks.benchmark import Benchmark, Options, Run
from benchmarks.encoders import get_bert_base
from benchmarks.readings import ReadingData

# The paper's rate, 2e-4, is far above the standard range for fine-tuning all of BERT.
_ALL_LAYERS_LEARNING_RATE = 4e-5


class FrozenLayers(Benchmark):
    """askance with three trained layers, against askance with all layers trained."""

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        model, encoder = get_bert_base(options)
        self.data, self.rounds = ReadingData(options), [42]
        self.settings = PlmAsSettings(encoder=encoder, epochs=3, seed_offsets=(0,))
        self.description = (
            f"{len(self.data.task.items)} {self.data.name}, 5 folds x 3 epochs; "
            f"the top 3 layers of {model}, against all"
        )

    def load_askance(self) -> Run:
        """Return a function from a seed to each fold's test logits, with three trained layers."""
        return self._build_run(replace(self.settings, trained_layers=3))

    def load_baseline(self) -> Run:
        """Return a function from a seed to each fold's test logits, with all layers trained."""
        return self._build_run(replace(self.settings, learning_rate=_ALL_LAYERS_LEARNING_RATE))

    def compute_agreement(self, ours: list[Any], baseline: list[Any]) -> dict[str, float]:
        """Return the macro-F1 of the logits in `ours` and `baseline`, and their difference."""
        return self.data.compare_scores(ours[0], baseline[0])

    def check_agreement(self, agreement: dict[str, float]) -> bool:
        """Return whether freezing lowers the macro-F1 in `agreement` by at most 2.

        With one seed on ETSA-II, the difference has an interval of about 1.5 in each direction.
        """
        return agreement["ours_macro_f1"] >= agreement["baseline_macro_f1"] - 2

    def _build_run(self, settings: PlmAsSettings) -> Run:
        def cross_validate(seed: int) -> list[np.ndarray]:
            pipeline = self.data.build_pipeline(settings, self.get_runtime())
            return [pipeline.fit_predict(fold.split, seed).logits for fold in self.data.folds]

        return cross_validate


BENCHMARK = FrozenLayers
