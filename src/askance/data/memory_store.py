"""The tables of corpora in memory, for evaluation outside a DVC project."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from askance.data.measures.scanpaths import build_scanpath_table
from askance.data.measures.trial import select_trial_measures
from askance.data.store import CorpusStore

if TYPE_CHECKING:  # its module needs libraries that the benchmarks do not
    from askance.data.corpora.corpus import Corpus


@dataclass(frozen=True)
class MemoryStore(CorpusStore):
    """A store that reads `tables` and their `metadata`, both by corpus and name."""

    tables: Mapping[tuple[str, str], pd.DataFrame] = field(default_factory=dict)
    metadata: Mapping[tuple[str, str], dict[str, Any]] = field(default_factory=dict)

    @classmethod
    def from_corpus(cls, name: str, corpus: "Corpus", folds: pd.DataFrame) -> Self:
        """Return a store of `corpus` as `name`, with its `folds` and its gaze measures."""
        items, fixations = corpus.items, corpus.fixations
        trials = select_trial_measures(items, fixations, corpus.reported)
        tables = {"items": items, "fixations": fixations, "folds": folds, "trials": trials}
        tables["reported"] = corpus.reported
        return cls().add_tables(name, tables)

    def add_tables(self, corpus: str, tables: Mapping[str, pd.DataFrame], **metadata: Any) -> Self:
        """Return a copy that also holds `tables` of `corpus` by name, each with `metadata`."""
        added = {(corpus, name): table for name, table in tables.items()}
        added_metadata = dict.fromkeys(added, metadata)
        return replace(
            self, tables={**self.tables, **added}, metadata={**self.metadata, **added_metadata}
        )

    def read_metadata(self, corpus: str, name: str) -> dict[str, Any]:
        """Return the metadata of the table `name` of `corpus`, with placeholders for any absent."""
        placeholders = {"class_words": {}, "encoder": name, "revision": ""}
        return placeholders | self.metadata.get((corpus, name), {})

    def read_scanpaths(self, study: str, corpus: str) -> pd.DataFrame:
        """Return the scanpaths of `corpus`, which are the same in every `study`."""
        items, folds, fixations = self.read_tables(corpus, "items", "folds", "fixations")
        return build_scanpath_table(items.merge(folds, on="id"), fixations)

    def _read_file(self, corpus: str, name: str) -> pd.DataFrame:
        return self.tables[corpus, name]
