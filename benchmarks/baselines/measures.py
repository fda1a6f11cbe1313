"""Reference word measures, computed as in a typical script: pandas and a loop over trials."""

from pathlib import Path

import pandas as pd

MEASURES = (
    *("fixation_count", "dwell_ms", "first_fixation_ms"),
    *("first_pass_ms", "go_past_ms", "regressions_in"),
)


def write_word_measures(report: Path, output: Path) -> None:
    """Read the Data Viewer fixation `report`, and write its word measures to the CSV `output`."""
    fixations, rows = pd.read_csv(report, sep="\t", na_values=".", decimal=","), []
    for keys, trial in fixations.groupby(["RECORDING_SESSION_LABEL", "TRIAL_INDEX"], sort=False):
        areas, ms = trial["CURRENT_FIX_INTEREST_AREA_ID"], trial["CURRENT_FIX_DURATION"]
        for area, area_ms in ms.groupby(areas):
            first_row = area_ms.index[0]
            later_areas, later_ms = areas.loc[first_row:], ms.loc[first_row:]
            first_pass = later_ms[(later_areas == area).cummin()].sum()
            go_past = later_ms[~(later_areas > area).cummax() & later_areas.notna()].sum()
            regressions = (areas.shift()[area_ms.index] > area).sum()
            row = (
                len(area_ms),
                area_ms.sum(),
                area_ms[first_row],
                first_pass,
                go_past,
                regressions,
            )
            rows.append((*keys, area, *row))
    pd.DataFrame(rows, columns=["reader", "item", "word", *MEASURES]).to_csv(output, index=False)
