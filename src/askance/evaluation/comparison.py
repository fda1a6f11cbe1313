"""Scores, paired differences, and the verdict on whether gaze helps."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from itertools import takewhile
from typing import Any

import pandas as pd

from askance.core.config.evaluation import CompareSettings
from askance.core.errors import AskanceError
from askance.core.system import (
    GENERATOR,
    GENERATOR_BASELINE,
    SystemSpec,
    get_references,
    is_baseline,
)
from askance.evaluation.bootstrap import Estimate, bootstrap_metrics
from askance.evaluation.classification import estimate_breakdowns, estimate_scores, get_scope
from askance.evaluation.metrics import (
    build_calibration_scorer,
    build_ceiling_scorer,
    build_correlation_scorer,
    build_ratio_scorer,
)
from askance.evaluation.verdict import VERDICT_COLUMNS, GazeComparison, round_up

Row = dict[str, Any]
# One entry per corpus, label and protocol: ((corpus, label), predictions by system).
ComparableRuns = list[tuple[tuple[str, str], dict[str, pd.DataFrame]]]
_Scores = dict[str, Estimate]
KEY_COLUMNS = ["corpus", "label", "system"]
CURVE_COLUMNS = (*KEY_COLUMNS, "axis", "count", "value", "low", "high")
_INTERVAL_COLUMNS = ("metric", "value", "low", "high")
_COLUMNS = {
    "scores": (*KEY_COLUMNS, *_INTERVAL_COLUMNS),
    "seeds": (*KEY_COLUMNS, "metric", "seeds", "mean", "sd"),
    "differences": (*KEY_COLUMNS, "against", *_INTERVAL_COLUMNS, "seeds", "detectable"),
    "verdicts": (*KEY_COLUMNS, *VERDICT_COLUMNS),
}


def compare_systems(
    tasks: ComparableRuns,
    gaze: pd.DataFrame | None,
    scanpaths: pd.DataFrame | None,
    settings: CompareSettings,
) -> dict[str, pd.DataFrame]:
    """Return the tables `scores`, `seeds`, `differences` and `verdicts`, by name.

    Args:
        tasks: The classifiers' out-of-fold predictions, from `group_comparable_runs`.
        gaze: The gaze predictors' out-of-fold predictions.
        scanpaths: The scanpath generators' totals and counts on held-out items.
        settings: The bootstrap's resample count, seed and confidence level.
    """
    rows, comparisons = [], []
    for (corpus, label), runs in tasks:
        scorer = _TableScorer(runs, settings)
        for system in runs:
            key = {"corpus": corpus, "label": label, "system": system}
            rows += [key | row for row in scorer.list_rows(system)]
            if comparison := scorer.compare_gaze(system):
                comparisons.append((key, comparison))
    count = sum(comparison.is_complete for _, comparison in comparisons)
    verdicts = [key | comparison.build_row(settings, count) for key, comparison in comparisons]
    rows += [] if gaze is None else _score_gaze(gaze, settings)
    rows += [] if scanpaths is None else _score_scanpaths(scanpaths, settings)
    differences = [row for row in rows if "against" in row]
    scores = [row for row in rows if "against" not in row]
    tables = {"scores": scores, "seeds": scores, "differences": differences, "verdicts": verdicts}
    return {name: pd.DataFrame(table, columns=_COLUMNS[name]) for name, table in tables.items()}


def group_comparable_runs(predictions: pd.DataFrame) -> ComparableRuns:
    """Group `predictions` by corpus, label and protocol, and then by system.

    Raises:
        AskanceError: If the systems of a group were not tested on the same rows and folds.
    """
    systems, tasks = predictions["system"], []
    protocols = {name: str(SystemSpec.parse(name).protocol) for name in systems.unique()}
    keys = ["corpus", "label", systems.map(protocols)]
    for (corpus, label, protocol), rows in predictions.groupby(keys, sort=False):
        test_rows = rows[["item", "reader", "fold", "gold"]].groupby([rows["system"], rows["seed"]])
        first, *others = (run.reset_index(drop=True) for _, run in test_rows)
        if not all(run.equals(first) for run in others):
            raise AskanceError(
                f"the systems for {corpus}{protocol} were run on different rows or folds, so they "
                "cannot be compared. Give their experiments the same recorded_items and "
                "test_share, and bring them all up to date with dvc repro"
            )
        tasks.append(((corpus, label), dict(list(rows.groupby("system", sort=False)))))
    return tasks


def pair_by_seed(first: pd.DataFrame, second: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Restrict two systems' predictions, `first` and `second`, to their common seeds.

    If `second` is a baseline, its single run is paired with every seed of `first`.
    """
    if is_baseline(second["system"].iloc[0]):
        return first, second
    return first[first["seed"].isin(second["seed"])], second[second["seed"].isin(first["seed"])]


class _TableScorer:
    """Scores the `runs` of one corpus, label and protocol, by system, with `settings`."""

    def __init__(self, runs: Mapping[str, pd.DataFrame], settings: CompareSettings) -> None:
        self._runs, self._settings = runs, settings
        self._estimate_scores = cache(self._compute_scores)

    def list_rows(self, system: str) -> Iterator[Row]:
        """Yield the scores of `system`, and its differences from each system it is paired with."""
        rows, settings = self._runs[system], self._settings
        estimates = self._estimate_scores(system, _get_seeds(rows))
        if SystemSpec.parse(system).spec.calibrated and not is_baseline(system):
            estimates = estimates | estimate_scores(rows, settings, build_calibration_scorer)
        for metric, estimate in estimates.items():
            yield build_estimate_row(metric, estimate, settings)
        for other in self._list_references(system) + self._list_other_encoders(system):
            estimates, other_estimates = self._estimate_pair(system, other)
            for metric, estimate in estimates.items():
                difference = estimate.subtract(other_estimates[metric])
                yield {"against": other} | build_estimate_row(metric, difference, settings)

    def compare_gaze(self, system: str) -> GazeComparison | None:
        """Return the evidence on the gaze of `system`, or None if it has no intact gaze."""
        if not (references := get_references(system, self._runs)):
            return None
        pairs = {name: self._estimate_pair(system, name) for name in self._list_references(system)}
        gains = {
            name: own["log_loss"].subtract(other["log_loss"]).negate()
            for name, (own, other) in pairs.items()
        }
        scores = pairs.get(references.without_gaze, ({}, {}))[1]
        return GazeComparison(system, references, gains, scores, get_scope(self._runs[system]))

    def _list_references(self, system: str) -> list[str]:
        references = get_references(system, self._runs)
        names = (references.without_gaze, *references.controls) if references else ()
        return [name for name in names if name in self._runs]

    def _list_other_encoders(self, system: str) -> list[str]:
        """Return the earlier systems that differ from `system` in their encoder alone."""
        parsed, earlier = SystemSpec.parse(system), takewhile(system.__ne__, self._runs)
        if parsed.shuffled_gaze or parsed.scanpath_controls:
            return []
        return [
            n for n in earlier if replace(SystemSpec.parse(n), encoder=parsed.encoder) == parsed
        ]

    def _estimate_pair(self, system: str, other: str) -> tuple[_Scores, _Scores]:
        first, second = map(_get_seeds, pair_by_seed(self._runs[system], self._runs[other]))
        return self._estimate_scores(system, first), self._estimate_scores(other, second)

    def _compute_scores(self, system: str, seeds: tuple[int, ...]) -> _Scores:
        rows = self._runs[system]
        if not seeds:
            raise AskanceError(
                f"system {system} has seeds {rows['seed'].unique().tolist()}, and shares no seed "
                "with its reference. Run dvc repro"
            )
        rows = rows[rows["seed"].isin(seeds)]
        return estimate_scores(rows, self._settings) | estimate_breakdowns(rows, self._settings)


def _score_gaze(gaze: pd.DataFrame, settings: CompareSettings) -> Iterator[Row]:
    for corpus, corpus_rows in gaze.groupby("corpus", sort=False):
        scorers = {
            key: build_correlation_scorer(rows)
            for key, rows in corpus_rows.groupby(["system", "measure"], sort=False)
        } | {
            ("ceiling", measure): build_ceiling_scorer(rows)
            for measure, rows in corpus_rows.groupby("measure", sort=False)
            if rows["gold_variance"].notna().any()
        }
        for (system, measure), scorer in scorers.items():
            key = {"corpus": corpus, "label": "gaze", "system": system}
            for metric, estimate in bootstrap_metrics(scorer, settings).items():
                yield key | build_estimate_row(f"{metric}:{measure}", estimate, settings)


def _score_scanpaths(totals: pd.DataFrame, settings: CompareSettings) -> Iterator[Row]:
    """Yield every system's scores, and the generator's differences from its baseline."""
    for corpus, corpus_rows in totals.groupby("corpus", sort=False):
        estimates = {
            system: bootstrap_metrics(build_ratio_scorer(rows), settings)
            for system, rows in corpus_rows.groupby("system", sort=False)
        }
        task = {"corpus": corpus, "label": "scanpath"}
        for system, metrics in estimates.items():
            for metric, estimate in metrics.items():
                yield task | {"system": system} | build_estimate_row(metric, estimate, settings)
        pair = task | {"system": GENERATOR, "against": GENERATOR_BASELINE}
        for metric in ("jump_log_likelihood", "duration_log_likelihood", "word_skip_error"):
            gain = estimates[GENERATOR][metric].subtract(estimates[GENERATOR_BASELINE][metric])
            yield pair | build_estimate_row(metric, gain, settings)


def _get_seeds(rows: pd.DataFrame) -> tuple[int, ...]:
    return tuple(rows["seed"].unique())


def build_estimate_row(metric: str, estimate: Estimate, settings: CompareSettings) -> Row:
    """Return the table row for the `estimate` of `metric`, at the confidence of `settings`."""
    low, high = estimate.get_interval(settings.confidence)
    seed_count = len(estimate.by_seed)
    return {
        "metric": metric,
        "value": estimate.value,
        "low": low,
        "high": high,
        "seeds": seed_count,
        "mean": estimate.value,
        "sd": estimate.by_seed.std(ddof=1) if seed_count > 1 else None,
        "detectable": round_up(estimate.get_detectable_effect(settings.confidence)),
    }
