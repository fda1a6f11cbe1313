"""Discovery of eye trackers' files, and their dispatch to the reader of their format."""

import re
import warnings
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from askance.core.config.corpora import TableFormatSettings
from askance.core.errors import AskanceError, format_list
from askance.data.eyetracking.columns import WORD_MEASURES
from askance.data.eyetracking.events import select_eye
from askance.data.eyetracking.exclusions import get_condition_variables
from askance.data.eyetracking.export import FILE_NAME, GazeFile, TrackerExport
from askance.data.eyetracking.formats import begaze, eyelink, ias, pymovements, table, tobii
from askance.data.tabular.reader import normalize_column_name
from askance.data.tabular.text import MAX_STREAMED_GB, validate_file

# The first that matches reads the file, so the formats that are not tables come first.
FORMATS = (
    eyelink.FORMAT,
    ias.FORMAT,
    begaze.FORMAT,
    tobii.FORMAT,
    pymovements.FORMAT,
    table.FORMAT,
)
_SUFFIXES = (
    *(".asc", ".csv", ".tsv", ".txt", ".xls", ".xlsx", ".ods"),
    *(".json", ".jsonl", ".parquet", ".feather"),
)
# Unlike a spreadsheet or a script, `askance measures` quotes its ids but not its header.
_MEASURE_TABLE = re.compile(
    rb"(\xef\xbb\xbf)?reader,item,(trial,)?"
    rb'(word,(word_text,)?(%b)|fixation_count,mean_fixation_ms)[\w,]*\n"'
    % "|".join(WORD_MEASURES).encode()
)


def is_measure_table(path: Path) -> bool:
    """Return whether `path` is an output of `askance measures`."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(_MEASURE_TABLE.match(file.read(2**12)))


def is_listed_name(path: Path) -> bool:
    """Return whether the relative `path` has an export's suffix, and is no hidden or lock file."""
    is_hidden = any(part.startswith((".", "~$")) for part in path.parts)
    return path.suffix.lower() in _SUFFIXES and not is_hidden


def list_files(paths: Iterable[Path]) -> list[Path]:
    """Return `paths` with each directory expanded, and without outputs of `askance measures`."""
    files = []
    for path in paths:
        named = (file for file in sorted(path.rglob("*")) if is_listed_name(file.relative_to(path)))
        if not (matches := list(filter(Path.is_file, named)) if path.is_dir() else [path]):
            raise AskanceError(f"directory {path} has no file ending in {', '.join(_SUFFIXES)}")
        files += matches
    exports = [file for file in files if not is_measure_table(file)]
    if files and not exports:
        raise AskanceError(
            f"{format_list(files)} is an output of askance measures. Give the eye tracker's files"
        )
    return exports


def read_exports(
    paths: Iterable[Path],
    settings: TableFormatSettings,
    variables: Collection[str] = (),
    id_column: str | None = None,
) -> list[TrackerExport]:
    """Parse the exports, and verify that each setting applies to at least one.

    Args:
        paths: Files, or directories of files. Outputs of `askance measures` are skipped.
        settings: The column names, units and encoding to apply.
        variables: Additional columns to keep, besides those in `exclude.trials`.
        id_column: The item table's id column, which may also identify the exports' items.
    """
    variables = sorted({*variables, *get_condition_variables(settings.exclude)})
    exports: list[TrackerExport] = []
    for path in list_files(paths):
        validate_file(path, MAX_STREAMED_GB)
        file = GazeFile(path, settings, variables, id_column)
        tables = next(entry for entry in FORMATS if entry.matches(file)).read(file)
        exports += [select_eye(export, settings.eye) for export in tables]
    _validate_settings(exports, settings)
    if settings.gaze_columns.get("reader") != FILE_NAME:
        _validate_file_names(exports)
    if warning := next((export.warning for export in exports if export.warning), None):
        warnings.warn(warning, stacklevel=2)
    return exports


def _validate_file_names(exports: Sequence[TrackerExport]) -> None:
    """Reject files in two directories that would be taken for one reader by their name."""
    paths: dict[str, Path] = {}
    for path in (export.path for export in exports if export.columns.get("reader") == FILE_NAME):
        if (other := paths.setdefault(path.stem, path)) != path:
            raise AskanceError(
                f"{other} and {path} have one name, which is the reader's id. Rename them or, if "
                f"they are one reader's sessions, set gaze_columns.reader={FILE_NAME}"
            )


def _validate_settings(exports: Sequence[TrackerExport], settings: TableFormatSettings) -> None:
    files = format_list(dict.fromkeys(export.path for export in exports))
    columns = (pair for export in exports for pair in export.columns.items())
    detected = {(role, normalize_column_name(name)) for role, name in columns}
    detected |= {("word", name) for role, name in detected if role == "word_text"}
    for role, name in settings.gaze_columns.items():
        if name and (role, normalize_column_name(name)) not in detected:
            raise AskanceError(f"gaze_columns.{role} must name a column of {files}; got {name}")
    roles = {role for role, _ in detected}
    if settings.eye and "eye" not in roles:
        raise AskanceError(
            f"eye is {settings.eye}, but no column of {files} names the eye. "
            "Set gaze_columns.eye to that column or, if there is one eye, unset eye"
        )
    for key in ("trial_start", "trial_end"):
        if (message := getattr(settings, key)) and key not in roles:
            raise AskanceError(f"{key} needs an ASC file, and {files} is none; got {message}")
