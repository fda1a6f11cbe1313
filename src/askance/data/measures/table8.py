"""The 25 trial measures of Predict and Use's Table 8, by Data Viewer's rules."""

import pandas as pd

from askance.data.measures.trial import DURATION_STATISTICS

# In the paper's order, each with its column in a trial report, if it has one.
TABLE_8 = {
    "mean_blink_ms": "AVERAGE_BLINK_DURATION",
    "mean_fixation_ms": "AVERAGE_FIXATION_DURATION",
    "total_go_past_ms": None,
    "run_count": "RUN_COUNT",
    "opening_fixation_ms": None,
    "trial_ms": "DURATION",
    "fixation_count": "FIXATION_COUNT",
    "max_fixation_ms": "FIXATION_DURATION_MAX",
    "min_fixation_ms": "FIXATION_DURATION_MIN",
    "area_count": "IA_COUNT",
    "interest_period_ms": "IP_DURATION",
    "regressions_out": None,
    "regressions_in": None,
    "median_fixation_ms": "MEDIAN_FIXATION_DURATION",
    "max_pupil": "PUPIL_SIZE_MAX",
    "mean_pupil": "PUPIL_SIZE_MEAN",
    "min_pupil": "PUPIL_SIZE_MIN",
    "min_pupil_x": "PUPIL_SIZE_MIN_X",
    "runs_per_visited_word": None,
    "saccade_count": "SACCADE_COUNT",
    "sample_count": "SAMPLE_COUNT",
    "sd_fixation_ms": "SD_FIXATION_DURATION",
    "sd_saccade_amplitude": "SD_SACCADE_AMPLITUDE",
    "visited_word_count": "VISITED_INTEREST_AREA_COUNT",
    "rt_ms": "RT",
}
# These reflect text length or response time, whose effect could be mistaken for that of gaze.
NON_GAZE_MEASURES = ("area_count", "rt_ms", "trial_ms", "interest_period_ms", "sample_count")


def summarize_fixations(fixations: pd.DataFrame) -> pd.DataFrame:
    """Return duration statistics and counts of `fixations` by trial, including off-area ones."""
    area, trial = fixations["area"], fixations["trial"]
    onsets = area.notna() & (area != area.groupby(trial).shift())
    durations = fixations.groupby("trial")["duration_ms"]
    measures = durations.agg(fixation_count="size", **DURATION_STATISTICS)
    return measures.assign(run_count=onsets.groupby(trial).sum()) if onsets.any() else measures


def summarize_words(words: pd.DataFrame) -> pd.DataFrame:
    """Aggregate by trial the word measures that are present in `words`."""
    if "fixation_count" in words:
        words = words.assign(visited_word_count=words["fixation_count"] > 0)
    additive = ["go_past_ms", "regressions_out", "regressions_in", "visited_word_count"]
    measures = words.groupby("trial")[list(words.filter(additive))].sum()
    if "run_count" in words:
        runs = words["run_count"].where(words["run_count"] > 0)
        measures["runs_per_visited_word"] = runs.groupby(words["trial"]).mean()
    return measures.rename(columns={"go_past_ms": "total_go_past_ms"})
