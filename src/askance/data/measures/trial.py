"""Trial measures computed from word indices and durations, as defined in `docs/gaze.md`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

# The measures that `multitask` learns and `askance gaze` prints.
HEADLINE_MEASURES = ("mean_fixation_ms", "regression_ms", "regression_count", "fixation_count")
# Gaze predictors are also scored on go-past time: a mean here, and a total among Table 8's.
SCORED_MEASURES = (*HEADLINE_MEASURES, "mean_go_past_ms", "total_go_past_ms")
# The measures of a trial's fixation durations, each with its pandas aggregation.
DURATION_STATISTICS = {
    "mean_fixation_ms": "mean",
    "median_fixation_ms": "median",
    "sd_fixation_ms": "std",
    "min_fixation_ms": "min",
    "max_fixation_ms": "max",
    "opening_fixation_ms": "first",
}


def compute_trial_measures(fixations: pd.DataFrame, word_counts: pd.Series) -> pd.DataFrame:
    """Return one row of measures per item and reader, null where a measure is undefined.

    Fixations outside the text are dropped first, since a prompt there may leak the label.

    Args:
        fixations: `item`, `reader`, 0-based `word` and `duration_ms`, in time order per trial.
        word_counts: The number of words in each text, indexed by item.
    """
    trial = fixations.groupby(["item", "reader"], sort=False).ngroup()
    trials = fixations[["item", "reader"]].drop_duplicates().reset_index(drop=True)
    length = trials["item"].map(word_counts).astype(float)
    steps = _annotate_fixations(fixations.assign(trial=trial).dropna(subset="word"), length)
    words = steps.groupby(["trial", "word"], as_index=False).agg(
        dwell_ms=("ms", "sum"),
        first_fixation_ms=("ms", "first"),
        first_pass_ms=("first_pass_ms", "sum"),
        runs=("starts_run", "sum"),
    )
    by_trial, by_word = steps.groupby("trial"), words.groupby("trial")

    def sum_by_trial(values: pd.Series) -> pd.Series:
        return values.groupby(steps["trial"]).sum().reindex(trials.index, fill_value=0)

    def locate_maximum(table: pd.DataFrame, column: str, word: str) -> pd.Series:
        max_rows = table.dropna(subset=column).groupby("trial")[column].idxmax()
        return (table.loc[max_rows].set_index("trial")[word] + 1) / length

    ms, word, saccade = steps["ms"], steps["word"], steps["saccade"]
    fixation_count = sum_by_trial(ms.notna())
    saccade_count = sum_by_trial(saccade.notna()).replace(0, np.nan)
    visited_count = sum_by_trial(steps["run"].eq(steps["first_run"]) & steps["starts_run"])
    direction = np.sign(saccade[saccade != 0])
    reversals = (direction * direction.groupby(steps["trial"]).shift()).lt(0)
    crosses_back = (steps["previous"] >= steps["length"] / 2) & (word < steps["length"] / 2)
    measures = {
        "fixation_count": fixation_count,
        "fixations_per_word": fixation_count / length,
        "reading_ms": sum_by_trial(ms),
        "reading_ms_per_word": sum_by_trial(ms) / length,
        **by_trial["ms"].agg(**DURATION_STATISTICS),
        "closing_fixation_ms": by_trial["ms"].last(),
        "visited_word_count": visited_count,
        "skip_rate": 1 - visited_count / length,
        "first_pass_skip_rate": 1 - sum_by_trial(steps["advances"]) / length,
        "mean_first_fixation_ms": by_word["first_fixation_ms"].mean(),
        "mean_first_pass_ms": by_word["first_pass_ms"].mean(),
        "mean_go_past_ms": sum_by_trial(ms) / sum_by_trial(steps["advances"]),
        "max_go_past_ms": steps.groupby(["trial", "furthest"])["ms"].sum().groupby("trial").max(),
        "mean_dwell_ms": by_word["dwell_ms"].mean(),
        "max_dwell_ms": by_word["dwell_ms"].max(),
        "max_dwell_position": locate_maximum(words, "dwell_ms", "word"),
        "run_count": sum_by_trial(steps["starts_run"]),
        "runs_per_visited_word": by_word["runs"].mean(),
        "rereading_ms": sum_by_trial(ms - steps["first_pass_ms"]),
        "refixation_count": sum_by_trial(saccade == 0),
        "refixation_rate": sum_by_trial(saccade == 0) / saccade_count,
        "regression_count": sum_by_trial(saccade < 0),
        "regression_rate": sum_by_trial(saccade < 0) / saccade_count,
        "regression_ms": sum_by_trial(ms.where(saccade < 0)),
        "mean_regression_words": by_trial["backward"].mean(),
        "max_regression_words": by_trial["backward"].max(),
        "max_regression_origin": locate_maximum(steps, "backward", "previous"),
        "second_to_first_half_count": sum_by_trial(crosses_back),
        "progression_count": sum_by_trial(saccade > 0),
        "mean_progression_words": by_trial["forward"].mean(),
        "max_progression_words": by_trial["forward"].max(),
        "path_words": sum_by_trial(saccade.abs()),
        "direction_change_count": sum_by_trial(reversals),
    }
    return trials.join(pd.DataFrame(measures, index=trials.index, dtype=float))


def select_trial_measures(
    items: pd.DataFrame, fixations: pd.DataFrame, reported: pd.DataFrame
) -> pd.DataFrame:
    """Return the readers' `reported` measures or, without any, those of `fixations` on `items`."""
    if len(trials := reported.dropna(subset="reader")):
        return trials
    return compute_trial_measures(fixations, items.set_index("id")["words"].map(len))


def get_measure_names(trials: pd.DataFrame) -> list[str]:
    """Return the columns of `trials` other than `item` and `reader`."""
    return [name for name in trials if name not in ("item", "reader")]


def get_preferred_measures(trials: pd.DataFrame, preferred: Sequence[str]) -> list[str]:
    """Return the `preferred` measures that `trials` has or, if it has none, all its measures."""
    return [name for name in preferred if name in trials] or get_measure_names(trials)


def _annotate_fixations(fixations: pd.DataFrame, length: pd.Series) -> pd.DataFrame:
    """Annotate each fixation with its incoming saccade and its run on one word."""
    steps = fixations.sort_values("trial", kind="stable", ignore_index=True)
    steps = steps[["trial"]].assign(word=steps["word"].astype(float), ms=steps["duration_ms"])
    steps["length"] = steps["trial"].map(length)
    steps["previous"] = steps.groupby("trial")["word"].shift()
    steps["saccade"] = saccade = steps["word"] - steps["previous"]
    steps["forward"], steps["backward"] = saccade.where(saccade > 0), -saccade.where(saccade < 0)
    steps["furthest"] = steps.groupby("trial")["word"].cummax()
    steps["advances"] = steps.groupby("trial")["furthest"].diff() != 0
    steps["starts_run"] = saccade != 0
    steps["run"] = steps["starts_run"].cumsum()
    steps["first_run"] = steps.groupby(["trial", "word"])["run"].transform("first")
    steps["first_pass_ms"] = steps["ms"].where(steps["run"] == steps["first_run"], 0)
    return steps
