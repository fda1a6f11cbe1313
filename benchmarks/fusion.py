"""One fold of the table of 15 combinations of modalities, with three seeds."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score
from torch import nn

from askance.core.config.evaluation import FoldSettings
from askance.core.config.models import FusionSettings
from askance.core.registry import FEATURE_MODALITIES, list_combinations
from askance.core.system import SystemSpec
from askance.core.tables import LABEL_PREFIX
from askance.data.samples import Split
from askance.data.task import Task
from askance.evaluation.splitters import build_folds
from askance.models.factory import PipelineFactory
from benchmarks.baselines.fusion import BaselineGating, fit_and_predict
from benchmarks.benchmark import Benchmark, Options, Run
from benchmarks.pipelines import build_factory

_SIZES = {"text": 1024, "audio": 291, "video": 2048, "gaze": 25}
_TRAINING_ROWS, _TEST_ROWS, _SEED = 947, 255, 42
_FACTOR_COUNT = 10


class Fusion(Benchmark):
    """askance's fusion pipeline against `BaselineGating`. Each round is one combination."""

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        shared_size, epochs = (16, 1) if options.toy else (1024, 2)
        self.settings = FusionSettings(
            shared_size=shared_size, batch_size=64, epochs=epochs, patience=None, weight_decay=0
        )
        variants = list(list_combinations(tuple(_SIZES)))
        self.warm_up, self.rounds = variants[3], variants[-2:] if options.toy else variants
        rng, row_count = np.random.default_rng(0), _TRAINING_ROWS + _TEST_ROWS
        self.targets = rng.integers(2, size=row_count)
        self.training_mask = np.arange(row_count) < _TRAINING_ROWS

        def generate_stream(size: int) -> np.ndarray:
            """Return `size` noisy linear combinations of factors that correlate with the label."""
            factors = rng.normal(0.4 * self.targets[:, None], 1, (row_count, _FACTOR_COUNT))
            return rng.normal(factors @ rng.normal(size=(_FACTOR_COUNT, size))).astype(np.float32)

        self.streams = {name: generate_stream(size) for name, size in _SIZES.items()}
        for name in FEATURE_MODALITIES:
            self.streams[f"{name}_context"] = generate_stream(_SIZES[name])
        self.description = (
            f"{len(self.rounds)} combinations x 3 seeds x {epochs} epochs of "
            f"{_TRAINING_ROWS} generated rows; S = {shared_size}"
        )

    def load_askance(self) -> Run:
        """Return a function from modalities to askance's predicted classes for each seed."""
        factory, split = self.build_factory_and_split()

        def predict_classes(modalities: tuple[str, ...]) -> list[np.ndarray]:
            pipeline = factory.build_pipeline(SystemSpec("fusion", modalities))
            return [
                pipeline.fit_predict(split, seed).logits.argmax(axis=1) for seed in pipeline.seeds
            ]

        return predict_classes

    def load_baseline(self) -> Run:
        """Return a function from modalities to the baseline's predicted classes for each seed."""
        arguments = (self.targets, self.training_mask, self.settings)
        return lambda modalities: [
            fit_and_predict(self._get_streams(modalities), *arguments, seed, self.get_device())
            for seed in self.settings.get_seeds(_SEED)
        ]

    def compute_agreement(self, ours: list[Any], baseline: list[Any]) -> dict[str, float]:
        """Return the mean macro-F1 of `ours` and `baseline`, and its mean SD over seeds."""
        targets, metrics = self.targets[~self.training_mask], {}
        for arm, rounds in {"ours": ours, "baseline": baseline}.items():
            scores = [
                [100 * f1_score(targets, classes, average="macro") for classes in by_seed]
                for by_seed in rounds
            ]
            metrics[f"{arm}_macro_f1"] = float(np.mean(scores))
            metrics[f"{arm}_sd_over_seeds"] = np.std(scores, axis=1, ddof=1).mean()
        return metrics

    def check_agreement(self, agreement: dict[str, float]) -> bool:
        """Return whether the scores in `agreement` differ by at most the baseline's SD."""
        difference = abs(agreement["ours_macro_f1"] - agreement["baseline_macro_f1"])
        return difference <= agreement["baseline_sd_over_seeds"]

    def count_flop(self) -> float:
        """Return the FLOP count of the linear layers, in training and in testing."""
        training_row_count, flop = self.settings.epochs * _TRAINING_ROWS, 0
        for modalities in self.rounds:
            sizes = {name: x.shape[1] for name, x in self._get_streams(modalities).items()}
            model = BaselineGating(sizes, self.settings)
            head = sum(layer.weight.numel() for layer in model.head if isinstance(layer, nn.Linear))
            gates = model.attend.weight.numel() * (2 * len(modalities) + len(sizes))
            # Their inputs need no gradient.
            projections = sum(sizes.values()) * self.settings.shared_size
            flop += training_row_count * (6 * (head + gates) + 4 * projections)
            flop += _TEST_ROWS * 2 * (head + gates + projections)
        return flop * len(self.settings.seed_offsets)

    def build_factory_and_split(self) -> tuple[PipelineFactory, Split]:
        """Return a factory of pipelines on the generated streams, and their one split."""
        ids, labels = np.arange(len(self.targets)).astype(str), self.targets.astype(str)
        items = pd.DataFrame({"id": ids, "text": ids, LABEL_PREFIX + "sarcasm": labels})
        folds = pd.DataFrame({"id": ids, "fold": -self.training_mask.astype(int), "part": 0})
        measures = pd.DataFrame(self.streams["gaze"]).add_prefix("measure ")
        trials = measures.assign(item=ids, reader="a")
        task = Task.from_tables("generated", "sarcasm", items, folds, trials)
        tables = {
            name: pd.concat(
                pd.DataFrame({"id": ids, "stream": stream, "vector": list(self.streams[key])})
                for stream, key in {"utterance": name, "context": f"{name}_context"}.items()
            )
            for name in FEATURE_MODALITIES
        }
        factory = build_factory(task, tables, self.get_runtime(), seed=_SEED, fusion=self.settings)
        return factory, build_folds(task, FoldSettings())[0].split

    def _get_streams(self, modalities: tuple[str, ...]) -> dict[str, np.ndarray]:
        return {name: x for name, x in self.streams.items() if name.split("_")[0] in modalities}


BENCHMARK = Fusion
