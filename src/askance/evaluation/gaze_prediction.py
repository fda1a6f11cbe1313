"""Scoring gaze predictors on held-out folds, and predicting the gaze of a whole corpus."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from askance.core.config.params import Params, get_predictor_section
from askance.core.errors import AskanceError
from askance.core.parallel import parallel_map
from askance.core.paths import get_output_path, get_table_path
from askance.core.runtime import Runtime
from askance.core.stage import Metrics
from askance.core.tables import GAZE_PREDICTIONS, Features, write_features, write_table
from askance.data.gaze_corpus import GazeCorpus
from askance.data.measures.trial import SCORED_MEASURES, get_measure_names, get_preferred_measures
from askance.data.store import CorpusStore
from askance.evaluation.metrics import build_correlation_scorer
from askance.models.gaze_regression import GazeRegressor, aggregate_trials

# From a corpus, its training mask and a seed to each item's measures.
FitPredict = Callable[[GazeCorpus, np.ndarray, int], pd.DataFrame]


def run_gaze_predictor(params: Params, corpus: str, runtime: Runtime) -> Metrics:
    """Write the table `predicted_gaze` of `corpus` by `params` on `runtime`, and score it."""
    store, settings = CorpusStore(), params.gaze_predictor
    source_name = params.corpora[corpus].gaze_from
    source, target = (GazeCorpus.from_store(store, name) for name in (source_name, corpus))
    regressor = GazeRegressor.from_settings(settings, runtime)
    seeds = settings.get_seeds(params.seed)
    systems: dict[str, FitPredict] = {settings.model: regressor.fit_predict}
    names, by_seed = get_measure_names(source.trials), {}
    if source_name != corpus:
        if not source.has_gaze.any():
            raise AskanceError(f"{corpus} has gaze_from: {source_name}, which has no recorded gaze")
        if target.has_gaze.any() and get_measure_names(target.trials) != names:
            raise AskanceError(f"{corpus} has gaze_from: {source_name}, whose gaze measures differ")
        by_seed = {seed: regressor.transfer_gaze(source, target, seed) for seed in seeds}
        systems = {f"{settings.model}@from_{source_name}": lambda _, __, seed: by_seed[seed]}
    elif source.has_gaze.any():
        by_seed = {seed: regressor.cross_fit(target, target.items["id"], seed) for seed in seeds}

    text = store.read_metadata(corpus, "text")
    metadata = {"learned_from": source_name} | {key: text[key] for key in ("encoder", "revision")}
    axes = {"repeat": range(len(by_seed)), "id": target.items["id"]}
    rows = pd.MultiIndex.from_product(axes.values(), names=axes).to_frame(index=False)
    vectors = np.reshape(list(by_seed.values()), (len(rows), len(names)))
    features = Features(vectors, metadata | {"names": names})
    path = get_table_path(corpus, "predicted_gaze")
    write_features(path, rows.assign(stream="utterance"), features)

    predictions = pd.DataFrame(columns=[*GAZE_PREDICTIONS])
    if target.has_gaze.any():
        for name in ("ridge", "length"):
            systems[name] = GazeRegressor.from_settings(settings, runtime, name).fit_predict
        predictions = predict_held_out_gaze(target, systems, seeds).assign(corpus=corpus)
    path = get_output_path(params.study, "gaze_predictor", corpus, "predictions")
    metrics = _write_predictions(path, predictions, metadata, runtime)
    return {"present": True, **metrics} if by_seed else {"present": False}


def compare_gaze_predictors(params: Params, name: str, runtime: Runtime) -> Metrics:
    """Run the entry `name` of `experiments.predictors` in `params` on `runtime`, and score it."""
    # Imported here, so that the stage `gaze_predictor` does not wait for transformers.
    from askance.models.tokenized_corpus import TokenizedCorpus
    from askance.models.tuned_regressor import TunedRegressor

    entry, store, parts = params.experiments.predictors[name], CorpusStore(), []
    corpus = GazeCorpus.from_store(store, entry.corpus)
    if not corpus.has_gaze.any():
        raise AskanceError(f"{entry.corpus} has no recorded gaze to score a predictor on")
    metadata: Metrics = {"encoders": {"text": store.read_metadata(entry.corpus, "text")["encoder"]}}
    tokenize = cache(partial(TokenizedCorpus, corpus.items, params.gaze_encoder, runtime))
    for system in entry.systems:
        settings = getattr(params, get_predictor_section(system))
        regressor = GazeRegressor.from_settings(params.gaze_predictor, runtime, system)
        if settings is params.gaze_encoder:
            metadata |= tokenize().get_metadata()
            has_adapters = system == "roberta_adapter"
            tuned = TunedRegressor(tokenize(), params.gaze_encoder, runtime, has_adapters)
            regressor = GazeRegressor(tuned, regressor.over_length)
        seeds = settings.get_seeds(params.seed)[: entry.repeats]
        parts.append(predict_held_out_gaze(corpus, {system: regressor.fit_predict}, seeds))
    predictions = pd.concat(parts).assign(corpus=entry.corpus)
    path = get_output_path(params.study, "predictors", name, "predictions")
    return _write_predictions(path, predictions, metadata, runtime)


def predict_held_out_gaze(
    corpus: GazeCorpus, systems: Mapping[str, FitPredict], seeds: Sequence[int]
) -> pd.DataFrame:
    """Return what `systems` predict with `seeds` for each fold of `corpus`, beside its gaze."""
    folds, has_gaze = corpus.items["fold"].to_numpy(), corpus.has_gaze
    measures, gold = get_preferred_measures(corpus.trials, SCORED_MEASURES), {}
    for fold in np.unique(folds[has_gaze]):
        aggregate = partial(aggregate_trials, corpus, has_gaze & (folds != fold))
        gold[fold] = {"gold": aggregate("mean"), "gold_variance": aggregate("sem") ** 2}

    def predict_fold(job: tuple[str, int, int]) -> pd.DataFrame:
        system, seed, fold = job
        is_training, is_test = has_gaze & (folds != fold), has_gaze & (folds == fold)
        tables = {"predicted": systems[system](corpus, is_training, seed), **gold[fold]}
        columns = {name: table.loc[is_test, measures].unstack() for name, table in tables.items()}
        rows = pd.DataFrame(columns).rename_axis(["measure", "item"]).reset_index()
        return rows.assign(system=system, seed=seed)

    jobs = list(product(systems, seeds, gold))
    return pd.concat(parallel_map(predict_fold, jobs, "gaze predictors"), ignore_index=True)


def _write_predictions(
    path: Path, table: pd.DataFrame, metadata: Metrics, runtime: Runtime
) -> Metrics:
    write_table(path, table, GAZE_PREDICTIONS, metadata | {"hardware": runtime.get_metadata()})
    metrics = dict(metadata)
    for (system, measure), rows in table.groupby(["system", "measure"], sort=False):
        metrics.setdefault(system, {})[measure] = build_correlation_scorer(rows).summarize_scores()
    return metrics
