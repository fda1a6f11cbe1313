"""Pooling of the boxes of single characters into words."""

from pathlib import Path

import numpy as np
import pandas as pd

from askance.core.errors import AskanceError
from askance.data.eyetracking.boxes import EDGES, compute_edges
from askance.data.eyetracking.recording import TRIAL_KEYS, VARIABLE_PREFIX
from askance.data.eyetracking.unspaced_alignment import UNSPACED_SCRIPT


def pool_characters(boxes: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Return a box for each word of `boxes`, or for each `part` of one that is not contiguous.

    `boxes` is from the file `path`. It has a `character` and its edges in each row, and the keys
    of its screen. Without `area`, the word's index, rows must be in reading order.
    """
    keys = list(boxes.filter(TRIAL_KEYS))
    screens = boxes.groupby(keys, sort=False, dropna=False).ngroup() if keys else 0
    constants = [*keys, *boxes.filter(regex=f"^{VARIABLE_PREFIX}")]
    boxes = boxes.assign(screen=screens, **dict(zip(EDGES, compute_edges(boxes).T, strict=True)))
    boxes = boxes.drop_duplicates().sort_values("screen", kind="stable")
    if (repeated := boxes.duplicated(["screen", *EDGES]) & (boxes["left"] < boxes["right"])).any():
        raise AskanceError(
            f"{path}, row {repeated.idxmax()}: an earlier character has the same box. If these are "
            "several screens, set gaze_columns.item to the column that tells them apart"
        )
    boxes = boxes.rename_axis("row").reset_index()
    if "area" not in boxes:
        boxes["area"] = _split_words(boxes)
    boxes = boxes.dropna(subset="area")
    words = boxes.groupby(["screen", "area"]).ngroup()
    texts = boxes["character"].astype(object).groupby(words).sum().astype("str")
    if "word_text" in boxes:
        labels = boxes["word_text"].where((boxes["character"] != "") & (boxes["word_text"] != ""))
        texts = labels.groupby(words).first().fillna(texts)
    aggregates = dict.fromkeys(["row", "word", "area", "top", *constants], "first")
    aggregates |= {"left": "min", "right": "max", "bottom": "max"}
    boxes = boxes.assign(word=words).sort_values(["word", "top", "left"])
    starts_part = (boxes[["word", "top"]].diff() != 0).any(axis=1) | _follows_gap(boxes)
    pooled = boxes.groupby(starts_part.cumsum()).agg(aggregates)
    pooled = pooled.assign(part=pooled.groupby("word").cumcount())
    return pooled.assign(word_text=pooled.pop("word").map(texts)).set_index("row")


def _follows_gap(boxes: pd.DataFrame) -> pd.Series:
    """Return a mask of the `boxes` that lie apart from the previous one, on either side."""
    left, right = boxes["left"], boxes["right"]
    return np.maximum(left - right.shift(), left.shift() - right) > (right - left).median() / 2


def _split_words(boxes: pd.DataFrame) -> pd.Series:
    """Return each character's word index, from 1. It is null on a line that has only spaces."""
    previous = boxes[["screen", *EDGES]].shift()
    is_space = boxes["character"] == ""
    follows_space = is_space.shift(fill_value=False)
    centre = (boxes["top"] + boxes["bottom"]) / 2
    is_same_line = centre.between(previous["top"], previous["bottom"])
    starts_line = ~is_same_line | (boxes["screen"] != previous["screen"])
    is_unspaced = boxes["character"].isin([*filter(UNSPACED_SCRIPT.match, set(boxes["character"]))])
    is_boundary = is_unspaced | is_unspaced.shift(fill_value=False)
    if "word_text" in boxes:
        is_boundary &= boxes["word_text"] != boxes["word_text"].shift()
    is_boundary |= is_space | _follows_gap(boxes)  # some programs write no box for a space
    # By convention a space belongs to the next word, or at the end of a line to the last.
    starts_word = starts_line | (is_boundary & ~follows_space)
    starts_word &= (~is_space).groupby(starts_word.cumsum()).transform("any")
    has_letters = (~is_space).groupby(starts_line.cumsum()).transform("any")
    return starts_word.groupby(boxes["screen"]).cumsum().where(has_letters).astype(float)
