"""Assignment of fixations to word boxes by screen coordinates."""

from dataclasses import replace

import numpy as np
import pandas as pd

from askance.core.errors import AskanceError
from askance.data.eyetracking.recording import NO_AREAS, Recording

EDGES = ["left", "top", "right", "bottom"]
_MAX_BATCH_PAIRS = 2**22
_MAX_OVERLAPPING_BOXES = 8


def find_trials_without_areas(recording: Recording) -> pd.Series:
    """Return a mask of the trials whose file has an `area_error` that no word boxes make up for."""
    trials = recording.trials
    if "area_error" not in trials:
        return pd.Series(False, trials.index)
    has_boxes = trials.index.isin(recording.areas["trial"]) & _can_assign(recording)
    return trials["area_error"].notna() & ~has_boxes


def find_trials_without_text(recording: Recording) -> pd.Series:
    """Return a mask of the trials for which an ASC file defines no areas, such as questions."""
    mask = find_trials_without_areas(recording)
    return mask & recording.trials["area_error"].str.endswith(NO_AREAS) if mask.any() else mask


def validate_areas(recording: Recording, ignored: pd.Series | None = None) -> Recording:
    """Return `recording`, or raise for a trial whose words are unknown, unless it is `ignored`."""
    mask = find_trials_without_areas(recording)
    if (mask := mask if ignored is None else mask & ~ignored).any():
        error = recording.trials["area_error"][mask].iloc[0]
        raise AskanceError(f"{error}. This affects {recording.format_trials(mask.index[mask])}")
    return recording


def assign_areas(recording: Recording) -> Recording:
    """Return `recording` with an `area` for the fixations that have only `x` and `y`.

    A box includes its left and top edges. Where boxes overlap, `area_2` and so on hold the higher.
    """
    fixations, boxes = recording.fixations, recording.areas
    if "part" in boxes:
        recording = replace(recording, areas=boxes[boxes["part"].fillna(0) == 0])
    if not _can_assign(recording):
        return recording
    skipped = recording.trials.index[find_trials_without_areas(recording)]
    is_pending = (fixations["unassigned"].notna() & ~fixations["trial"].isin(skipped)).to_numpy()
    if len(missing := np.setdiff1d(fixations["trial"][is_pending], boxes["trial"])):
        raise AskanceError(
            f"there are no word boxes for {recording.format_trials(list(missing))}. "
            "Add them, or list those trials in exclude.trials"
        )
    rows, areas = _find_containing_boxes(fixations, is_pending, boxes)
    ranks = np.arange(len(rows)) - np.searchsorted(rows, rows)
    if fixations.loc[is_pending, ["x", "y"]].abs().max(axis=None) < 2 < compute_edges(boxes).mean():
        raise AskanceError(
            "x and y are fractions of the screen, and the boxes are not. Give both in pixels"
        )
    if (assigned_count := (ranks == 0).sum()) < is_pending.sum() / 10:
        raise AskanceError(
            f"only {assigned_count} of {is_pending.sum()} fixations lie in a word box. "
            "Give x, y and the boxes in the same unit, with the same origin"
        )
    if (depth := ranks.max(initial=0) + 1) > _MAX_OVERLAPPING_BOXES:
        trial = recording.format_trials([fixations["trial"].iloc[rows[ranks.argmax()]]])
        raise AskanceError(
            f"a fixation of {trial} lies in {depth} word boxes. If they are on several screens, "
            "set gaze_columns.item to the column that tells those apart"
        )
    for rank in range(depth):
        name = f"area_{rank + 1}" if rank else "area"
        column = fixations.reindex(columns=[name])[name].to_numpy(float, copy=True)
        column[rows[ranks == rank]] = areas[ranks == rank]
        fixations = fixations.assign(**{name: column})
    return replace(recording, fixations=fixations)


def compute_edges(boxes: pd.DataFrame) -> np.ndarray:
    """Return the `EDGES` of `boxes`, which may give a width and a height, as columns."""
    edges = {}
    for low, high, size in (("left", "right", "width"), ("top", "bottom", "height")):
        if low not in boxes or (high not in boxes and size not in boxes):
            raise AskanceError(
                f"the word boxes lack {low}, or both {high} and {size}. Name them in gaze_columns"
            )
        ends = boxes[high] if high in boxes else boxes[low] + boxes[size]
        if size in boxes:  # files of both layouts may have been concatenated
            ends = ends.fillna(boxes[low] + boxes[size])
        # In some programs the y axis points up.
        edges[low], edges[high] = np.minimum(boxes[low], ends), np.maximum(boxes[low], ends)
    return np.column_stack([edges[name] for name in EDGES])


def _can_assign(recording: Recording) -> bool:
    return {"unassigned", "x", "y"} <= set(recording.fixations) and "left" in recording.areas


def _find_containing_boxes(
    fixations: pd.DataFrame, is_pending: np.ndarray, boxes: pd.DataFrame
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted, distinct pairs of a pending fixation's position and an area around it."""
    edges, points = compute_edges(boxes), fixations[["x", "y"]].to_numpy()
    box_rows, ids = boxes.groupby("trial").indices, boxes["area"].to_numpy()
    pairs = [np.empty((2, 0), int)]
    for trial, rows in fixations.groupby("trial").indices.items():
        if is_pending[rows[0]]:
            left, top, right, bottom = edges[box_rows[trial]].T
            batch_size = _MAX_BATCH_PAIRS // len(left) + 1
            for batch in np.split(rows, range(batch_size, len(rows), batch_size)):
                x, y = points[batch].T[..., None]
                hits = np.nonzero((left <= x) & (x < right) & (top <= y) & (y < bottom))
                pairs.append(np.array([batch[hits[0]], box_rows[trial][hits[1]]]))
    rows, box_indices = np.concatenate(pairs, axis=1)
    areas = ids[box_indices]
    is_new = (np.diff(rows, prepend=-1) != 0) | (np.diff(areas, prepend=np.nan) != 0)
    return rows[is_new], areas[is_new]
