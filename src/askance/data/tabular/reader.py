"""Reading of a table in any supported file format, with cells as stripped text."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from askance.core.errors import AskanceError, format_list
from askance.data.tabular.aligned import open_aligned
from askance.data.tabular.delimited import open_delimited
from askance.data.tabular.encoding import select_codec, validate_encoding
from askance.data.tabular.table_source import TableSource
from askance.data.tabular.text import MAX_STREAMED_GB, validate_file
from askance.data.tabular.typed_formats import open_arrow, open_json
from askance.data.tabular.workbook import open_workbook

# Not all Unicode whitespace: a cp1252 ellipsis that is decoded as Latin-1 counts as whitespace.
_WHITESPACE = " \t\n\xa0\u200b"
_ARROW_FORMATS = {b"PAR1": "parquet", b"ARRO": "feather"}


@dataclass(frozen=True)
class TableReader:
    """The table in the file `path`, with the cells of its `header`. Create one with `open`."""

    path: Path
    header: list[str]
    _source: TableSource
    _header_index: int

    @classmethod
    def open(
        cls,
        path: Path,
        expected: Collection[str],
        encoding: str | None = None,
        *,
        free_text: bool = True,
        sheet: str | None = None,
        codec: str | None = None,
    ) -> "TableReader":
        """Detect the format and the header of a table.

        Args:
            path: A delimited text file, workbook, JSON, JSON Lines, Parquet or Feather file.
            expected: Column names. The header is the first row that has the most of them.
            encoding: The encoding of a text file that is not Unicode.
            free_text: False if cells are numbers and single words, whose quotes are often unpaired.
            sheet: The worksheet's name, or None to search all worksheets.
            codec: Decodes a delimited file whatever it holds, even UTF-8. For published corpora.
        """
        normalize = normalize_column_name
        keys = {normalize(part) for name in expected for part in (name, *name.split("+"))}
        readers = [
            cls(path, [cell.strip(_WHITESPACE) for cell in row], source, index)
            for source in _open_sources(path, encoding, codec, free_text)
            if sheet is None or normalize(source.sheet or "") == normalize(sheet)
            for index, row in enumerate(source.first_rows)
            if "".join(row).strip(_WHITESPACE)
        ]
        if not readers:
            problem = f"has no data on a sheet named {sheet}" if sheet else "is empty"
            raise AskanceError(f"{path} {problem}")
        scores = [len(keys.intersection(map(normalize, reader.header))) for reader in readers]
        if max_score := max(scores):
            readers = [readers[index] for index, score in enumerate(scores) if score == max_score]
            if len(sheets := {reader._source.sheet: None for reader in readers}) > 1:
                raise AskanceError(
                    f"{path} has a matching table on the sheets {format_list(sheets)}. Save each "
                    "as a separate file, or set `sheet` to the one with the items"
                )
            first_index = min(reader._header_index for reader in readers)
            readers = [reader for reader in readers if reader._header_index == first_index]
        return max(readers, key=lambda reader: len(reader.column_names))

    @property
    def column_names(self) -> list[str]:
        """The header's non-empty cells."""
        return [name for name in self.header if name]

    @property
    def first_rows(self) -> list[list[str]]:
        """The few rows below the header that opening the file has read, if any."""
        return self._source.first_rows[self._header_index + 1 :]

    def find_column(self, *names: str) -> str | None:
        """Return the column that matches the earliest of `names`, or None if none matches.

        Names are compared by `normalize_column_name`, and exactly only to break a tie.
        `item+condition` denotes the cells of both columns, joined by an underscore.
        """
        for name in names:
            key = normalize_column_name(name)
            matches = [cell for cell in self.column_names if normalize_column_name(cell) == key]
            if matches := [match for match in matches if match == name] or matches:
                if len(matches) > 1:
                    raise AskanceError(f"{self.path} has two columns named {name}. Rename one")
                return matches[0]
            if "+" in name and all(parts := [self.find_column(part) for part in name.split("+")]):
                return "+".join(map(str, parts))
        return None

    def require_column(self, name: str) -> str:
        """Return the column that matches `name`, as `find_column` does, or raise `AskanceError`."""
        if column := self.find_column(name):
            return column
        raise AskanceError(f"{self.path} has no column named {name}. {self.column_summary}")

    @property
    def column_summary(self) -> str:
        """A sentence that lists the column names, for error messages."""
        return f"Its columns: {format_list((name[:40] for name in self.column_names), 60)}"

    def read(
        self, columns: Mapping[str, str] | None = None, *, used: Iterable[str] | None = None
    ) -> pd.DataFrame:
        """Return the non-empty rows as text, indexed by their row numbers in the file.

        `columns` maps output names to results of `find_column`. By default, all columns are read.
        An error cell of a workbook is rejected in the `used` columns, by default all that are
        read, and is otherwise empty.
        """
        groups = {alias: self._get_indices(name) for alias, name in (columns or {}).items()} or {
            name if name and self.header.index(name) == index else f"column {index + 1}": [index]
            for index, name in enumerate(self.header)
        }
        indices = list(dict.fromkeys(chain(*groups.values())))
        used_indices = indices if used is None else [*chain(*map(self._get_indices, used))]
        self._source.validate_columns(self._header_index, used_indices)
        cells = self._source.read_columns(self._header_index, indices)
        cells.columns = indices
        cells.index += self._header_index + 1 + self._source.has_header_row
        # Concatenated files repeat the header.
        is_empty, is_header = np.ones(len(cells), bool), np.full(len(cells), len(indices) > 1)
        for index in indices:  # one column at a time, to avoid a copy of the whole table
            cells[index] = cells[index].str.strip(_WHITESPACE)
            if self.header[index]:  # a stray cell beside the table does not make a row
                is_empty &= (cells[index] == "").to_numpy()
            is_header &= (cells[index] == self.header[index]).to_numpy()
        cells = cells[~(is_empty | is_header)] if (is_empty | is_header).any() else cells
        joined = {
            alias: reduce(lambda left, right: left + "_" + right, map(cells.get, group))
            for alias, group in groups.items()
        }
        return pd.DataFrame(joined, copy=False)

    def _get_indices(self, name: str) -> list[int]:
        return list(map(self.header.index, [name] if name in self.header else name.split("+")))


def read_user_table(
    path: Path,
    required: Sequence[str],
    encoding: str | None = None,
    *,
    optional: Sequence[str] = (),
    codec: str | None = None,
) -> pd.DataFrame:
    """Read every named column of a table as text, under its normalized name.

    Args:
        path: A file in any format that `TableReader.open` accepts.
        required: The columns that must exist. They are returned under exactly these names.
        encoding: The encoding of a text file that is not Unicode.
        optional: Other columns that the caller uses if they exist.
        codec: As in `TableReader.open`.
    """
    reader = TableReader.open(path, required, encoding, codec=codec)
    columns = {normalize_column_name(name): name for name in reader.column_names}
    used = {name: reader.require_column(name) for name in required}
    present = filter(None, map(reader.find_column, optional))
    return reader.read(columns | used, used=[*used.values(), *present])


def normalize_column_name(name: str) -> str:
    """Return `name` in snake case: `Item ID`, `item-id` and `item.id` all become `item_id`."""
    return re.sub(r"[\s_.-]+", "_", name.strip(_WHITESPACE).casefold())


def _open_sources(
    path: Path, encoding: str | None, codec: str | None, free_text: bool
) -> list[TableSource]:
    """Select the format by the file's signature, since Data Viewer names its text files .xls."""
    validate_encoding(encoding)
    validate_file(path, MAX_STREAMED_GB)
    with path.open("rb") as file:
        signature = file.read(4)
    if signature in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        return open_workbook(path)
    if signature in _ARROW_FORMATS:
        return open_arrow(path, _ARROW_FORMATS[signature])
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson"):
        return open_json(path, encoding)
    codec = codec or select_codec(path, encoding)
    return open_delimited(path, codec, free_text) + open_aligned(path, codec)
