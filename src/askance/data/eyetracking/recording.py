"""The gaze data of a study, before it is joined to an item table."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import pandas as pd

from askance.core.errors import AskanceError, format_list

TRIAL_KEYS = ["reader", "trial_name", "item"]
VARIABLE_PREFIX = "variable:"
# The end of the `area_error` of a trial that showed no text, as far as its file tells.
NO_AREAS = "defines no areas. Add word boxes, or list the trials in exclude.trials"


@dataclass(frozen=True)
class Recording:
    """Trials, fixations and interest areas, linked by an integer trial index.

    Attributes:
        trials: One row per trial, in file order: `reader`, and optionally `item`, `trial_name`,
            `variable:NAME` and reported measures. `area_error` says why its words are unknown.
        fixations: Sorted by trial and time: `trial`, `area`, `duration_ms`, and optionally
            `word_text`, `x`, `y` and `pupil`. `unassigned` marks rows whose file has no areas.
        areas: Every area of a trial, fixated or not: `trial`, `area`, and optionally `word_text`,
            box edges and reported measures. Until `assign_areas`, a word on several lines has a
            row for each, numbered by `part`.
        is_data_viewer: Whether the source is an EyeLink Data Viewer report.
        removed: The counts of excluded fixations and trials, by reason.
    """

    trials: pd.DataFrame
    fixations: pd.DataFrame
    areas: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=["trial", "area"]))
    is_data_viewer: bool = False
    removed: dict[str, int] = field(default_factory=dict)

    def drop_trials(self, mask: pd.Series, reason: str) -> "Recording":
        """Return a copy without the trials where `mask` is true, counted under `reason`."""
        if mask.all():
            raise AskanceError(f"exclude leaves no trials: it removes {len(mask)} as {reason}")
        removed = add_counts(self.removed, {reason: int(mask.sum())})
        if not mask.any():
            return replace(self, removed=removed)
        trials, tables = self.trials[~mask], (self.fixations, self.areas)
        fixations, areas = (table[table["trial"].isin(trials.index)] for table in tables)
        return replace(self, trials=trials, fixations=fixations, areas=areas, removed=removed)

    def format_trials(self, indices: pd.Index | list[int]) -> str:
        """Return an abbreviated list of the trials at `indices`, for an error message."""
        return format_list(format_trial_names(self.trials.loc[indices]))


def add_counts(first: Mapping[str, int], second: Mapping[str, int]) -> dict[str, int]:
    """Return the sums of the counts in `first` and `second`, by reason."""
    return {name: first.get(name, 0) + second.get(name, 0) for name in {**first, **second}}


def format_trial_names(trials: pd.DataFrame) -> list[str]:
    """Return a name like `reader P1 trial 3 item 8` for each row of `trials`."""
    keys = trials.filter(TRIAL_KEYS).rename(columns={"trial_name": "trial"})
    return [
        " ".join(f"{key} {value}" for key, value in row.items() if pd.notna(value))
        for row in keys.to_dict("records")
    ]
