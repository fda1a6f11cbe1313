"""What a user gives a loaded model, validated and laid out as a corpus is."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from askance.core.errors import AskanceError, format_list
from askance.data.corpora.corpus import Corpus
from askance.data.corpora.item_table import parse_items
from askance.data.samples import Samples
from askance.data.tabular.cells import parse_numbers
from askance.data.tabular.reader import read_user_table
from askance.data.text import clean_text

File = str | PathLike[str]
_CHUNK_WORD_COUNT = 50_000  # enough to fill batches of every length
_MIN_WORD_COUNT = 10  # a shorter text costs as much as this
_SURROGATE = re.compile("[\ud800-\udfff]")
_FIXATION_COLUMNS = ("item", "reader", "word", "duration_ms")
_CLIP_COLUMNS = {"clip": "utterance_clip", "context_clip": "context_clip"}
_OPTIONAL_COLUMNS = ("id", "context", *_CLIP_COLUMNS)


@dataclass(frozen=True)
class UserInput:
    """`items`, each with its `original_text`, and their `fixations`."""

    items: pd.DataFrame
    fixations: pd.DataFrame

    @classmethod
    def from_texts(
        cls,
        texts: str | Iterable[str],
        context: Sequence[Any] | None = None,
        clips: File | Sequence[File] | None = None,
        context_clips: File | Sequence[File] | None = None,
        fixations: File | pd.DataFrame | None = None,
        encoding: str | None = None,
    ) -> Self:
        """Return `texts`, numbered from 1, with their `fixations`.

        `context`, `clips` and `context_clips` have one entry for each text. If `texts` is one
        string, each is that one entry. `encoding` applies to a file that is not Unicode.
        """
        columns: dict[str, Any] = {"context": context, "clip": clips, "context_clip": context_clips}
        columns = {name: values for name, values in columns.items() if values is not None}
        if isinstance(texts, str):
            texts, columns = [texts], {name: [values] for name, values in columns.items()}
        if isinstance(texts, pd.DataFrame | Mapping | PathLike):
            raise AskanceError("give a list of texts, or one column. A file goes to predict_table")
        rows = pd.DataFrame({"text": list(texts)}, dtype=object)
        if invalid := [n for n, text in enumerate(rows["text"], 1) if not isinstance(text, str)]:
            raise AskanceError(f"these texts are not strings: {format_list(invalid)}")
        for name, values in columns.items():
            if isinstance(values, str | PathLike) or len(values) != len(rows):
                raise AskanceError(f"give one {name} for each of the {len(rows)} texts, in a list")
            rows[name] = pd.Series([_format_cell(value) for value in values], dtype=object)
        if any(map(_SURROGATE.search, rows.to_numpy().ravel())):
            raise AskanceError("some of the text is not valid UTF-8")
        return cls._from_rows(rows.astype("str"), Path(), fixations, encoding)

    @classmethod
    def from_table(
        cls, table: File, fixations: File | pd.DataFrame | None = None, encoding: str | None = None
    ) -> Self:
        """Return the texts in the file `table`, with their `fixations`.

        Without a column `id`, they are numbered from 1. Clip paths are relative to the table.
        `encoding` applies to a file that is not Unicode.
        """
        if isinstance(table, pd.DataFrame):
            raise AskanceError("predict_table reads a file. Give a DataFrame's columns to predict")
        rows = read_user_table(Path(table), ["text"], encoding, optional=_OPTIONAL_COLUMNS)
        return cls._from_rows(rows, Path(table).parent, fixations, encoding)

    @classmethod
    def _from_rows(
        cls,
        rows: pd.DataFrame,
        directory: Path,
        fixations: File | pd.DataFrame | None,
        encoding: str | None,
    ) -> Self:
        if rows.empty:
            raise AskanceError("there are no texts")
        items = parse_items(rows.filter(["text", "context"]))
        items["id"] = rows["id"] if "id" in rows else np.arange(1, len(rows) + 1).astype(str)
        for name in rows.filter(_CLIP_COLUMNS):
            items[_CLIP_COLUMNS[name]] = [cell and str(directory / cell) for cell in rows[name]]
        parsed = None if fixations is None else _parse_fixations(fixations, encoding)
        corpus = Corpus.build(items, parsed)
        return cls(corpus.items.assign(original_text=rows["text"].to_numpy()), corpus.fixations)

    @cached_property
    def samples(self) -> Samples:
        """Its items, with a row for each reader, or one row with no reader if there is none."""
        trials = self.fixations[["item", "reader"]].drop_duplicates()
        rows = self.items[["id"]].rename(columns={"id": "item"}).merge(trials, how="left")
        return Samples(self.items.assign(is_source=False), rows)

    def get_column(self, name: str) -> dict[str, Any]:
        """Return the column `name` of the items, by id."""
        return dict(zip(self.items["id"], self.items[name], strict=True))

    def get_presence(self) -> pd.DataFrame:
        """Return for each item whether it has context, clips, context clips and fixations."""
        return pd.DataFrame(
            {
                "context": self.items["context"].map(len) > 0,
                "clips": self.items["utterance_clip"].notna(),
                "context clips": self.items["context_clip"].notna(),
                "fixations": self.items["id"].isin(self.fixations["item"]),
            }
        )

    def clean_texts(self) -> Self:
        """Return a copy cleaned as published corpora are, except where word counts would change."""

        def clean_words(text: str) -> str:
            cleaned = clean_text(text)
            return cleaned if cleaned and cleaned.count(" ") == text.count(" ") else text

        texts = self.items["text"].map(clean_words)
        context = [list(map(clean_text, turns)) for turns in self.items["context"]]
        items = self.items.assign(text=texts, words=texts.str.split(), context=context)
        return replace(self, items=items)

    def split_chunks(self) -> Iterator[Self]:
        """Yield its items a few thousand at a time, with their fixations."""
        chunks = np.maximum(self.samples.word_counts, _MIN_WORD_COUNT).cumsum() // _CHUNK_WORD_COUNT
        item_indices = pd.Index(self.items["id"]).get_indexer(self.fixations["item"])
        indices = self.fixations.groupby(chunks[item_indices]).indices
        for chunk, items in self.items.groupby(chunks):
            fixations = self.fixations.iloc[indices.get(chunk, [])]
            yield type(self)(items.reset_index(drop=True), fixations)


def _parse_fixations(fixations: File | pd.DataFrame, encoding: str | None) -> pd.DataFrame:
    if isinstance(fixations, str | PathLike):
        source = str(fixations)
        cells = read_user_table(Path(fixations), _FIXATION_COLUMNS, encoding)
    elif missing := [name for name in _FIXATION_COLUMNS if name not in fixations]:
        raise AskanceError(f"the fixations have no column named {' or '.join(missing)}")
    else:
        source, cells = "the fixations", fixations.astype("str").fillna("")
    return cells[["item", "reader"]].assign(
        word=parse_numbers(cells["word"], source, integer=True),
        duration_ms=parse_numbers(cells["duration_ms"], source),
    )


def _format_cell(value: Any) -> str:
    """A table holds one turn of context on each line of a cell."""
    if isinstance(value, str | PathLike):
        return str(value)
    turns = [turn for turn in value if isinstance(turn, str)] if np.iterable(value) else []
    return "\n".join(" ".join(turn.split()) for turn in turns)
