"""The interface between a tracker's file format and the rest of the package."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self, cast

import pandas as pd

from askance.core.config.corpora import TableFormatSettings
from askance.data.eyetracking.columns import DEFAULT_NAMES, KEY_ROLES, Kind
from askance.data.eyetracking.recording import VARIABLE_PREFIX, add_counts
from askance.data.tabular.reader import TableReader

FILE_NAME = "file_name"  # as a value in gaze_columns, stands for the file's stem
_HEAD_BYTES = 2**14


@dataclass(frozen=True)
class GazeFile:
    """A file to read, and what to read from it.

    Attributes:
        path: The file.
        settings: The column names, units and encoding to apply.
        variables: Additional columns to keep, if present.
        id_column: The item table's id column, which may also identify the file's items.
    """

    path: Path
    settings: TableFormatSettings
    variables: Collection[str] = ()
    id_column: str | None = None

    @property
    def overrides(self) -> Mapping[str, str | None]:
        """The `gaze_columns` setting."""
        return cast(Mapping[str, str | None], self.settings.gaze_columns)

    @cached_property
    def head(self) -> bytes:
        """The first bytes without NULs, so that an ASCII signature also matches in UTF-16."""
        with self.path.open("rb") as file:
            return file.read(_HEAD_BYTES).replace(b"\0", b"")

    @cached_property
    def table(self) -> TableReader:
        """The file, opened as a table."""
        expected = {*DEFAULT_NAMES, *filter(None, self.overrides.values())}
        return TableReader.open(self.path, expected, self.settings.encoding, free_text=False)

    def assign_file_name(
        self, table: TableReader, columns: dict[str, str], cells: pd.DataFrame
    ) -> None:
        """Write the file's stem into `cells` and `columns`, for each role set to `FILE_NAME`.

        A column of `table` with that name has precedence.
        """
        for role in KEY_ROLES:
            if self.overrides.get(role) == FILE_NAME and not table.find_column(FILE_NAME):
                columns[role], cells[role] = FILE_NAME, self.path.stem

    def find_variables(self, table: TableReader) -> dict[str, str]:
        """Return the columns of `table` that are among `variables`, by their prefixed name."""
        matches = {VARIABLE_PREFIX + name: table.find_column(name) for name in self.variables}
        return {name: column for name, column in matches.items() if column}


@dataclass(frozen=True)
class TrackerExport:
    """One parsed table of a file.

    Attributes:
        path: The source file.
        kind: Whether a row is a fixation, an interest area or a trial.
        columns: The file's column names, by role.
        rows: The values, indexed by row number in the file. The columns are those of a
            `Recording`'s tables. Fixations may also have `eye`, `order`, `start` and `end` (ms).
        has_event_names: Whether the file or the settings state that the rows are fixations.
        removed: The counts of what was left out, by reason.
        dependencies: Other files that were read, by their path below the directory of `path`.
        warning: A likely mistake in the settings, for the user to check.
    """

    path: Path
    kind: Kind
    columns: dict[str, str]
    rows: pd.DataFrame
    has_event_names: bool = True
    removed: dict[str, int] = field(default_factory=dict)
    dependencies: dict[Path, Path] = field(default_factory=dict)
    warning: str | None = None

    def drop_rows(self, mask: pd.Series, reason: str) -> Self:
        """Return a copy without the rows where `mask` is true, counted under `reason`."""
        if not (count := int(mask.sum())):
            return self
        removed = add_counts(self.removed, {reason: count})
        return replace(self, rows=self.rows[~mask], removed=removed)


@dataclass(frozen=True)
class TrackerFormat:
    """A file format: `matches` recognises a file by its content, and `read` parses it."""

    matches: Callable[[GazeFile], bool]
    read: Callable[[GazeFile], list[TrackerExport]]
