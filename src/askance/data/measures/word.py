"""Measures of each interest area, by Data Viewer's rules, as defined in `docs/gaze.md`."""

import numpy as np
import pandas as pd


def compute_word_measures(fixations: pd.DataFrame) -> pd.DataFrame:
    """Return one row of measures per fixated `trial` and `area`.

    `fixations` is sorted by `trial` and time, and has `duration_ms` and `area` (null outside every
    area). Where areas overlap, `area_2` and later columns hold the higher indices.
    """
    trial, ms = fixations["trial"].to_numpy(), fixations["duration_ms"].to_numpy()
    areas = fixations.filter(regex=r"^area(_\d+)?$").to_numpy(float)
    rows, ranks = np.nonzero(~np.isnan(areas))
    order = np.lexsort((areas[rows, ranks], trial[rows]))
    rows, is_first = rows[order], ranks[order] == 0
    area = areas[rows, ranks[order]]
    starts_word = _detect_changes(trial[rows]) | _detect_changes(area)
    word = starts_word.cumsum() - 1

    def sum_by_word(values: np.ndarray) -> np.ndarray:
        return np.bincount(word, values, starts_word.sum())

    starts_run = starts_word | _detect_changes(rows - np.arange(len(rows)))
    run = starts_run.cumsum()
    # Regressions, skips and go-past time use only a fixation's first area.
    by_trial = pd.Series(areas[:, 0]).groupby(trial)
    previous_area, next_area = (by_trial.shift(step).to_numpy()[rows] for step in (1, -1))
    regresses = is_first & (next_area < area)
    go_past = pd.Series(_compute_go_past(trial, areas[:, 0], ms)[rows]).where(is_first)
    in_first_pass = is_first & (by_trial.cummax().to_numpy()[rows] == area)
    measures = {
        "trial": trial[rows[starts_word]],
        "area": area[starts_word],
        "fixation_count": sum_by_word(np.ones(len(rows))),
        "dwell_ms": sum_by_word(ms[rows]),
        "first_fixation_ms": ms[rows[starts_word]],
        "first_pass_ms": sum_by_word(ms[rows] * (run == run[starts_word][word])),
        "go_past_ms": go_past.groupby(word).first().to_numpy(),
        "regressions_in": sum_by_word(is_first & (previous_area > area)),
        "regressions_out": sum_by_word(regresses),
        "first_pass_regressions_out": sum_by_word(regresses & in_first_pass),
        "run_count": sum_by_word(starts_run),
        "skipped": (sum_by_word(in_first_pass) == 0).astype(float),
    }
    return pd.DataFrame(measures)


def _detect_changes(values: np.ndarray) -> np.ndarray:
    return np.diff(values, prepend=np.nan) != 0


def _compute_go_past(trial: np.ndarray, area: np.ndarray, ms: np.ndarray) -> np.ndarray:
    """Return the ms from each fixation to the next in a higher area, or to the trial's end."""
    inside = np.flatnonzero(~np.isnan(area))
    ranks, uniques = pd.factorize(area[inside], sort=True)
    keys = np.append(trial[inside].astype(np.int64) * len(uniques) + ranks, np.inf)
    # Next greater element, by pointer jumping.
    successor, pending = np.arange(1, len(inside) + 1), np.arange(len(inside))
    while len(pending := pending[keys[successor[pending]] <= keys[pending]]):
        successor[pending] = successor[successor[pending]]
    elapsed, durations = np.append(0, ms[inside].cumsum()), np.full(len(area), np.nan)
    durations[inside] = (elapsed[successor] - elapsed[:-1]).round(4)
    return durations
