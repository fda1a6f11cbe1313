"""Fitting, scoring and saving the model of an entry under `exports`."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from askance.core.config.evaluation import CompareSettings
from askance.core.config.experiments import ExportSettings
from askance.core.config.params import Params
from askance.core.errors import AskanceError
from askance.core.paths import get_model_directory, get_output_path
from askance.core.registry import FEATURE_MODALITIES
from askance.core.runtime import Runtime
from askance.core.stage import Metrics
from askance.core.system import GENERATOR
from askance.core.tables import read_table
from askance.data.gaze_corpus import GazeCorpus
from askance.data.samples import Split
from askance.data.store import CorpusStore
from askance.data.text import clean_text
from askance.evaluation import metrics
from askance.evaluation.bootstrap import Estimate, bootstrap_metrics
from askance.evaluation.classification import estimate_scores
from askance.evaluation.cross_validation import calibrate_pipeline
from askance.evaluation.splitters import build_folds, build_full_split
from askance.inference.model_card import render_model_card
from askance.models.factory import PipelineFactory
from askance.models.gaze_regression import GazeRegressor
from askance.models.persistence import save_model
from askance.models.scanpath_generation import GeneratorTrainer
from askance.models.state import ModelState


def export_model(params: Params, name: str, runtime: Runtime) -> Metrics:
    """Fit the entry `name` of `params.exports` on `runtime`, save it, and return its scores."""
    entry, store = params.exports[name], CorpusStore()
    if entry.system is None:
        state = fit_gaze_model(params, entry.corpus, store, runtime)
    else:
        state = ClassifierExport(params, entry, store, runtime).fit_final_state()
    texts, notes = store.read_table(entry.corpus, "items")["text"], []
    for corpus in [entry.corpus] if entry.system else params.generator.corpora:
        metadata = store.read_metadata(corpus, "items")
        caveat = metadata["caveats"].get(entry.label)
        sentences = (metadata["citation"], caveat, params.corpora[corpus].note)
        notes += [f"{corpus}: {sentence}" for sentence in sentences if sentence]
    # Outside these quantiles, there are too few texts to learn from.
    min_words, max_words = texts.str.split().map(len).quantile([0.01, 0.95]).round()
    state = state.with_metadata(
        words={"fewest": int(min_words), "most": int(max_words)},
        label=entry.label,
        corpus=entry.corpus,
        toy=params.study == "sample",
        # Only if cleaning would have changed no training text.
        cleans_text=bool((texts.map(clean_text) == texts).all()),
        confidence=params.compare.confidence,
        notes=notes,
    )
    save_model(get_model_directory(params.study, name), state, render_model_card(state.metadata))
    return {metric: score["value"] for metric, score in state.metadata["scores"].items()}


class ClassifierExport:
    """The `pipeline` and `folds` of `entry` in `params`, from `store`, for `runtime`."""

    def __init__(
        self, params: Params, entry: ExportSettings, store: CorpusStore, runtime: Runtime
    ) -> None:
        # An exported model is deterministic, and its scores must describe it.
        params = replace(params, fusion=replace(params.fusion, test_dropout=False))
        [system] = entry.to_experiment().parse_systems()
        task = store.load_task(entry.corpus, entry.label)
        selection = (task, params.folds, system.protocol, entry.recorded_items)
        self.folds, self._full_split = build_folds(*selection), build_full_split(*selection)
        factory = PipelineFactory(params, store, task, runtime)
        factory.validate_gaze(system, self._full_split.samples)
        self.pipeline, self._compare = factory.build_pipeline(system), params.compare
        modalities = {*system.inputs, *["text"] * system.predicts_gaze}
        self._features = _describe_features(store, entry.corpus, modalities)

    def fit_final_state(self) -> ModelState:
        """Return the model fitted on all the items, with its temperature and held-out scores."""
        temperature, rows = calibrate_pipeline(self.pipeline, self.folds)
        scores: Metrics = {}
        for build in (metrics.build_classification_scorer, metrics.build_calibration_scorer):
            scores |= _format_estimates(estimate_scores(rows, self._compare, build), self._compare)
        state = self.fit_state(self._full_split)
        return state.with_metadata(temperature=temperature, scores=scores)

    def fit_state(self, split: Split) -> ModelState:
        """Return the model fitted on the training items of `split`, with the first seed."""
        has_context = split.samples.items["context"].map(len) > 0
        return self.pipeline.fit_state(split, self.pipeline.seeds[0]).with_metadata(
            items=int(split.training_mask.sum()),
            features=self._features,
            context="always" if has_context.all() else "not always",
        )


def fit_gaze_model(params: Params, corpus: str, store: CorpusStore, runtime: Runtime) -> ModelState:
    """Return the gaze predictor and generator of `corpus` in `store`, by `params` on `runtime`."""
    if corpus not in params.generator.corpora or params.corpora[corpus].gaze_from != corpus:
        raise AskanceError(
            f"to export {corpus}'s gaze, list it in generator.corpora and as its own gaze_from"
        )
    if store.read_table(corpus, "reported")["reader"].notna().any():
        raise AskanceError(f"to export {corpus}'s gaze, it needs fixations and measures: auto")
    settings, scores = params.gaze_predictor, {}
    measures, totals = (
        read_table(get_output_path(params.study, stage, corpus, "predictions"))
        for stage in ("gaze_predictor", "generator")
    )
    for name, rows in measures[measures["system"] == settings.model].groupby("measure", sort=False):
        estimates = _estimate_scores(metrics.build_correlation_scorer(rows), params.compare)
        scores[f"pearson:{name}"] = estimates["pearson"]
    for system in (GENERATOR, "readers"):
        scorer = metrics.build_ratio_scorer(totals[totals["system"] == system])
        estimates = _estimate_scores(scorer, params.compare)
        scores |= {f"{system}:{metric}": score for metric, score in estimates.items()}
    texts, trainer = GazeCorpus.from_store(store, corpus), GeneratorTrainer(params, store, runtime)
    regressor = GazeRegressor.from_settings(settings, runtime)
    seed = settings.get_seeds(params.seed)[0]
    return ModelState(
        {"features": _describe_features(store, corpus, {"text"}), "scores": scores}
    ).with_children(
        predictor=regressor.fit_state(texts, texts.has_gaze, seed),
        generator=trainer.fit_state(trainer.exclude_folds(), corpus),
    )


def _describe_features(store: CorpusStore, corpus: str, modalities: Collection[str]) -> Metrics:
    names = filter(modalities.__contains__, FEATURE_MODALITIES)
    features = {name: store.read_metadata(corpus, name) for name in names}
    for metadata in features.values():
        metadata.pop("names", None)  # of the columns
    return features


def _estimate_scores(scorer: metrics.Scorer, settings: CompareSettings) -> Metrics:
    return _format_estimates(bootstrap_metrics(scorer, settings), settings)


def _format_estimates(estimates: dict[str, Estimate], settings: CompareSettings) -> Metrics:
    scores = {}
    for metric, estimate in estimates.items():
        values = np.round([estimate.value, *estimate.get_interval(settings.confidence)], 4)
        scores[metric] = dict(zip(("value", "low", "high"), values.tolist(), strict=True))
    return scores
