"""Word boxes that all readers of an item share, in one file or in a file for each item."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import pandas as pd

from askance.core.config.corpora import TableFormatSettings
from askance.core.errors import AskanceError, format_list
from askance.data.eyetracking.export import TrackerExport
from askance.data.eyetracking.validation import validate_export
from askance.data.tabular.cells import match_values, normalize_value

_IMAGE_SUFFIX = re.compile(r"\.(png|jpe?g|bmp|gif|tiff?)$", re.IGNORECASE)


def broadcast_boxes(
    files: Sequence[TrackerExport], trials: pd.DataFrame, first_word: int | None
) -> pd.DataFrame:
    """Return the boxes in `files`, repeated for each of the `trials` that showed them.

    Boxes without indices are numbered from `first_word`.
    """
    settings = TableFormatSettings(first_word=first_word)
    default_key = "item" if "item" in trials else "trial_name"
    items: dict[tuple[str, ...], list[str]] = {}
    for item in trials[default_key].dropna().unique():
        items.setdefault(_split_name(_IMAGE_SUFFIX.sub("", item)), []).append(item)
    tables, sources = [], pd.Series("", trials.index)
    for file in files:
        keys = [key for key in ("item", "trial_name") if key in file.rows]
        if keys and not (keys := [key for key in keys if key in trials]):
            raise AskanceError(
                f"{file.path} and the fixations have no item column in common. "
                "Give it the same name in both, and set gaze_columns.item to that name"
            )
        key = keys[0] if keys else default_key
        if not keys:
            file = replace(file, rows=file.rows.assign(**{key: _find_item(file, items)}))
        layouts, names = pd.factorize(file.rows[key])
        # Some programs repeat a screen for each version of an experiment.
        rows = file.rows.drop(columns=list(trials), errors="ignore").assign(trial=layouts)
        file = replace(file, rows=rows.drop_duplicates())
        rows = validate_export(file, pd.DataFrame({key: names}), settings).rows
        matches = names.get_indexer(match_values(trials[key], names) if keys else trials[key])
        if len(others := sources[(matches >= 0) & (sources != "")]):
            raise AskanceError(
                f"{others.iloc[0]} and {file.path} both have boxes for "
                f"{trials[key][others.index[0]]}. Leave out one of them"
            )
        sources[matches >= 0] = str(file.path)
        shown = pd.DataFrame({"trial": trials.index, "layout": matches})
        tables.append(shown.merge(rows.rename(columns={"trial": "layout"})).drop(columns="layout"))
    return pd.concat(tables)


def _split_name(name: str) -> tuple[str, ...]:
    return tuple(map(normalize_value, re.findall(r"[^\W_]+", name)))


def _find_item(file: TrackerExport, items: dict[tuple[str, ...], list[str]]) -> str:
    """Return the item whose id is part of the name of `file`, or "" if nobody read it."""
    parts = _split_name(file.path.stem)
    spans = [
        span for span in combinations(range(len(parts) + 1), 2) if parts[slice(*span)] in items
    ]
    matches = {
        item: None
        for start, end in spans
        if sum(left <= start and end <= right for left, right in spans) == 1  # within no other
        for item in items[parts[start:end]]
    }
    if len(matches) > 1:
        raise AskanceError(
            f"{file.path} has no item column, and its name fits the items {format_list(matches)}. "
            "Name it after one item, or add the column"
        )
    return next(iter(matches), "")
