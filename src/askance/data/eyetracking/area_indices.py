"""Reconciliation of files that count a text's areas from 0 with those that count from 1."""

import pandas as pd

from askance.core.errors import AskanceError

_MAX_COMPARED_ROWS = 100_000


def match_area_indices(
    fixations: pd.DataFrame, areas: pd.DataFrame, first_word: int | None, *, has_ids: bool
) -> pd.DataFrame:
    """Return `areas` with its `area` column shifted to the index base of `fixations`.

    Either file may count areas from 0 or from 1.

    Args:
        fixations: Fixations, with `trial`, `area` and optionally `word_text`.
        areas: Listed interest areas, with the same columns.
        first_word: The index of a text's first word in `fixations`, or None if unknown.
        has_ids: Whether the area indices come from the files rather than from row order.
    """
    mask = fixations["trial"].isin(areas["trial"]) & fixations["area"].notna()
    if not mask.any():
        return areas
    fixations = fixations.filter(["trial", "area", "word_text"])[mask]
    if "word_text" in fixations and "word_text" in areas:
        shift = _infer_shift_from_words(fixations[:_MAX_COMPARED_ROWS], areas)
    else:
        shift = _infer_shift_from_range(fixations, areas, first_word, has_ids)
    return areas.assign(area=areas["area"] + shift)


def _infer_shift_from_words(fixations: pd.DataFrame, areas: pd.DataFrame) -> float:
    areas, shifts = areas.loc[areas["trial"].isin(fixations["trial"]), list(fixations)], (0, 1, -1)
    counts = [len(fixations.merge(areas.assign(area=areas["area"] + shift))) for shift in shifts]
    if max(counts) < len(fixations) / 2:
        raise AskanceError(
            f"only {max(counts)} of {len(fixations)} fixations have the same word_text as their "
            "trial's interest area. Export both reports from one Data Viewer session"
        )
    return shifts[counts.index(max(counts))]


def _infer_shift_from_range(
    fixations: pd.DataFrame, areas: pd.DataFrame, first_word: int | None, has_ids: bool
) -> float:
    fixations = fixations[fixations["area"] >= (first_word or 0)]
    fixated = fixations.groupby("trial")["area"].agg(["min", "max"])
    listed = areas.groupby("trial")["area"].agg(["min", "max"]).loc[fixated.index]
    min_area = areas["area"].min()
    bases = [base for base in (0, 1) if first_word in (base, None)] if min_area in (0, 1) else []
    shifts = [
        shift
        for shift in [base - min_area for base in bases] or [0]
        if (fixated["min"] >= listed["min"] + shift).all()
        and (fixated["max"] <= listed["max"] + shift).all()
    ]
    if len(shifts) == 1 or (has_ids and 0 in shifts):
        return 0 if len(shifts) > 1 else shifts[0]
    raise AskanceError(
        "the fixations' word indices may be counted from 0 or from 1. Set first_word"
        if shifts
        else "the fixations have word indices outside their trials' areas or boxes. Check that "
        f"both files belong to one study, and check first_word; got {first_word}"
    )
