"""Checks that any estimator must pass. Call `check_estimator` from a plugin's own tests."""

import os
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

from askance.core.config.loading import parse_params
from askance.core.config.params import Params
from askance.core.registry import FEATURE_MODALITIES
from askance.core.runtime import Runtime
from askance.core.system import SystemSpec
from askance.data.corpora.corpus import Corpus
from askance.data.memory_store import MemoryStore
from askance.data.samples import Samples, Split
from askance.evaluation.splitters import build_folds
from askance.models.factory import PipelineFactory
from askance.models.persistence import load_model_state, save_model
from askance.models.pipeline import SystemPipeline, load_estimator, predict_rows

_ITEM_COUNT, _READER_COUNT, _VECTOR_SIZE = 60, 3, 8
_WORDS = np.array(["what", "a", "great", "day", "the", "train", "was", "late", "again", "today"])
_FEATURE_TABLES = (*FEATURE_MODALITIES, "predicted_gaze")
_TOLERANCE = 1e-3  # a float depends on the other rows of its batch


def check_estimator(name: str, sections: Mapping[str, Any] | None = None) -> None:
    """Raise unless the system `name` passes every check, on a generated corpus without clips.

    Its logits must have the right shape, must repeat for a seed, and must not depend on other
    test items. If it is exportable, they must be the same after it is saved and loaded.

    Args:
        name: A system, such as `forest:text+gaze`.
        sections: Sections of the params, such as `{"estimators": {"forest": {"trees": 10}}}`.
    """
    entry = {"format": "tables", "folder": ".", "gaze_from": "check"}
    values = {"study": "check", "corpora": {"check": entry}}
    params = parse_params(values | dict(sections or {}), Path("sections"))
    params = replace(params, generator=replace(params.generator, corpora=("check",)))
    system, runtime = SystemSpec.parse(name), Runtime.select("cpu", "fp32")
    with (
        TemporaryDirectory() as directory,
        patch.dict(os.environ, ASKANCE_CACHE=directory),
        runtime.activate(),
    ):
        pipeline, split = _build_pipeline(system, params, runtime)
        expected, samples = _fit_predict(pipeline, split)
        logits, _ = _fit_predict(pipeline, split)
        _assert_close(logits, expected, f"{name}: two fits with one seed differ")

        changed_ids = samples.items["id"][::2]
        logits, _ = _fit_predict(*_build_pipeline(system, params, runtime, set(changed_ids)))
        is_unchanged = ~samples.rows["item"].isin(changed_ids).to_numpy()
        message = f"{name}: the logits of a test item depend on other test items"
        _assert_close(logits[is_unchanged], expected[is_unchanged], message)

        if system.spec.exportable:
            save_model(Path(directory), pipeline.fit_state(split, pipeline.seeds[0]), "")
            estimator = load_estimator(load_model_state(Path(directory)), runtime)
            logits = predict_rows(estimator, samples)
            _assert_close(logits, expected, f"{name}: the loaded model differs")


def _build_pipeline(
    system: SystemSpec, params: Params, runtime: Runtime, changed_ids: Collection[str] = ()
) -> tuple[SystemPipeline, Split]:
    """The items with `changed_ids` get other texts, vectors and gaze."""
    items, fixations, vectors = [], [], []
    for index in range(_ITEM_COUNT):
        item, label = str(index), index % 2
        rng = np.random.default_rng([index, item in changed_ids])
        words = [*rng.choice(_WORDS, rng.integers(4, 9)), item]
        items.append({"id": item, "text": " ".join(words), "label:check": "ab"[label]})
        vectors.append(rng.normal(label + 5 * (item in changed_ids), size=_VECTOR_SIZE))
        for reader in range(_READER_COUNT):
            path = rng.integers(len(words), size=len(words) + 3 * label)
            fixations += [(item, f"r{reader}", word, rng.uniform(100, 400)) for word in path]
    columns = ["item", "reader", "word", "duration_ms"]
    table = pd.DataFrame(items).assign(speaker="a")
    corpus = Corpus.build(table, pd.DataFrame(fixations, columns=columns))
    indices = np.arange(_ITEM_COUNT) // 2
    folds = corpus.items[["id"]].assign(fold=indices % params.folds.count, part=indices // 3 % 2)
    store = MemoryStore.from_corpus("check", corpus, folds)
    features = corpus.items[["id"]].assign(
        stream="utterance", vector=list(np.array(vectors, np.float32))
    )
    store = store.add_tables("check", dict.fromkeys(_FEATURE_TABLES, features))
    task = store.load_task("check", "check")
    pipeline = PipelineFactory(params, store, task, runtime).build_pipeline(system)
    return pipeline, build_folds(task, params.folds, system.protocol)[0].split


def _fit_predict(pipeline: SystemPipeline, split: Split) -> tuple[np.ndarray, Samples]:
    estimator, training_set, samples = pipeline.prepare_fit(split, pipeline.seeds[0])
    estimator.fit(training_set, pipeline.seeds[0])
    return predict_rows(estimator, samples), samples


def _assert_close(actual: np.ndarray, expected: np.ndarray, message: str) -> None:
    np.testing.assert_allclose(actual, expected, _TOLERANCE, _TOLERANCE, err_msg=message)
