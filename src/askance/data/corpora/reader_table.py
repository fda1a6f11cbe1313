"""A user's table of participants, whose columns can be labels of readers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from askance.core.errors import AskanceError, format_list
from askance.data.corpora.corpus import raise_if_any
from askance.data.eyetracking.columns import READER_NAMES
from askance.data.eyetracking.recording import VARIABLE_PREFIX, Recording
from askance.data.tabular.cells import match_values
from askance.data.tabular.reader import TableReader

_ID_NAMES = (*READER_NAMES, "id")


def read_reader_labels(
    path: Path, columns: Sequence[str], encoding: str | None
) -> dict[str, pd.Series]:
    """Return those of `columns` that the table at `path` has, as text and indexed by reader.

    `encoding` is as in `TableReader.open`.
    """
    source = TableReader.open(path, [*_ID_NAMES, *columns], encoding)
    if not (id_column := source.find_column(*_ID_NAMES)):
        raise AskanceError(f"{path} needs a column named reader. {source.column_summary}")
    if not (matches := {name: match for name in columns if (match := source.find_column(name))}):
        raise AskanceError(
            f"{path} must have a label that the items lack; got {format_list(columns) or 'none'}. "
            "Name one with --label or `labels`. " + source.column_summary
        )
    cells = source.read({"": id_column} | matches).drop_duplicates()
    readers = cells.pop("")
    raise_if_any(readers.index[readers == ""], f"{path} has no {id_column} in these rows")
    raise_if_any(readers[readers.duplicated()], f"{path} has conflicting rows for these readers")
    return dict(cells.set_axis(readers).items())


def assign_reader_labels(recording: Recording, labels: Mapping[str, pd.Series]) -> Recording:
    """Return `recording` with each of `labels`, from `read_reader_labels`, as a trial variable."""
    trials = recording.trials
    for name, values in labels.items():
        readers = match_values(trials["reader"], values.index)
        if len(unlisted := trials["reader"][readers.isna()].unique()):
            raise AskanceError(
                f"the table of readers has no row for {format_list(unlisted)}; it has "
                f"{format_list(values.index)}. Use the gaze files' names, and leave a reader's "
                f"{name} empty to omit them"
            )
        trials = trials.assign(**{VARIABLE_PREFIX + name: readers.map(values)})
    return replace(recording, trials=trials)
