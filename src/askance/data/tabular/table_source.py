"""The interface between a file format and `TableReader`."""

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

HEADER_SEARCH_ROWS = 30


@dataclass(frozen=True)
class TableSource:
    """One candidate table in a file: the split by one delimiter, or one worksheet.

    Attributes:
        first_rows: The rows in which to search for the header.
        read_columns: Takes the header's row index and some column indices, and returns those
            columns' cells below the header, as text. Index 0 is the row after the header.
        sheet: The worksheet's name, in a workbook.
        has_header_row: Whether the header counts as a row in row numbers.
        validate_columns: Takes the same as `read_columns`, and raises `AskanceError` for a cell
            that has no value to read, such as a formula's error.
    """

    first_rows: list[list[str]]
    read_columns: Callable[[int, list[int]], pd.DataFrame]
    sheet: str | None = None
    has_header_row: bool = True
    validate_columns: Callable[[int, list[int]], None] = lambda header_row, indices: None
