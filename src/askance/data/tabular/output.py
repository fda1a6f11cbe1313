"""CSV output that is safe to open in a spreadsheet."""

import codecs
import re
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from askance.core.files import atomic_write

_FORMULA = re.compile(r"(?![-+]?[\d.]+(e[-+]?\d+)?$)\s*[=+@-]")


def escape_formula(cell: str) -> str:
    """Prefix `cell` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def escape_formulas(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with `escape_formula` applied to every text cell."""
    for name in table.select_dtypes(["str", "object"]):
        texts = (cell for cell in table[name].unique() if isinstance(cell, str))
        if escaped := {cell: escape_formula(cell) for cell in texts if _FORMULA.match(cell)}:
            table = table.assign(**{name: table[name].map(escaped).fillna(table[name])})
    return table


def write_csv_table(path: Path, table: pd.DataFrame) -> None:
    """Write `table` atomically to `path` as UTF-8 CSV, with formulas escaped."""
    table = escape_formulas(table)
    texts = table.select_dtypes(["str", "object"])
    with atomic_write(path) as temporary, temporary.open("wb") as file:
        if not all(texts[name].dropna().astype("str").str.isascii().all() for name in texts):
            file.write(codecs.BOM_UTF8)  # Excel needs it to detect UTF-8
        options = pyarrow.csv.WriteOptions(quoting_header="none")
        pyarrow.csv.write_csv(pa.Table.from_pandas(table, preserve_index=False), file, options)
