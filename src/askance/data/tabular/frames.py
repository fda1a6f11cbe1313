"""A table in memory, behind the interface of a table in a file."""

from pathlib import Path

import pandas as pd

from askance.data.tabular.reader import TableReader
from askance.data.tabular.table_source import TableSource


def open_frame(path: Path, cells: pd.DataFrame) -> TableReader:
    """Return a reader of the text `cells`, which come from `path` and are indexed by row number."""
    header = list(cells)
    body = cells.astype("str").fillna("").set_axis(cells.index - 1)
    source = TableSource([header], lambda _, indices: body.iloc[:, indices], has_header_row=False)
    return TableReader(path, header, source, 0)
