"""JSON and Parquet, and the conversion of typed cells to text."""

import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import pandas as pd
import pyarrow as pa
import pyarrow.dataset
from python_calamine import CalamineError

from askance.core.errors import AskanceError
from askance.data.tabular.table_source import TableSource
from askance.data.tabular.text import normalize_text, read_text


def open_json(path: Path, encoding: str | None) -> list[TableSource]:
    """Return the source for `path`: a JSON array of objects or JSON Lines, in `encoding`."""
    text = read_text(path, encoding)
    if text.lstrip().startswith("["):
        records = _parse_json(path, text, 1)
    else:
        lines = enumerate(text.split("\n"), start=1)
        records = [
            _parse_json(path, line, number) if line.strip() else {} for number, line in lines
        ]
    for number, record in enumerate(records, start=1):
        if not isinstance(record, dict):
            raise AskanceError(f"{path}: record {number} must be a JSON object; got {record!r:.40}")
    names = list({name: None for record in records for name in record})
    rows = [names, *([record.get(name) for name in names] for record in records)]
    return [
        TableSource(_format_rows(rows[:1]), partial(_select_columns, rows), has_header_row=False)
    ]


def open_arrow(path: Path, file_format: str) -> list[TableSource]:
    """Return the source for the file `path`, whose `file_format` is parquet or feather."""
    with translate_errors(path, file_format.title()):
        dataset = pyarrow.dataset.dataset(path, format=file_format)
    names = dataset.schema.names

    def read_columns(_: int, indices: list[int]) -> pd.DataFrame:
        with translate_errors(path, file_format.title()):
            table = dataset.to_table([names[index] for index in indices])
        return pd.DataFrame(dict(enumerate(map(_format_column, table.columns))))

    return [TableSource(_format_rows([names]), read_columns, has_header_row=False)]


def _parse_json(path: Path, text: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise AskanceError(
            f"{path}, line {first_line + error.lineno - 1}: {error.msg}. Expected one JSON "
            "object per line, or one array of objects"
        ) from None


def _format_column(column: pa.ChunkedArray) -> pd.Series:
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column.cast(pa.large_string()).fill_null("").to_pandas().replace("nan", "")
    return pd.Series(map(format_cell, column.to_pylist()), dtype="str")


def _select_columns(rows: list[list[Any]], header_row: int, indices: list[int]) -> pd.DataFrame:
    body = rows[header_row + 1 :]
    columns = {index: [format_cell(row[index]) for row in body] for index in indices}
    return pd.DataFrame(columns, dtype="str")


def _format_rows(rows: list[list[Any]]) -> list[list[str]]:
    return [list(map(format_cell, row)) for row in rows]


def format_cell(value: Any) -> str:
    """Return `value` as a spreadsheet displays it, and a list as one element per line."""
    if isinstance(value, list):
        return "\n".join(" ".join(format_cell(element).split()) for element in value)
    if value is None or value != value:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    # JSON can hold a lone surrogate.
    return normalize_text(str(value).encode(errors="replace").decode())


@contextmanager
def translate_errors(path: Path, format_name: str) -> Iterator[None]:
    """Raise `AskanceError` if the block cannot parse `path` as `format_name`."""
    try:
        yield
    except (
        CalamineError,
        zipfile.BadZipFile,
        zlib.error,
        ParseError,
        KeyError,
        pa.ArrowException,
    ) as error:
        cause = str(error).rstrip(".")
        raise AskanceError(
            f"{path} cannot be read as {format_name}: {cause}. Save it again, or as CSV"
        ) from None
