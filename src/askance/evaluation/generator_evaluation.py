"""Scoring the scanpath generator and its baseline on the texts of each held-out fold."""

from collections.abc import Iterator
from itertools import chain, product

import numpy as np
import pandas as pd

from askance.core.parallel import parallel_map
from askance.core.system import GENERATOR, GENERATOR_BASELINE
from askance.core.tables import SCANPATH_TOTALS
from askance.evaluation import scanpath_metrics
from askance.models.scanpath_generation import GeneratorTrainer

# Enough that a word's sampled skip rate varies less than a few readers' does.
_SAMPLE_COUNT = 30

ItemTotals = tuple[str, int, str, scanpath_metrics.Totals]  # system, seed, item


def evaluate_generator(trainer: GeneratorTrainer, corpus: str) -> pd.DataFrame:
    """Return each metric's totals by item of `corpus`, for the generators of `trainer`."""
    trials = trainer.trials[trainer.trials["corpus"] == corpus]
    jobs = list(product((GENERATOR, GENERATOR_BASELINE), trainer.seeds, np.unique(trials["fold"])))
    runs = parallel_map(lambda job: list(_score_fold(trainer, corpus, *job)), jobs, "generator")
    rows = [
        (corpus, system, seed, item, metric, *values)
        for system, seed, item, totals in chain(*runs, _score_readers(trials))
        for metric, values in totals.items()
    ]
    return pd.DataFrame(rows, columns=[*SCANPATH_TOTALS])


def _score_fold(
    trainer: GeneratorTrainer, corpus: str, system: str, seed: int, fold: int
) -> Iterator[ItemTotals]:
    trials, training_mask = trainer.trials, trainer.exclude_folds(fold)
    is_test = ((trials["corpus"] == corpus) & (trials["fold"] == fold)).to_numpy()
    network = trainer.fit_network(training_mask, seed, baseline=system == GENERATOR_BASELINE)
    jumps, durations = trainer.compute_likelihoods(network, is_test).T
    trials = trials[is_test].assign(jumps=jumps, durations=durations)
    items = trials.drop_duplicates("item").rename(columns={"item": "id"})
    imitated_corpus = trainer.select_corpus(training_mask, corpus)
    samples = trainer.sample_scanpaths(network, imitated_corpus, items, _SAMPLE_COUNT, seed)
    for (item, rows), sampled in zip(trials.groupby("item", sort=False), samples, strict=True):
        paths, word_count = [path.words for path in sampled], len(rows["words"].iloc[0])
        fixation_count = rows["path"].map(len).mean()
        totals = {
            # Leaving the text is a jump too.
            "jump_log_likelihood": (rows["jumps"].mean(), fixation_count + 1),
            "duration_log_likelihood": (rows["durations"].mean(), fixation_count),
            **scanpath_metrics.compute_path_statistics(paths, word_count),
            **scanpath_metrics.compute_path_similarity(paths, list(rows["path"]), word_count),
        }
        yield system, seed, item, totals


def _score_readers(trials: pd.DataFrame) -> Iterator[ItemTotals]:
    for item, rows in trials.groupby("item", sort=False):
        paths, word_count = list(rows["path"]), len(rows["words"].iloc[0])
        statistics = scanpath_metrics.compute_path_statistics(paths, word_count)
        yield "readers", 0, item, statistics | scanpath_metrics.compute_reader_similarity(paths)
        similarity = scanpath_metrics.compute_path_similarity(
            [np.arange(word_count)], paths, word_count
        )
        yield "left_to_right", 0, item, similarity
