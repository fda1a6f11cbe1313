"""Detection of columns that leak a label."""

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import bdtrc, chdtrc

from askance.data.tabular.cells import is_missing, normalize_value

_FOLD_COUNT = 5
_MIN_VALUE_COUNT = 3  # rarer values are pooled as _RARE
# A column leaks if it closes this fraction of the gap from chance to a perfect macro-F1,
_MIN_GAIN, _MAX_CHI_SQUARE_P = 0.25, 1e-4
# or if one of its values covers this fraction of the items and has this class purity.
_MIN_COVERAGE, _MIN_PURITY, _MAX_BINOMIAL_P = 0.05, 0.98, 1e-6
_MAX_LIST_ELEMENTS, _MAX_BINS = 50, 10
_MIN_MULTILINE_FRACTION = 0.1  # above this, a column's cells are treated as lists
_MARKUP = re.compile(r"\\|&#?\w+;|</?\w+>|#\w+|\[\w+\]|(?<!\S)/\w+|https?:|\ufffd")
_RARE = "(rare)"


@dataclass(frozen=True)
class Leak:
    """A column that predicts a label. The field names are keys of the audit's JSON.

    Attributes:
        column: The column's name.
        macro_f1: The cross-validated macro-F1 (0 to 100) of this column alone.
        by: The view of the column that leaks, such as `value`, `absence` or `size`.
        example: A description of its most predictive value.
    """

    column: str
    macro_f1: float
    by: str
    example: str


def find_leaks(
    columns: pd.DataFrame, labels: pd.Series, keys: pd.Series, views: Container[str] | None = None
) -> list[Leak]:
    """Return the strongest leak of each column that has one, by descending macro-F1.

    Args:
        columns: The columns to test, with one row for each item.
        labels: Each item's class, or null.
        keys: Equal for duplicate texts, which count once and are in the same fold.
        views: The views to test, such as `value` or `size`, or None for all.
    """
    mask = labels.notna() & ~pd.DataFrame({"key": keys, "label": labels}).duplicated()
    labels, key_codes = labels[mask], pd.factorize(keys[mask], sort=True)[0]
    if labels.nunique() < 2:
        return []
    folds = np.random.default_rng(0).permutation(len(key_codes))[key_codes] % _FOLD_COUNT
    leaks = []
    for column, cells in columns[mask].fillna("").astype("str").items():
        results = (
            _score_view(column, view_name, view, labels, folds)
            for view_name, view in _build_views(cells)
            if views is None or view_name in views
        )
        if strongest := max(filter(None, results), key=lambda leak: leak.macro_f1, default=None):
            leaks.append(strongest)
    return sorted(leaks, key=lambda leak: -leak.macro_f1)


def find_markup(texts: pd.Series) -> pd.Series:
    """Return the escapes and tags in each of `texts`, one per line. They identify its source."""
    return texts.map(lambda text: "\n".join(_MARKUP.findall(text)))


def _build_views(cells: pd.Series) -> Iterator[tuple[str, pd.Series]]:
    """Yield the name and values of each categorical feature that is derived from `cells`."""
    unique = pd.Series(cells.unique(), cells.unique())
    yield "absence", is_missing(cells).map({True: "nothing there", False: "anything there"})
    if cells.str.contains("\n").mean() > _MIN_MULTILINE_FRACTION:
        yield from _build_list_views(cells)
        return
    spellings = unique.groupby(unique.map(normalize_value)).transform("first")
    yield "value", cells.map(spellings.map(repr))
    shapes = unique.str.replace(r"\d", "0", regex=True).map(_collapse_letters)
    yield "format", cells.map(shapes.map("the form {!r}".format))
    if unique.str.contains(" ").any():
        for view_name, index in (("first word", 0), ("last word", -1)):
            yield view_name, cells.map(unique.str.split(" ").str[index].map(repr))
    numbers = pd.to_numeric(cells.str.replace(",", "."), errors="coerce")
    numbers = numbers.where(np.isfinite(numbers))
    if numbers.nunique() > _MAX_BINS:
        bin_count = min(_MAX_BINS, max(numbers.count() // _MAX_BINS, 2))
        bins = numbers.groupby(pd.qcut(numbers, bin_count, labels=False, duplicates="drop"))
        low, high = (bins.transform(bound).map("{:g}".format) for bound in ("min", "max"))
        yield "size", low + " to " + high


def _build_list_views(cells: pd.Series) -> Iterator[tuple[str, pd.Series]]:
    lines = cells.reset_index(drop=True).str.split("\n").explode()
    yield "size", (cells.str.count("\n") + 1).map("{} lines".format)
    for line in lines[lines != ""].value_counts().index[:_MAX_LIST_ELEMENTS]:
        has_line = (lines == line).groupby(level=0).any()
        yield "value", has_line.map({True: f"a {line!r} in it", False: f"no {line!r} in it"})


def _collapse_letters(cell: str) -> str:
    shape = "".join("A" if char.isupper() else "a" if char.isalpha() else char for char in cell)
    return re.sub(r"([Aa])\1+", r"\1", shape)


def _score_view(
    column: str, view_name: str, view: pd.Series, labels: pd.Series, folds: np.ndarray
) -> Leak | None:
    """Predict each value's majority class out of fold, and return a leak if a threshold is met."""
    codes, values = pd.factorize(view.mask(view.map(view.value_counts()) < _MIN_VALUE_COUNT, _RARE))
    targets, classes = pd.factorize(labels, sort=True)
    if len(values) < 2:
        return None
    fold_counts = np.zeros((_FOLD_COUNT, len(values), len(classes)))
    np.add.at(fold_counts, (folds, codes, targets), 1)
    counts = fold_counts.sum(axis=0)
    sizes, priors = counts.sum(axis=1), counts.sum(axis=0) / len(targets)
    # The priors break ties, and predict for a value that occurs only in the test fold.
    predicted = (counts - fold_counts + priors).argmax(axis=2)[folds, codes]
    true_positives = np.bincount(targets[predicted == targets], minlength=len(classes))
    positives = np.bincount(predicted, minlength=len(classes))
    f1, chance = np.mean(2 * true_positives / (positives + counts.sum(axis=0))), 1 / len(classes)

    expected = sizes[:, None] * priors
    degrees_of_freedom = (len(values) - 1) * (len(classes) - 1)
    chi_square_p = chdtrc(degrees_of_freedom, np.sum((counts - expected) ** 2 / expected))
    is_predictive = f1 >= chance + _MIN_GAIN * (1 - chance) and chi_square_p < _MAX_CHI_SQUARE_P
    modes, mode_counts = counts.argmax(axis=1), counts.max(axis=1)
    binomial_p = bdtrc(mode_counts - 1, sizes.astype(int), priors[modes])
    is_pure = (mode_counts >= _MIN_PURITY * sizes) & (binomial_p < _MAX_BINOMIAL_P)
    is_pure &= sizes >= _MIN_COVERAGE * len(targets)
    if not (is_predictive or is_pure.any()):
        return None
    index = np.lexsort((binomial_p, ~is_pure))[0]
    value = "a rare value" if values[index] == _RARE else values[index][:60]
    subset = f"{mode_counts[index]:.0f} of the {sizes[index]:.0f} with {value}"
    example = f"{subset} are {classes[modes[index]]}"
    return Leak(column, round(100 * float(f1), 1), view_name, example)
