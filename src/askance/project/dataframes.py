"""A user's tables as DataFrames. A DataFrame is validated by the code that validates a file."""

from collections.abc import Mapping, Sequence
from os import PathLike, sep
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from askance.core.errors import AskanceError
from askance.data.corpora.corpus import Corpus
from askance.data.corpora.item_table import ItemTable
from askance.data.corpora.prepare import prepare_corpus
from askance.data.measures.trial import select_trial_measures
from askance.project.entries import build_entry

File = str | PathLike[str]
type Table = File | pd.DataFrame
Settings = Mapping[str, Any] | None


def read_items(path: File, *, text: str | None = None, settings: Settings = None) -> pd.DataFrame:
    """Return a table of items as strings, with `id`, `text` and its other roles so named.

    Args:
        path: A delimited text file, workbook, JSON or Parquet file.
        text: The column of texts, if it has no usual name.
        settings: Keys of a corpus entry, such as `{"columns.id": "Stimulus"}`.
    """
    table = ItemTable.read(Path(path), build_entry(Path(path), text=text, settings=settings))
    others = table.cells.drop(columns=[*table.columns.values(), *table.rows], errors="ignore")
    # Without ids of its own, a table's items are matched to trials by their words.
    return table.rows[list(table.columns)].join(others).reset_index(drop=True)


def read_fixations(
    gaze: File | Sequence[File], items: Table | None = None, *, settings: Settings = None
) -> pd.DataFrame:
    """Return one row for each fixation: `item`, `reader`, `word`, `word_text` and `duration_ms`.

    `word` counts from 0, and is null off the text.

    Args:
        gaze: An eye tracker's exports, or directories of them.
        items: The table of items whose words the fixations are aligned to, or None to take
            them from the areas.
        settings: Keys of a corpus entry, such as `{"gaze_columns.item": "stim"}`.
    """
    corpus = load_corpus(items, gaze, settings=settings)
    fixations, words = corpus.fixations, corpus.items.set_index("id")["words"].explode()
    lookup = words.set_axis([words.index, words.groupby(level=0).cumcount()])
    keys = pd.MultiIndex.from_arrays([fixations["item"], fixations["word"].fillna(-1)])
    table = fixations[["item", "reader", "word"]].assign(word_text=lookup.reindex(keys).to_numpy())
    return table.join(fixations.drop(columns=[*table][:3]).dropna(axis=1, how="all"))


def compute_measures(
    gaze: Table | Sequence[File], items: Table | None = None, *, settings: Settings = None
) -> pd.DataFrame:
    """Return the gaze measures that models read, with one row for each `item` and `reader`.

    Args:
        gaze: A DataFrame of fixations, or an eye tracker's exports.
        items: The table of items, or None to take them from the areas.
        settings: Keys of a corpus entry, such as `{"exclude.fixations_under_ms": 80}`.
    """
    corpus = load_corpus(items, gaze, settings=settings)
    return select_trial_measures(corpus.items, corpus.fixations, corpus.reported)


def load_corpus(
    items: Table | None,
    gaze: Table | Sequence[File],
    *,
    text: str | None = None,
    labels: Sequence[str] = (),
    readers: Table | None = None,
    settings: Settings = None,
) -> Corpus:
    """Return the corpus of `items`, `gaze` and `readers`, each a file or a DataFrame.

    `text`, `labels` and `settings` are as for `build_entry`.
    """
    settings = dict(settings or {})
    with TemporaryDirectory() as directory:
        root = Path(directory)
        if (folds := settings.get("trial_folds")) is not None:
            settings["trial_folds"] = str(_get_path(folds, root / "trial_folds"))
        exports = [gaze] if isinstance(gaze, str | PathLike | pd.DataFrame) else gaze
        entry = build_entry(
            None if items is None else _get_path(items, root / "items"),
            text=text,
            labels=labels,
            gaze=[_get_path(table, root / f"gaze{n or ''}") for n, table in enumerate(exports)],
            readers=None if readers is None else _get_path(readers, root / "readers"),
            settings=settings,
        )
        try:
            return prepare_corpus(entry, root)
        except AskanceError as error:
            raise AskanceError(str(error).replace(directory + sep, "the DataFrame ")) from None


def _get_path(table: Table, temporary_path: Path) -> Path:
    if not isinstance(table, pd.DataFrame):
        return Path(table)
    has_new_index = any(name is not None and name not in table for name in table.index.names)
    table = table.reset_index(drop=not has_new_index).rename(columns=str)
    if table.columns.has_duplicates:
        repeated = table.columns[table.columns.duplicated()][0]
        raise AskanceError(f"the DataFrame {temporary_path.name} has two columns named {repeated}")
    # Parquet needs one type in a column, and a cell holds one turn of context on each line.
    for name in table.select_dtypes(exclude=["number", "bool", "str"]):
        table[name] = table[name].astype(object).map(_format_cell, na_action="ignore").astype("str")
    table.to_parquet(temporary_path, index=False)
    return temporary_path


def _format_cell(value: Any) -> str:
    if pd.api.types.is_list_like(value):
        return "\n".join(" ".join(str(turn).split()) for turn in value)
    return str(value)
