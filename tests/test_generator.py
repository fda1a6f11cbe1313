from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

from askance.core.errors import AskanceError
from askance.core.system import EvaluationProtocol
from askance.data.corpora.corpus import Corpus
from askance.evaluation.generator_evaluation import evaluate_generator
from askance.evaluation.metrics import build_ratio_scorer
from askance.evaluation.scanpath_metrics import (
    compute_path_similarity,
    compute_path_statistics,
    compute_reader_similarity,
)
from askance.evaluation.splitters import build_folds
from askance.models.nn.generator import ScanpathGenerator, sample_scanpaths
from askance.models.nn.generator_batch import GeneratorBatch, Scanpath, build_slots, build_steps
from askance.models.scanpath_generation import GeneratedScanpaths, GeneratorTrainer
from tests.helpers import build_task, corrupt_items
from tests.systems import (
    CORPUS,
    FOLDS,
    IDS,
    IN_FIRST_FOLD,
    PARAMS,
    THREE_FOLDS,
    build_pipeline,
    build_store,
    override_params,
    predict_systems,
)

TEXTS = [["to", "be"], ["or", "not", "to", "be", "at", "all"], ["so"]]
SLOTS = [build_slots(words, np.eye(len(words), 3), np.ones(1)) for words in TEXTS]


def build_untrained_network(vector_size):
    torch.manual_seed(0)
    return ScanpathGenerator(1, vector_size, 8, 0.5).eval()


@torch.no_grad()
def compute_likelihoods(model, text, paths, runtime):
    batch = GeneratorBatch.from_slots([SLOTS[text], SLOTS[1]], np.array([len(paths), 0]), runtime)
    steps = build_steps(paths, batch.last_slots.numpy())
    return model(batch, *map(torch.from_numpy, steps)).numpy()


def get_word_indices(paths_by_text):
    return [[path.words.tolist() for path in paths] for paths in paths_by_text]


def build_trainer(runtime, corpus=CORPUS, params=PARAMS):
    return GeneratorTrainer(params, build_store(corpus), runtime)


@pytest.mark.parametrize("vector_size", [0, 3])
def test_path_frequencies_match_likelihoods(fp32, vector_size):
    model = build_untrained_network(vector_size)
    if vector_size:  # so that a path's likelihood is independent of its durations
        model.progress.weight.data[:, 0] = 0
    [sampled] = sample_scanpaths(model, TEXTS[:1], SLOTS[:1], 6000, 0, fp32)
    frequent_paths = Counter(tuple(path.words) for path in sampled).most_common(12)
    paths = [Scanpath(np.array(words), np.full(len(words), 200)) for words, _ in frequent_paths]
    expected = 6000 * np.exp(compute_likelihoods(model, 0, paths, fp32)[:, 0].astype(float))
    counts = np.array([count for _, count in frequent_paths])
    assert np.abs((counts - expected) / np.sqrt(expected)).max() < 4


def test_sampled_durations_match_density(fp32):
    model = build_untrained_network(3)
    [sampled] = sample_scanpaths(model, TEXTS[2:], SLOTS[2:], 3000, 0, fp32)
    grid = np.linspace(0.5, 10, 400)
    paths = [Scanpath(np.zeros(1, int), np.exp([log_ms])) for log_ms in grid]
    cdf = np.exp(compute_likelihoods(model, 2, paths, fp32)[:, 1]).cumsum() * (grid[1] - grid[0])
    first_log_ms = np.log([path.durations_ms[0] for path in sampled])
    assert cdf[-1] == pytest.approx(1, abs=0.01)
    assert stats.kstest(first_log_ms, lambda x: np.interp(x, grid, cdf)).statistic < 0.04


@pytest.mark.parametrize("seed", range(3))
def test_paths_are_in_range_and_independent_of_batch(fp32, seed):
    batched = sample_scanpaths(build_untrained_network(3), TEXTS, SLOTS, 20, seed, fp32)
    for text, paths in enumerate(get_word_indices(batched)):
        unbatched = sample_scanpaths(
            build_untrained_network(3), [TEXTS[text]], [SLOTS[text]], 4, seed, fp32
        )
        assert get_word_indices(unbatched) == [paths[:4]]
        assert all(path and 0 <= min(path) <= max(path) < len(TEXTS[text]) for path in paths)


def test_path_length_is_capped(fp32):
    model = build_untrained_network(0)
    model.by_jump.bias.data[16] = 100
    sampled = sample_scanpaths(model, TEXTS, SLOTS, 2, 0, fp32)
    assert [len(paths[0].words) for paths in sampled] == [12 * len(slots) for slots in SLOTS]


def test_path_statistics_match_worked_example():
    readers = [np.array([0, 1, 1, 3, 2]), np.array([0, 3, 1])]
    assert compute_path_statistics(readers, 4) == {
        "skip_rate": (0.5, 4),
        "refixation_rate": (0.5, 3),
        "regression_rate": (1, 3),
        "path_length": (4, 1),
    }
    assert compute_reader_similarity(readers) == {"levenshtein": (0.6, 1)}
    assert compute_reader_similarity(readers[:1]) == {}
    expected = {"word_skip_error": (0.5, 4), "levenshtein": (pytest.approx((2 / 5 + 3 / 4) / 2), 1)}
    assert compute_path_similarity([np.arange(4)], readers, 4) == expected


@pytest.mark.slow
def test_generator_outperforms_baseline_on_lexical_effects(fp32):
    """Skips and durations depend on the word, and not on its length or index."""
    rng, fixations = np.random.default_rng(0), []
    sentences = rng.choice(["the", "cat", "war"], (len(IDS), 8))
    for item, words in zip(IDS, sentences, strict=True):
        for index in np.flatnonzero(words != "the"):
            duration_ms = (400 if words[index] == "war" else 150) * rng.lognormal(0, 0.1)
            fixations.append((item, "a", index, duration_ms))
    table = pd.DataFrame(fixations, columns=["item", "reader", "word", "duration_ms"])
    texts = list(map(" ".join, sentences))
    corpus = Corpus.build(CORPUS.items.drop(columns="words").assign(text=texts), table)
    params = override_params("generator", epochs=15, batch_size=16, learning_rate=0.02, dropout=0)
    totals = evaluate_generator(build_trainer(fp32, corpus, params), "toy")
    generator, baseline, readers = (
        build_ratio_scorer(totals[totals["system"] == name]).summarize_scores()
        for name in ("generator", "generator:baseline", "readers")
    )
    assert generator["jump_log_likelihood"] > baseline["jump_log_likelihood"] + 0.3
    assert generator["duration_log_likelihood"] > baseline["duration_log_likelihood"] + 0.3
    assert generator["word_skip_error"] < baseline["word_skip_error"] / 2
    assert generator["path_length"] == pytest.approx(readers["path_length"], rel=0.2)


def test_generated_paths_ignore_test_fold_and_same_item(fp32):
    def sample_folds(corpus):
        pipeline, folds = build_pipeline(fp32, "plm_as:generated", build_store(corpus))
        paths_by_fold = []
        for fold in folds[:2]:
            _, training_set, test_samples = pipeline.prepare_fit(fold.split, 42)
            paths = {}
            for samples in (training_set.samples, test_samples):
                paths.update(
                    zip(samples.items["id"], samples.item_features["scanpaths"], strict=True)
                )
            paths_by_fold.append([[path.tolist() for path in paths[item]] for item in IDS])
        return paths_by_fold

    expected = sample_folds(CORPUS)
    corrupted = sample_folds(corrupt_items(CORPUS, IDS[IN_FIRST_FOLD]))
    assert expected[0] == corrupted[0]
    is_equal = np.array(
        [first == second for first, second in zip(expected[1], corrupted[1], strict=True)]
    )
    assert is_equal[IN_FIRST_FOLD].all()
    assert not is_equal.all()


@pytest.mark.parametrize(
    "protocol",
    [
        EvaluationProtocol(),
        EvaluationProtocol("d1"),
        EvaluationProtocol(None, "split"),
        EvaluationProtocol(None, "unseen_reader"),
    ],
)
def test_training_mask_excludes_hidden_trials_and_test_text_copies(fp32, protocol):
    table = build_store().read_scanpaths(PARAMS.study, "toy")
    copy = table.assign(text=table["text"].str.upper(), fold=(table["fold"] + 1) % 3)
    tables = {"toy": table, "other": copy[::3]}
    store = SimpleNamespace(read_scanpaths=lambda _, corpus: tables[corpus])
    params = replace(PARAMS, corpora=dict.fromkeys(tables, PARAMS.corpora["toy"]))
    trainer = GeneratorTrainer(
        override_params("generator", params, corpora=(*tables,)), store, fp32
    )
    transform, recorded_items = GeneratedScanpaths(trainer, "toy"), 60 if protocol.subset else None
    [fold, *_] = build_folds(build_task(CORPUS, folds=FOLDS), THREE_FOLDS, protocol, recorded_items)
    split = fold.split
    trials, inner_trials = (
        trainer.trials[transform.get_training_mask(part)]
        for part in (split, fold.build_inner_fold(0).split)
    )
    test_keys = split.samples.text_keys[~split.training_mask]
    assert set(trials["corpus"]) == {"toy", "other"}
    assert not trials["key"].isin(test_keys).any()
    assert not inner_trials["key"].isin(test_keys).any()
    assert set(trials["reader"]) == set(split.auxiliary_trials["reader"])
    toy_trials = trials[trials["corpus"] == "toy"]
    assert len(toy_trials.merge(split.auxiliary_trials[["item", "reader"]])) == len(toy_trials)


@pytest.mark.slow
def test_evaluation_and_folds_share_cached_fits(fp32, fits):
    evaluate_generator(build_trainer(fp32), "toy")
    assert len(fits) == 2 * 3
    predict_systems(fp32, "plm_as:generated")
    assert len(fits) == 2 * 3 + 3 + 3  # one for each pair of folds, and PLM-AS itself


def test_error_names_corpus_without_scanpaths(fp32):
    with pytest.raises(AskanceError, match="names toy, which has no scanpaths"):
        build_trainer(fp32, Corpus(CORPUS.items, CORPUS.fixations[:0]))
