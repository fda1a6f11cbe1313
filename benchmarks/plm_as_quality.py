"""Whether batches of whole texts score as well as shuffled rows, with a small BERT in 5 folds."""

from itertools import product
from typing import Any

import numpy as np
import torch

from askance.core.config.models import PlmAsSettings
from askance.evaluation.fold import Fold
from benchmarks.baselines.plm_as import PaddedPlmAs, Row, predict_logits, train_model
from benchmarks.benchmark import Benchmark, Options, Run
from benchmarks.encoders import get_small_bert
from benchmarks.readings import ReadingData


class PlmAsQuality(Benchmark):
    """askance's PLM-AS against `PaddedPlmAs`. Each round is one seed and one fold."""

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        model, encoder = get_small_bert(options)
        self.data = ReadingData(options)
        self.settings = PlmAsSettings(encoder=encoder, epochs=1 if options.toy else 10)
        self.rows = self.data.build_baseline_rows(encoder)
        self.rounds = list(product(self.settings.get_seeds(42), self.data.folds))
        self.description = (
            f"{len(self.rows)} {self.data.name}, 3 seeds x 5 folds x "
            f"{self.settings.epochs} epochs; {model}"
        )

    def load_askance(self) -> Run:
        """Return a function from a seed and a fold to askance's test logits."""
        pipeline = self.data.build_pipeline(self.settings, self.get_runtime())

        def fit_predict(inputs: tuple[int, Fold]) -> np.ndarray:
            seed, fold = inputs
            return pipeline.fit_predict(fold.split, seed).logits

        return fit_predict

    def load_baseline(self) -> Run:
        """Return a function from a seed and a fold to the test logits of `PaddedPlmAs`."""

        def fit_predict(inputs: tuple[int, Fold]) -> np.ndarray:
            (seed, fold), settings = inputs, self.settings
            training_rows: list[Row] = []
            test_rows: list[Row] = []
            for rows, is_training in zip(self.rows, fold.split.training_mask, strict=True):
                (training_rows if is_training else test_rows).extend(rows)
            torch.manual_seed(seed)
            model = PaddedPlmAs(settings.encoder, 2).to(self.get_device())
            train_model(model, training_rows, settings.epochs, settings.learning_rate, fused=True)
            return predict_logits(model, test_rows)

        return fit_predict

    def compute_agreement(self, ours: list[Any], baseline: list[Any]) -> dict[str, float]:
        """Return the macro-F1 of the logits in `ours` and `baseline`, and their difference."""
        return self.data.compare_scores(ours, baseline)

    def check_agreement(self, agreement: dict[str, float]) -> bool:
        """Return whether askance's macro-F1 in `agreement` is at most 1 below the baseline's."""
        return agreement["ours_macro_f1"] >= agreement["baseline_macro_f1"] - 1


BENCHMARK = PlmAsQuality
