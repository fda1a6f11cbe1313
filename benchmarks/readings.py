"""Texts with their readers' scanpaths, as the inputs of askance and of the baseline."""

from itertools import cycle

import numpy as np
import pandas as pd

from askance.core.config.evaluation import CompareSettings, FoldSettings
from askance.core.config.models import PlmAsSettings
from askance.core.runtime import Runtime
from askance.core.system import EvaluationProtocol, SystemSpec
from askance.data.folds import assign_folds
from askance.data.task import Task
from askance.evaluation.bootstrap import Estimate, bootstrap_metrics
from askance.evaluation.metrics import build_classification_scorer
from askance.evaluation.splitters import build_folds, build_full_split
from askance.features.pretrained import Checkpoint
from askance.features.tokenization import tokenize_words
from askance.models.pipeline import SystemPipeline
from askance.models.trainer import NetworkEstimator, TrainingJob
from askance.models.transforms import RecordedScanpaths
from benchmarks.baselines.plm_as import Row
from benchmarks.benchmark import Options
from benchmarks.inputs import load_gaze_corpus
from benchmarks.pipelines import build_factory


class ReadingData:
    """The sentiment `task` that `options` select, with its `folds` and the `name` of its texts."""

    def __init__(self, options: Options) -> None:
        self.name, items, self._fixations = load_gaze_corpus(options)
        items = items[::25] if options.toy else items
        # A trial has gaze if it has any measure, and PLM-AS reads none.
        trials = self._fixations[["item", "reader"]].drop_duplicates().assign(placeholder=1)
        folds = assign_folds(items, FoldSettings())
        self.task = Task.from_tables(self.name, "sentiment", items, folds, trials)
        self.folds = build_folds(self.task, FoldSettings())

    def build_pipeline(
        self, settings: PlmAsSettings, runtime: Runtime, model: str = "plm_as"
    ) -> SystemPipeline:
        """Return the pipeline of the estimator `model`, with `settings` on `runtime`."""
        factory = build_factory(self.task, {"fixations": self._fixations}, runtime, plm_as=settings)
        return factory.build_pipeline(SystemSpec(model))

    def build_job(
        self, settings: PlmAsSettings, runtime: Runtime, model: str = "plm_as"
    ) -> TrainingJob:
        """Return the job that trains `model` on all the items, with `settings` on `runtime`."""
        split = build_full_split(self.task, FoldSettings(), EvaluationProtocol(), None)
        pipeline = self.build_pipeline(settings, runtime, model)
        estimator, training_set, _ = pipeline.prepare_fit(split, 0)
        assert isinstance(estimator, NetworkEstimator)
        return estimator.build_job(training_set)

    def build_baseline_rows(self, encoder: str) -> list[list[Row]]:
        """Return the baseline's rows for each item, with the tokenizer of `encoder`."""
        samples = self.task.samples
        words = dict(samples.items[["id", "words"]].to_numpy())
        items = zip(
            tokenize_words(Checkpoint.resolve(encoder).load_tokenizer(), words),
            RecordedScanpaths(self._fixations).get_scanpaths(samples),
            self.task.labelled_samples.targets,
            strict=True,
        )
        return [
            [Row(text.ids, text.map_to_tokens(path).tolist(), int(target)) for path in paths]
            for text, paths, target in items
        ]

    def compare_scores(
        self, ours: list[np.ndarray], baseline: list[np.ndarray]
    ) -> dict[str, float]:
        """Return the macro-F1 of `ours` and `baseline`, and the interval of their difference.

        Each is a list of test logits, ordered by seed and then by fold.
        """
        ours_f1, baseline_f1 = map(self._estimate_macro_f1, (ours, baseline))
        low, high = ours_f1.subtract(baseline_f1).get_interval(CompareSettings.confidence)
        return {
            "ours_macro_f1": ours_f1.value,
            "baseline_macro_f1": baseline_f1.value,
            "difference_low": low,
            "difference_high": high,
        }

    def _estimate_macro_f1(self, logits_by_fit: list[np.ndarray]) -> Estimate:
        predictions = pd.concat(
            fold.build_predictions(logits).assign(seed=index // len(self.folds))
            for index, (fold, logits) in enumerate(zip(cycle(self.folds), logits_by_fit))
        )
        scorer = build_classification_scorer(predictions)
        return bootstrap_metrics(scorer, CompareSettings())["macro_f1"]
