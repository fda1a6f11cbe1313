"""Reading the tables that the stages of each corpus have written."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from askance.core.paths import get_scanpaths_path, get_table_path
from askance.core.tables import read_metadata, read_table
from askance.data.task import Task, build_transfer_task, prefix_ids


@dataclass(frozen=True)
class CorpusStore:
    """The tables under `data/`. With a `source` corpus, its rows precede those of each table."""

    source: str | None = None

    def read_table(self, corpus: str, name: str) -> pd.DataFrame:
        """Return the table `name` of `corpus`."""
        table = self._read_file(corpus, name)
        if self.source is None:
            return table
        source_table = prefix_ids(self._read_file(self.source, name), self.source)
        return pd.concat([source_table, table], ignore_index=True)

    def read_tables(self, corpus: str, *names: str) -> list[pd.DataFrame]:
        """Return the tables `names` of `corpus`."""
        return [self.read_table(corpus, name) for name in names]

    def read_metadata(self, corpus: str, name: str) -> dict[str, Any]:
        """Return the metadata of the table `name` of `corpus`."""
        return read_metadata(get_table_path(corpus, name))

    def read_scanpaths(self, study: str, corpus: str) -> pd.DataFrame:
        """Return the scanpaths of `corpus` in `study`, beside their texts."""
        return read_table(get_scanpaths_path(study, corpus))

    def load_task(self, corpus: str, label: str) -> Task:
        """Return the task for `label` of `corpus`, as a transfer if there is a `source`."""
        if self.source:
            store = replace(self, source=None)
            source, target = (store.load_task(name, label) for name in (self.source, corpus))
            return build_transfer_task(source, target)
        tables = self.read_tables(corpus, "items", "folds", "trials")
        return Task.from_tables(corpus, label, *tables)

    def get_class_names(self, task: Task) -> list[str]:
        """Return the name of each class of `task`, which a corpus may store as a code."""
        names = self.read_metadata(task.corpus, "items")["class_words"].get(task.label, {})
        return [names.get(code, code) for code in task.classes]

    def _read_file(self, corpus: str, name: str) -> pd.DataFrame:
        return read_table(get_table_path(corpus, name))
