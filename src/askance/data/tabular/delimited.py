"""Delimited text files, with standard CSV quoting or with unpaired quotes."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from askance.core.errors import AskanceError
from askance.data.tabular.table_source import HEADER_SEARCH_ROWS, TableSource
from askance.data.tabular.text import normalize_text, open_with_codec

DELIMITERS = "\t,;|"
_BLOCK_CHARACTERS = 2**21
_THREAD_COUNT = 2  # Arrow releases the GIL; with more threads, decoding is the limit
_MAX_CELL_LINES = 1000
_DIGITS = re.compile(r"\d+")


def open_delimited(path: Path, codec: str, free_text: bool) -> list[TableSource]:
    """Return one source for each delimiter that `path` may use.

    `codec` and `free_text` are as in `TableReader.open`.
    """
    with open_with_codec(path, codec) as file:
        head = normalize_text(file.read(2**18)) + "\n"
    return [
        TableSource(
            [row for row, _ in islice(_parse_rows(head, delimiter), HEADER_SEARCH_ROWS)],
            partial(_read_columns, path, codec, delimiter, free_text),
        )
        for delimiter in DELIMITERS
    ]


def _read_columns(
    path: Path, codec: str, delimiter: str, free_text: bool, header_row: int, indices: list[int]
) -> pd.DataFrame:
    tables: list[pa.Table] = []
    # Commas and semicolons occur in free text, so there they cannot show that a quote is unpaired.
    trust_quotes = free_text and delimiter in ",;"
    with open_with_codec(path, codec) as file:
        first = next(blocks := _read_blocks(file))
        header, end = next(islice(_parse_rows(first, delimiter), header_row, None))
        width = len(header)

        def parse_block(block: str) -> tuple[str, pa.Table | None]:
            requote = not trust_quotes
            return block, _parse_with_arrow(block, delimiter, width, indices, requote=requote)

        for block, table in _map_in_threads(parse_block, chain([first[end:]], blocks)):
            if table is None:
                parsed = _parse_rows(block, delimiter, 0 if trust_quotes else width)
                rows = [row for row, _ in parsed]
                first_row_number = header_row + 2 + sum(map(len, tables))
                if trust_quotes:
                    _validate_quotes(path, rows, delimiter, width, first_row_number)
                _validate_width(path, rows, width, first_row_number)
                if not free_text:
                    _validate_last_row(path, rows, width)
                table = _select_columns(rows, indices)
            tables.append(table)
    table = pa.concat_tables(tables)
    return pa.table(list(map(_normalize_column, table.columns)), table.column_names).to_pandas()


def _map_in_threads[Output](
    function: Callable[[str], Output], blocks: Iterable[str]
) -> Iterator[Output]:
    """Like `Executor.map` with `buffersize`, which Python 3.12 on GPU images lacks."""
    pending: deque[Future[Output]] = deque()
    with ThreadPoolExecutor(_THREAD_COUNT) as pool:
        for block in blocks:
            pending.append(pool.submit(function, block))
            if len(pending) > 2 * _THREAD_COUNT:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def _normalize_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Apply `normalize_text` to the distinct cells, which is much less text than the file has."""
    cells = pc.unique(column.filter(pc.invert(pc.string_is_ascii(column)))).to_pylist()
    if not (changes := {cell: text for cell in cells if (text := normalize_text(cell)) != cell}):
        return column
    indices = pc.index_in(column, pa.array(changes, column.type))
    return pc.coalesce(pa.array(changes.values(), column.type).take(indices), column)


def _read_blocks(file: TextIO) -> Iterator[str]:
    """Yield blocks of `file` that end at a newline outside quotes."""
    while block := file.read(_BLOCK_CHARACTERS):
        lines = [block + file.readline(_BLOCK_CHARACTERS)]
        quote_count = lines[0].count('"')
        while quote_count % 2 and len(lines) < _MAX_CELL_LINES:
            lines.append(file.readline(_BLOCK_CHARACTERS))
            quote_count += lines[-1].count('"')
        yield "".join(lines).replace("\ufeff", "").removesuffix("\n") + "\n"


def _parse_with_arrow(
    block: str, delimiter: str, width: int, indices: list[int], *, requote: bool
) -> pa.Table | None:
    """Parse `block` as `_parse_rows` does, or return None unless each line has `width` cells.

    With `requote`, lines with unpaired quotes are rewritten in standard quoting first.
    """
    text = pa.scalar(block)
    if '"' in block:
        pattern = rf'(?:"(?:[^"]|"")*"| *(?:[^" {delimiter}][^{delimiter}]*)?)'
        lines = pc.split_pattern(text, "\n").values
        is_valid = pc.match_substring_regex(lines, f"^{pattern}(?:[{delimiter}]{pattern})*$")
        if invalid_lines := lines.filter(pc.invert(is_valid)).to_pylist():
            if not requote or width < 2:
                return None
            # Only a cell that starts with a quote can need rewriting.
            cells = re.compile(
                rf'[{delimiter}](?: *+"((?:[^"]++|"")*+)"[ \xa0]*+(?![^{delimiter}])'
                rf'|( *"[^{delimiter}]*))'
            )
            requoted = [cells.sub(_requote_cell, delimiter + line)[1:] for line in invalid_lines]
            lines = pc.replace_with_mask(lines, pc.invert(is_valid), pa.array(requoted))
            text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0]
    types = dict.fromkeys(map(str, indices), pa.large_string())
    try:
        return pyarrow.csv.read_csv(
            text.as_buffer(),
            pyarrow.csv.ReadOptions(column_names=list(map(str, range(width))), block_size=2**30),
            pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(include_columns=list(types), column_types=types),
        )
    except pa.ArrowInvalid:
        return None


def _requote_cell(match: re.Match[str]) -> str:
    """Return the delimiter and cell of `match`, whose groups are a quoted and a literal cell."""
    content = match[1] if match[2] is None else match[2].replace('"', '""')
    return f'{match[0][0]}"{content}"'


def _parse_rows(text: str, delimiter: str, width: int = 0) -> Iterator[tuple[list[str], int]]:
    """Yield each row of `text` with its end offset.

    Quotes are literal unless a pair encloses a whole cell. If `width` is given, a pair that
    encloses complete rows is literal too.
    """
    quoted = re.compile(rf' *+"((?:[^"]++|"")*+)"[ \xa0]*+(?=[{delimiter}\n])')
    unquoted = re.compile(f"[^{delimiter}\n]*")
    start, row = 0, []
    while start < len(text):
        match = quoted.match(text, start)
        if match and not _spans_rows(match[1], delimiter, width):
            row.append(match[1].replace('""', '"'))
        else:
            match = unquoted.match(text, start)
            assert match, "the pattern also matches the empty string"
            row.append(match[0])
        start = match.end() + 1
        if text[start - 1] == "\n":
            yield row, start
            row = []


def _spans_rows(cell: str, delimiter: str, width: int) -> bool:
    """Return whether `cell` is really the text between unpaired quotes in different rows."""
    newline_count = cell.count("\n")
    min_delimiters = min((width - 1) * newline_count, width)
    return width > 1 and newline_count > 0 and cell.count(delimiter) >= min_delimiters


def _validate_quotes(
    path: Path, rows: list[list[str]], delimiter: str, width: int, first_row_number: int
) -> None:
    """Reject a quoted cell whose lines are rows of the table, between two unpaired quotes.

    Dialogue can have the right number of commas by chance, so the lines must also fit another
    column, by having its labels or the form of its ids.
    """

    @cache
    def get_forms(column: int) -> set[str]:
        return {_DIGITS.sub("0", row[column]) for row in rows if len(row) > column} - {""}

    for row_number, row in enumerate(rows, first_row_number):
        for index in (index for index, cell in enumerate(row) if "\n" in cell):
            first, *middle, last = (line.split(delimiter) for line in row[index].split("\n"))
            lines = [row[:index] + first, *middle, last + row[index + 1 :]]
            if all(len(line) == width for line in lines if line != [""]) and any(
                {_DIGITS.sub("0", line[column]) for line in lines if line != [""]}
                <= get_forms(column)
                for column in range(width)
                if column != index
            ):
                raise AskanceError(
                    f"{path}, rows {row_number} to {row_number + len(lines) - 1}: the quote before "
                    f"{first[0][:40]!r} closes only in the last of these rows, which would merge "
                    "them into one cell. Delete or pair both quotes. If it is one cell, save the "
                    "table as a workbook"
                )


def _validate_width(path: Path, rows: list[list[str]], width: int, first_row_number: int) -> None:
    for row_number, row in enumerate(rows, first_row_number):
        if len(row) > width and "".join(row[width:]).strip():
            raise AskanceError(
                f"{path}, row {row_number}: {len(row)} cells, but the header has {width}. Quote "
                "each cell that contains the delimiter, and double the quotes inside it"
            )


def _validate_last_row(path: Path, rows: list[list[str]], width: int) -> None:
    widths = [len(row) for row in rows if "".join(row).strip()]
    if len(widths) > 1 and widths[-1] < width <= min(widths[:-1]):
        raise AskanceError(
            f"{path} seems cut short: the last row has {widths[-1]} of {width} cells. "
            "Export it again, or complete that row"
        )


def _select_columns(rows: list[list[str]], indices: list[int]) -> pa.Table:
    columns = ([row[index] if index < len(row) else "" for row in rows] for index in indices)
    arrays = [pa.array(cells, pa.large_string()) for cells in columns]
    return pa.table(arrays, list(map(str, indices)))
