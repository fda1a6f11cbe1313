"""Stratified cross-validation folds over items, grouped by equal texts and by versions."""

import unicodedata
from collections import defaultdict

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from askance.core.config.evaluation import FoldSettings
from askance.core.errors import AskanceError, format_list
from askance.core.tables import LABEL_PREFIX, get_label_names, get_responses

_MAX_TYPO_CLASSES = 5  # more rare classes than this suggest a numeric score, not typos


def normalize_text_key(text: str) -> str:
    """Return a grouping key for `text` that ignores case, whitespace and punctuation."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return "".join(char for char in folded if unicodedata.category(char)[0] in "LMN") or text


def compute_group_keys(items: pd.DataFrame) -> pd.Series:
    """Return a key that `items` share if equal texts or equal values of `version_of` link them."""
    keys = text_keys = items["text"].map(normalize_text_key)
    versions = items.get("version_of")
    while versions is not None and versions.notna().any():
        merged = keys.groupby(versions).transform("min").fillna(keys)
        merged = merged.groupby(text_keys).transform("min")
        if merged.equals(keys):
            break
        keys = merged
    return keys


def assign_folds(items: pd.DataFrame, settings: FoldSettings) -> pd.DataFrame:
    """Return the `id`, `fold` and inner `part` of each of `items`, stratified by all labels.

    `settings` supplies the fold count, the inner part count and the seed. The result depends on
    the texts, the labels and the seed, but not on row order.
    """
    keys = compute_group_keys(items)
    _validate_class_sizes(items, keys, settings.count)
    rank = _rank_by_stratum(items, keys, settings.seed)
    fold, part = rank % settings.count, rank // settings.count % settings.inner_parts
    return pd.DataFrame({"id": items["id"], "fold": fold, "part": part})


def sample_stratified(
    items: pd.DataFrame, keys: ArrayLike, fraction: float, seed: int
) -> np.ndarray:
    """Return a mask over `items` that selects a sample of groups, stratified by all labels.

    Args:
        items: The item table, with its label columns.
        keys: The group of each item. A group is selected whole.
        fraction: The fraction of the groups to select, from 0 to 1.
        seed: The seed of the order within each stratum.
    """
    rank, group_count = _rank_by_stratum(items, keys, seed), len(np.unique(keys))
    sample_size = round(fraction * group_count)
    return (rank + 1) * sample_size // group_count > rank * sample_size // group_count


def assign_inner_folds(items: pd.DataFrame, keys: ArrayLike, count: int, seed: int) -> np.ndarray:
    """Assign `items`, grouped by `keys` and shuffled by `seed`, to `count` stratified folds."""
    return _rank_by_stratum(items, keys, seed) % count


def assign_reader_folds(
    readers: np.ndarray, targets: np.ndarray, count: int, seed: int
) -> np.ndarray:
    """Assign rows to at most `count` folds of whole `readers`, shuffled by `seed`.

    If `targets` are a label of readers, the folds are stratified by it.
    """
    _, first_rows, codes = np.unique(readers, return_index=True, return_inverse=True)
    order = np.random.default_rng(seed).permutation(len(first_rows))
    if is_constant_by_reader(codes, targets):
        order = order[np.argsort(targets[first_rows][order], kind="stable")]
    return np.argsort(order)[codes] % count


def is_constant_by_reader(readers: ArrayLike, labels: ArrayLike) -> bool:
    """Return whether `labels` belong to their `readers`: each has one class, and some repeat it."""
    reader_codes, label_codes = (pd.factorize(np.asarray(part))[0] for part in (readers, labels))
    is_known = reader_codes >= 0
    pairs = np.unique(np.stack([reader_codes, label_codes])[:, is_known], axis=1)
    return bool(pairs.shape[1] == reader_codes.max(initial=-1) + 1 < is_known.sum())


def _rank_by_stratum(items: pd.DataFrame, keys: ArrayLike, seed: int) -> np.ndarray:
    """Rank the groups by stratum, ties at random, so that round-robin assignment is stratified."""
    labels = items[[LABEL_PREFIX + name for name in get_label_names(items)]].fillna("")
    codes, members = np.unique(keys, return_inverse=True)[1], defaultdict(list)
    for code, row in zip(codes.tolist(), labels.to_numpy().tolist(), strict=True):
        members[code].append(tuple(row))
    shuffled = np.random.default_rng(seed).permutation(len(members)).tolist()
    return np.argsort(sorted(shuffled, key=lambda code: repr(sorted(members[code]))))[codes]


def _validate_class_sizes(items: pd.DataFrame, keys: pd.Series, fold_count: int) -> None:
    if (count := keys.nunique()) < fold_count:
        raise AskanceError(f"folds.count={fold_count} exceeds the corpus's {count} distinct texts")
    for label in get_label_names(items):
        responses = get_responses(items, label)
        texts = responses["item"].map(keys.set_axis(items["id"]))
        counts = texts.groupby(responses["answer"]).nunique()
        if len(rare := counts[counts < fold_count]):
            ids = responses["item"][responses["answer"] == rare.index[0]].unique()
            hint = f"Correct those labels, add items, or list the class in unlabelled.{label}"
            if len(rare) > _MAX_TYPO_CLASSES:
                hint = f"It has {len(counts)} classes: if it is a score, add a column that bins it"
            raise AskanceError(
                f"the {label} class {rare.index[0]!r} has too few distinct texts ({rare.iloc[0]}) "
                f"for folds.count={fold_count}, in the items {format_list(ids)}. {hint}"
            )
        if "split" in items and items["split"].notna().any():
            _validate_predefined_split(items, responses, label)


def _validate_predefined_split(items: pd.DataFrame, responses: pd.DataFrame, label: str) -> None:
    classes, splits = responses["answer"], responses["item"].map(items.set_index("id")["split"])
    for split in ("train", "test"):
        if missing := sorted(set(classes) - set(classes[splits == split])):
            raise AskanceError(
                f"no {split} item has the {label} class {format_list(missing)}. Correct the split, "
                "or set columns.split=null to use folds"
            )
