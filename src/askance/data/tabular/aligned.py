"""Text tables whose columns are separated by runs of spaces."""

import re
from functools import partial
from itertools import batched, islice
from pathlib import Path
from statistics import mode

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from askance.core.errors import AskanceError
from askance.data.tabular.delimited import DELIMITERS
from askance.data.tabular.table_source import HEADER_SEARCH_ROWS, TableSource
from askance.data.tabular.text import normalize_text, open_with_codec

_BLOCK_LINES, _MAX_LINE_CHARACTERS = 2**15, 2**16
_CELL = re.compile(r"\S+", re.ASCII)
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")
_QUOTED = r'^"(.*)"$'


def open_aligned(path: Path, codec: str) -> list[TableSource]:
    """Return the source for `path`, decoded with `codec`, or none if it has no such columns.

    A one-column file of sentences has spaces too. Unlike it, a table has the same cell count in
    most rows, and a column of numbers.
    """
    with open_with_codec(path, codec) as file:
        head = islice(iter(partial(file.readline, _MAX_LINE_CHARACTERS), ""), HEADER_SEARCH_ROWS)
        lines = list(map(normalize_text, head))
    rows = list(map(_CELL.findall, lines))
    if not (widths := [len(row) for row in rows if row]):
        return []
    width = mode(reversed(widths))  # in a tie, a title above the header must not win
    header, *body = (row for row in rows if len(row) == width)
    header_index = rows.index(header)
    columns = zip(*(row for row in body if row != header), strict=True)
    is_table = (
        (width > 2 or "  " in "".join(map(str.strip, lines)))
        and 1 + len(body) > len(widths) / 2
        and set(DELIMITERS).isdisjoint(lines[header_index])
        and not any(map(_NUMBER.fullmatch, header))
        and any(all(map(_NUMBER.fullmatch, column)) for column in columns)
    )
    if width < 2 or not is_table:
        return []
    first_rows = [list[str]()] * header_index + [[re.sub(_QUOTED, r"\1", name) for name in header]]
    return [TableSource(first_rows, partial(_read_columns, path, codec, width))]


def _read_columns(
    path: Path, codec: str, width: int, header_row: int, indices: list[int]
) -> pd.DataFrame:
    tables = []
    with open_with_codec(path, codec) as file:
        for block in batched(
            enumerate(islice(file, header_row + 1, None)), _BLOCK_LINES, strict=False
        ):
            lines = {index: text for index, line in block if (text := normalize_text(line).strip())}
            rows = pc.ascii_split_whitespace(pa.array(lines.values(), pa.large_string()))
            for index, count in zip(lines, pc.list_value_length(rows).to_pylist(), strict=True):
                if count != width:
                    raise AskanceError(
                        f"{path}, row {header_row + 2 + index}: {count} cells between spaces, but "
                        f"the header has {width}. Write . in each empty cell, or save it as CSV"
                    )
            columns = (pc.list_element(rows, index) for index in indices)
            unquoted = [pc.replace_substring_regex(cells, _QUOTED, r"\1") for cells in columns]
            table = pa.table(unquoted, list(map(str, indices))).to_pandas()
            tables.append(table.set_axis(pd.Index(lines, dtype=int)))
    return pd.concat(tables)
