"""Parsing of text cells as numbers, labels and identifiers."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd

from askance.core.errors import AskanceError

# Null markers for numbers and labels. In a text or an id, they are ordinary words.
_MISSING = ("", ".", "na", "n/a", "#n/a", "<na>", "nan", "null", "undefined", "undefinednull")
# A number whose separator M must be decimal, and one whose separator may also group thousands.
_DECIMAL = r"[-+]?([\d.,]+M(\d{1,2}|\d{4,})|(0|[\d.,]{4,})M\d{3})"
_AMBIGUOUS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
# Beside integers such as 200, a decimal would be neither this small nor padded with a zero.
_GROUPED_INTEGER = r"[-+]?(\d\.\d{3}|\d+\.\d\d0)"
_LEADING_ZEROS = re.compile(r"(?<![\d.,])0+(?=\d)")
_INTEGER = re.compile(r"\+?(-?)0*(\d+)(?:[.,]0+)?")


def is_missing(cells: pd.Series) -> pd.Series:
    """Return a mask of the `cells` that are empty or hold a null marker such as `NA`."""
    return cells.str.lower().isin(_MISSING)


def parse_numbers(column: pd.Series, path: object, *, integer: bool = False) -> pd.Series:
    """Parse the cells of `column` as floats, with NaN for missing values.

    Args:
        column: Text cells, indexed by row number. The decimal separator may be `.` or `,`.
        path: The source that an error message names.
        integer: Whether to accept only 32-bit integers.
    """
    codes, unique_cells = pd.factorize(column)
    cells = pd.Series(unique_cells, dtype="str")
    missing, cells = is_missing(cells), cells.str.replace("\u2212", "-")
    cells, ambiguous = _normalize_decimals(cells)
    if len(invalid := column[ambiguous.to_numpy()[codes]]):
        raise AskanceError(
            f"{path}, row {invalid.index[0]}: {column.name} is {invalid.iloc[0]!r}, whose "
            "separator may be decimal or group thousands. Save the column without thousands "
            "separators, or with 1, 2 or 4 decimal places"
        )
    values = pd.to_numeric(cells, errors="coerce").to_numpy(float)
    valid = np.isfinite(values)
    if integer:
        valid &= (np.round(values) == values) & (np.abs(values) < 2**31)
    if len(invalid := column[~(valid | missing.to_numpy())[codes]]):
        raise AskanceError(
            f"{path}, row {invalid.index[0]}: {column.name} is {invalid.iloc[0][:40]!r}, "
            f"not a {'whole number like 12' if integer else 'number like 1234.5'}"
        )
    return pd.Series(values[codes], column.index, name=column.name)


def _normalize_decimals(cells: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Return `cells` with decimal points, and a mask of those like `1.500` that stay ambiguous."""
    cells = cells.str.replace("[ \xa0\u202f']([0-9]{3})", r"\1", regex=True)
    ambiguous = cells.str.fullmatch(_AMBIGUOUS)
    comma, point = (cells.str.fullmatch(_DECIMAL.replace("M", mark)).any() for mark in (",", r"\."))
    if comma or point:
        decimal, thousands = ",." if comma else ".,"
        grouped = cells.str.fullmatch(rf"[-+]?\d{{1,3}}([{thousands}]\d{{3}})+[{decimal}]\d+")
        ambiguous &= cells.str.contains(thousands, regex=False)
        cells = cells.mask(grouped, cells.str.replace(thousands, ""))
        return cells.str.replace(decimal, "."), ambiguous
    may_be_grouped = cells.str.contains(",", regex=False)
    if cells.str.fullmatch(r"[-+]?[1-9]\d+").any():
        may_be_grouped |= cells.str.fullmatch(_GROUPED_INTEGER)
    return cells, ambiguous & may_be_grouped


def normalize_value(cell: str) -> str:
    """Return a comparison key for `cell`: equal for `Yes`/`yes`, `P01`/`P1` and `007`/`7.0`."""
    cell = unicodedata.normalize("NFKC", cell).rstrip(".")
    if match := _INTEGER.fullmatch(cell):
        return match[1] + match[2]
    return _LEADING_ZEROS.sub("", " ".join(cell.casefold().split()))


def normalize_labels(labels: pd.Series, keep_classes: Iterable[str] = ()) -> pd.Series:
    """Return `labels` with each class in its most frequent spelling, and null where missing.

    The null markers in `keep_classes` are classes, in any case. An empty cell is always missing.
    """
    is_kept = labels.str.lower().isin([name.lower() for name in keep_classes if name])
    labels = labels.mask(is_missing(labels) & ~is_kept)
    spellings: dict[str, str] = {}
    counts = labels.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    classes = {label: spellings.setdefault(normalize_value(label), label) for label in counts.index}
    return labels.map(classes).astype("str")


def match_values(values: pd.Series, candidates: Iterable[str]) -> pd.Series:
    """Map `values` to the `candidates` that they equal, exactly or after `normalize_value`.

    A value with no match, or with several normalized matches, becomes null.
    """
    exact = set(candidates)
    by_key: dict[str, str | None] = {}
    for candidate in exact:
        key = normalize_value(candidate)
        by_key[key] = None if key in by_key else candidate
    matches = {
        value: value if value in exact else by_key.get(normalize_value(value))
        for value in values.dropna().unique()
    }
    return values.map(matches).astype("str")
