"""A table of items for a lab that has none, from the words that its trials displayed."""

import re
from dataclasses import replace
from pathlib import Path

import pandas as pd

from askance.core.config.corpora import TableFormatSettings
from askance.core.errors import AskanceError
from askance.data.corpora.item_table import ItemTable, find_item_column
from askance.data.eyetracking.area_alignment import build_screens
from askance.data.eyetracking.exclusions import find_listed_trials
from askance.data.eyetracking.recording import VARIABLE_PREFIX, Recording
from askance.data.eyetracking.unspaced_alignment import UNSPACED_SCRIPT
from askance.data.tabular.frames import open_frame

_SOURCE = Path("the table of displayed texts")  # in messages, whose rows are trials
_EYETRACK_ITEM = "item_number"
_INSERTED_SPACE = re.compile(f"(?<={UNSPACED_SCRIPT.pattern}) | (?={UNSPACED_SCRIPT.pattern})")


def list_item_variables(settings: TableFormatSettings) -> list[str]:
    """Return the variables of the gaze files that `build_item_table` reads under `settings`."""
    return [*filter(None, settings.columns.values()), *_list_version_variables(settings)]


def build_item_table(
    recording: Recording, settings: TableFormatSettings
) -> tuple[ItemTable, Recording]:
    """Return the items, with the roles in `settings.columns`, and `recording` with their ids."""
    if "id" in settings.columns:
        raise AskanceError("columns.id needs a table of items. Set gaze_columns.item instead")
    trials = recording.trials[~find_listed_trials(settings.exclude.trials, recording.trials)]
    variables = trials.filter(regex=f"^{VARIABLE_PREFIX}")
    variables = variables.rename(columns=lambda name: name.removeprefix(VARIABLE_PREFIX))
    cells = variables.filter(filter(None, settings.columns.values()))
    if "text" not in settings.columns:
        texts = {
            trial: _INSERTED_SPACE.sub("", " ".join(screen.labels))
            for trial, screen in build_screens(recording).items()
            if screen.is_complete
        }
        cells = cells.assign(text=pd.Series(texts, dtype="str")).dropna(subset="text")
    if cells.empty:
        raise AskanceError(
            "the gaze files do not list the words of any text. Give a table of items with --items, "
            "or add an interest-area report or word boxes"
        )
    candidates = variables.filter(_list_version_variables(settings))
    if "version_of" not in settings.columns and len(candidates.columns):
        cells["version_of"] = candidates[find_item_column(candidates)]
    if "item" not in trials:
        numbers = cells.groupby(list(cells), sort=False, dropna=False).ngroup() + 1
        recording = replace(recording, trials=recording.trials.assign(item=numbers.astype("str")))
    cells = cells.assign(id=recording.trials["item"]).dropna(subset="id")
    if "text" not in settings.columns:  # the alignment reports texts that differ
        cells["text"] = cells.groupby("id")["text"].transform("first")
    cells = cells.drop_duplicates()
    source = open_frame(_SOURCE, cells.set_axis(cells.index + 1))
    return ItemTable.from_source(source, settings), recording


def _list_version_variables(settings: TableFormatSettings) -> list[str]:
    item = settings.gaze_columns.get("item") or ""
    return item.split("+") if "+" in item else [_EYETRACK_ITEM]
