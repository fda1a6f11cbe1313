"""Data Viewer reports, and plain tables of fixations, events, word measures or boxes."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import zip_longest

import numpy as np
import pandas as pd

from askance.core.errors import AskanceError, format_list
from askance.data.eyetracking.boxes import EDGES
from askance.data.eyetracking.characters import pool_characters
from askance.data.eyetracking.columns import EVENT_NAMES, Kind, detect_columns, is_data_viewer
from askance.data.eyetracking.events import EVENT_NAME, find_fixations, is_event_column
from askance.data.eyetracking.export import GazeFile, TrackerExport, TrackerFormat
from askance.data.tabular.cells import is_missing, parse_numbers
from askance.data.tabular.reader import TableReader, normalize_column_name

MS_PER_UNIT = {"s": 1000, "ms": 1, "us": 0.001}
_KEY_ROLES = ("reader", "trial", "item")
_TEXT_ROLES = (*_KEY_ROLES, "word_text", "word_list", "eye", "event", "character", "period", "page")
_MIN_DISTINCT_SPANS = 10  # so that a common divisor is no coincidence


def read_table(
    file: GazeFile,
    table: TableReader,
    names: Mapping[str, tuple[str, ...]] | None = None,
    time_unit: str | None = None,
) -> TrackerExport:
    """Parse `table`, which holds the content of `file`.

    Args:
        file: The source, with its settings.
        table: The table to parse.
        names: A format's column names by role, which precede the general defaults.
        time_unit: The format's unit of times, which replaces the setting.
    """
    kind, columns, cells = _read_cells(file, table, names or {})
    file.assign_file_name(table, columns, cells)
    has_event_names = "event" in {*columns, *file.overrides} or is_data_viewer(columns)
    export = TrackerExport(file.path, kind, columns, cells, has_event_names)
    if "event" in cells:
        is_fixation = find_fixations(cells["event"], f"{file.path}: {columns['event']}")
        export = export.drop_rows(~is_fixation, "events_other_than_fixations")
    _validate_periods(export)
    rows = _resolve_word_columns(export.rows, columns)
    _validate_pages(rows, file, columns)
    for role, name in columns.items():
        if role not in _TEXT_ROLES:
            rows[role] = parse_numbers(rows[role].rename(name), file.path, integer=role == "word")
    rows = rows.drop(columns=["event", "period", "page"], errors="ignore")
    rows = rows.rename(columns={"trial": "trial_name", "word": "area"})
    if kind == "fixations":
        scale = MS_PER_UNIT[time_unit or file.settings.time_unit]
        rows = _parse_areas(_convert_times(rows, scale, is_data_viewer(columns)), file)
    elif kind == "areas":
        _validate_edges(rows, file, columns)
        rows = pool_characters(rows, file.path) if "character" in rows else rows
    return replace(export, rows=rows)


def _read_cells(
    file: GazeFile, table: TableReader, names: Mapping[str, tuple[str, ...]]
) -> tuple[Kind, dict[str, str], pd.DataFrame]:
    """Return the table's kind, its columns by role, and their cells. An empty column is absent."""
    explicit = {table.find_column(name) for name in file.overrides.values() if name}
    sampled = [] if "event" in file.overrides else _find_event_columns(table)
    named = (name for name in table.column_names if normalize_column_name(name) in EVENT_NAMES)
    events = [] if "event" in file.overrides else [*sampled, *named]
    variables, ignored = file.find_variables(table), set[str]()
    cells = pd.DataFrame()
    while True:
        overrides = {role: table.find_column(*aliases) for role, aliases in names.items()}
        overrides = {role: name for role, name in overrides.items() if name and name not in ignored}
        kind, columns = detect_columns(
            table,
            overrides | dict(file.overrides),
            file.id_column,
            ignored,
            has_events=bool(sampled),
        )
        required = [*columns.values(), *variables.values(), *events]
        if not set(required) <= set(cells):
            cells = _drop_description_row(table.read({name: name for name in required}), columns)
        if cells.empty:
            raise AskanceError(f"{file.path} has a header and no rows")
        optional = (name for role, name in columns.items() if role != "reader")
        if not (empty := {name for name in optional if _is_empty(cells[name])} - explicit):
            break
        ignored |= empty
    if kind == "fixations" and "event" not in columns:
        matches = (name for name in events if is_event_column(cells[name]))
        columns |= {"event": name} if (name := next(matches, None)) else {}
    selected = {role: cells[name] for role, name in (columns | variables).items()}
    return kind, columns, pd.DataFrame(selected, copy=False)


def _find_event_columns(table: TableReader) -> list[str]:
    """Return the columns whose first rows mostly name events."""
    columns = zip(table.header, zip_longest(*table.first_rows, fillvalue=""), strict=False)
    return [
        name
        for name, cells in columns
        if name and any(EVENT_NAME.fullmatch(cell.strip()) for cell in cells)
        if is_event_column(pd.Series(cells, dtype="str").str.strip())
    ]


def _is_empty(cells: pd.Series) -> bool:
    return bool(is_missing(cells[:100]).all() and is_missing(cells).all())


def _drop_description_row(cells: pd.DataFrame, columns: Mapping[str, str]) -> pd.DataFrame:
    """Drop the row below the header in which Data Viewer can describe each column in a sentence."""
    numeric = [name for role, name in columns.items() if role not in _TEXT_ROLES]
    row = cells[numeric][:1].to_numpy().ravel()
    is_prose = len(row) and all(re.search(r"[a-z] \w+ ", cell) for cell in row)
    return cells[1:] if is_prose else cells


def _validate_periods(export: TrackerExport) -> None:
    rows = export.rows
    if "period" in rows and (keys := list(rows.filter(_KEY_ROLES))):
        periods = rows[[*keys, "period"]].drop_duplicates()
        if (repeated := periods.duplicated(keys)).any():
            raise AskanceError(
                f"{export.path}, row {repeated.idxmax()}: this trial has several interest periods "
                f"({format_list(periods['period'].unique())}), so its gaze would count twice. "
                "Export one interest period, or delete the rows of the others"
            )


def _validate_pages(rows: pd.DataFrame, file: GazeFile, columns: Mapping[str, str]) -> None:
    """Reject word indices that restart on each page of a trial."""
    if {"page", "word"} <= set(rows):
        words = rows.filter([*_KEY_ROLES, "word", "page"]).drop_duplicates()
        words = words[words["word"].str.match(r"\d")]
        if (repeated := words.duplicated(list(words.columns.drop("page")))).any():
            raise AskanceError(
                f"{file.path}, row {repeated.idxmax()}: another page of this trial has the same "
                f"word index. Make each page an item, with gaze_columns.item="
                f"{columns.get('item') or columns.get('trial')}+{columns['page']}"
            )


def _validate_edges(rows: pd.DataFrame, file: GazeFile, columns: Mapping[str, str]) -> None:
    """Reject a box with only some of its edges, which would hold no fixation."""
    is_empty = rows.filter([*EDGES, "width", "height"]).isna()
    if (is_partial := is_empty.any(axis=1) & ~is_empty.all(axis=1)).any():
        role = is_empty[is_partial].iloc[0].idxmax()
        raise AskanceError(
            f"{file.path}, row {is_partial.idxmax()}: {columns[role]} is empty. Complete that box"
        )


def _resolve_word_columns(cells: pd.DataFrame, columns: dict[str, str]) -> pd.DataFrame:
    """Tell by its cells whether a column named word or word_id holds indices or words.

    `columns` is updated in place.
    """
    if "word" in columns and "word_text" not in columns and _contains_words(cells["word"]):
        columns["word_text"] = columns.pop("word")
        return cells.rename(columns={"word": "word_text"})
    is_id = normalize_column_name(columns.get("word_text", "")) == "word_id"
    if is_id and not _contains_words(cells["word_text"]):
        del columns["word_text"]
        return cells.drop(columns="word_text")
    return cells.copy(deep=False)


def _contains_words(cells: pd.Series) -> bool:
    sample = cells[:1000]
    return sample[~is_missing(sample)].str.fullmatch(r"[-+\d.,]+").mean() < 0.5


def _convert_times(rows: pd.DataFrame, scale: float, is_inclusive: bool) -> pd.DataFrame:
    """Return `rows` with `duration_ms`, and with `start` and `end` multiplied by `scale`."""
    for name in rows.filter(["start", "end", "duration"]) if scale != 1 else ():
        rows[name] = (rows[name] * scale).round(4)
    if "duration" in rows:
        return rows.rename(columns={"duration": "duration_ms"})
    spans = (rows["end"] - rows["start"]).round(4)
    if is_inclusive:
        readers = rows.get("reader", np.zeros(len(rows)))
        intervals = spans.groupby(readers).transform(_infer_sampling_interval)
        spans = spans + intervals.where(spans >= 0, 0)
    return rows.assign(duration_ms=spans)


def _infer_sampling_interval(spans: pd.Series) -> float:
    """Return the interval in ms of which one reader's `spans` are multiples."""
    distinct = spans.dropna().unique()
    if (distinct % 1 == 0.5).any():
        return 0.5
    divisors = (ms for ms in (4, 2) if not (distinct % ms).any())
    return next(divisors, 1) if len(distinct) >= _MIN_DISTINCT_SPANS else 1


def _parse_areas(rows: pd.DataFrame, file: GazeFile) -> pd.DataFrame:
    """Expand a list like `[ 4, 395]` to `area` and `area_2`. A negative area becomes null."""
    if "word_list" in rows:
        codes, lists = pd.factorize(rows.pop("word_list"))
        ids = (sorted(map(float, re.findall(r"\d+", cell))) or [np.nan] for cell in lists)
        for rank, areas in enumerate(zip_longest(*ids), start=1):
            rows["area" if rank == 1 else f"area_{rank}"] = np.array(areas, float)[codes]
    if "area" in rows:
        return rows.assign(area=rows["area"].where(rows["area"] >= 0))
    if "word_text" in rows and "x" not in rows:
        rows["area_error"] = (
            f"{file.path} has the text of each fixated word but not its position, so repeated "
            "words are ambiguous. Export the areas' ids, or set gaze_columns.word to a column of "
            "word indices"
        )
    return rows.assign(area=np.nan, unassigned=True).drop(columns="word_text", errors="ignore")


FORMAT = TrackerFormat(lambda _: True, lambda file: [read_table(file, file.table)])
