"""A user's table of items, and the detection of its columns' roles."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import cast

import pandas as pd

from askance.core.config.corpora import TableFormatSettings
from askance.core.errors import AskanceError, format_list
from askance.data.eyetracking.columns import READER_NAMES
from askance.data.tabular.cells import is_missing
from askance.data.tabular.reader import TableReader

_DEFAULT_NAMES = {
    "id": ("id", "item", "item_id", "text_id", "sentence_id", "stimulus_id"),
    "text": ("text", "sentence", "utterance"),
    "context": ("context",),
    "speaker": ("speaker",),
    "group": ("group",),
    "sarcasm_type": ("sarcasm_type",),
    "split": ("split",),
    "clip": ("clip",),
    "context_clip": ("context_clip",),
    "reader": READER_NAMES,
    "version_of": ("version_of",),
}
_DEFAULT_LABELS = ("sarcasm", "sentiment", "irony", "label")
_PARTITIONS = {"test": "test", "testing": "test"} | dict.fromkeys(
    ("train", "training", "dev", "val", "valid", "validation"), "train"
)
_MAX_CONDITIONS = 8
_VERSIONS_HINT = "For versions of an item, join the columns, as in columns.id=item+condition"


@dataclass(frozen=True)
class ItemTable:
    """A table with one row for each item, or for each item and reader.

    Attributes:
        source: The reader of the file.
        columns: The column name for each role.
        labels: For each label, its column, which may be in the gaze files instead, or a tuple
            with one column for each reader.
        cells: All cells as text, indexed by row number.
        keep_classes: The null markers that are classes of the labels.
    """

    source: TableReader
    columns: dict[str, str]
    labels: dict[str, str | tuple[str, ...]]
    cells: pd.DataFrame
    keep_classes: tuple[str, ...]

    @classmethod
    def read(cls, path: Path, settings: TableFormatSettings) -> "ItemTable":
        """Read `path`, and detect by name the roles and labels that `settings` leaves unset."""
        names = [*_DEFAULT_NAMES.values(), *settings.columns.values(), _DEFAULT_LABELS]
        expected = _flatten_names([*names, *(settings.labels or {}).values()])
        source = TableReader.open(path, expected, settings.encoding, sheet=settings.sheet)
        return cls.from_source(source, settings)

    @classmethod
    def from_source(cls, source: TableReader, settings: TableFormatSettings) -> "ItemTable":
        """Return the table that `source` holds, with `settings` as in `read`."""
        explicit, labels = cast(Mapping[str, str | None], settings.columns), settings.labels
        path = source.path
        if labels is None:
            labels = {key: name for key in _DEFAULT_LABELS if (name := source.find_column(key))}
        columns = {role: source.require_column(name) for role, name in explicit.items() if name}
        assigned = {*columns.values(), *map(source.find_column, _flatten_names(labels.values()))}
        for role, aliases in _DEFAULT_NAMES.items():
            match = None if role in explicit else source.find_column(*aliases)
            if match and match not in assigned:
                columns[role] = match
        if "text" not in columns:
            raise AskanceError(
                f"{path} has no text column. Set columns.text. {source.column_summary}"
            )
        cells = source.read(used=filter(None, [*columns.values(), *assigned]))
        if joined := {name: name for name in columns.values() if name not in cells}:
            cells = cells.join(source.read(joined)).fillna("")
        if (
            "id" in columns
            and columns["id"] in joined
            and "version_of" not in {*explicit, *columns}
        ):
            columns["version_of"] = find_item_column(cells[columns["id"].split("+")])
        # A `subject` column may be a topic. It holds readers only if items have several rows.
        item_keys = cells[columns.get("id", columns["text"])]
        if "reader" not in explicit and item_keys.duplicated().mean() < 0.3:
            columns.pop("reader", None)
        if "context" in columns and "context" not in explicit:
            _validate_context(path, cells[columns["context"]])
        return cls(source, columns, labels, cells, settings.keep_classes)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """The validated cells, with roles as column names, and generated ids if there are none."""
        rows = pd.DataFrame({role: self.cells[name] for role, name in self.columns.items()})
        if rows.empty:
            raise AskanceError(f"{self.source.path} has no items below its header")
        if "id" not in rows:
            by_text = rows.groupby(list(rows.filter(["text", "context"])), sort=False).ngroup()
            indices = by_text if "reader" in rows else pd.Series(range(len(rows)), rows.index)
            rows["id"] = (indices + 1).astype("str")
        for role in ("id", "text"):
            self._reject_rows(rows[role] == "", f"the {role} is empty. Set it, or delete the row")
        keys = list(rows.filter(["id", "reader"]))
        duplicated = rows.duplicated(keys)
        problem = f"duplicate {' and '.join(keys)}: {format_list(rows['id'][duplicated])}"
        remedy = f"{_VERSIONS_HINT}. For one row per reader, set columns.reader"
        self._reject_rows(duplicated, f"{problem}. {remedy}")
        for role in rows.columns.drop(keys):
            differs = rows[role] != rows.groupby("id")[role].transform("first")
            problem = f"the {role} differs from that of the item's first row"
            self._reject_rows(differs, f"{problem}. {_VERSIONS_HINT}")
        return rows

    @property
    def items(self) -> pd.DataFrame:
        """One row for each item, without labels, as input for `Corpus.build`."""
        rows = self.rows.drop_duplicates("id")
        items = parse_items(rows).join(rows.filter(["clip", "context_clip", "version_of"]))
        if "split" in rows:
            items["split"] = rows["split"].str.lower().map(_PARTITIONS)
            invalid = items["split"].isna()
            self._reject_rows(
                invalid,
                f"{self.columns['split']} must be one of {', '.join(_PARTITIONS)}; got "
                f"{format_list(map(repr, rows['split'][invalid].unique()))}. "
                "If it is not a train/test split, set columns.split=null",
            )
        return items

    @property
    def audit_columns(self) -> pd.DataFrame:
        """The columns other than the text and labels, indexed by item id."""
        rows = self.rows.drop_duplicates("id")
        labels = map(self.source.find_column, _flatten_names(self.labels.values()))
        joined = [name for name in self.columns.values() if name not in self.source.column_names]
        excluded = [self.columns["text"], *filter(None, labels), *joined]
        return self.cells.loc[rows.index].drop(columns=excluded).set_axis(rows["id"])

    def get_responses(self, column: str | tuple[str, ...]) -> pd.DataFrame | None:
        """Return `item`, `reader` and `answer` from `column`, or None if the table lacks it.

        A tuple has one column for each reader, and all of those are required.
        """
        rows = self.rows.rename(columns={"id": "item"}).reindex(columns=["item", "reader"])
        if isinstance(column, str):
            match = self.source.find_column(column)
            return rows.assign(answer=self.cells[match]) if match else None
        readers = map(self.source.require_column, column)
        return pd.concat(rows.assign(reader=name, answer=self.cells[name]) for name in readers)

    def _reject_rows(self, mask: pd.Series, problem: str) -> None:
        if len(row_numbers := mask.index[mask]):
            raise AskanceError(f"{self.source.path}, row {format_list(row_numbers)}: {problem}")


def find_item_column(parts: pd.DataFrame) -> str:
    """Return which of the columns `parts` of an id like item+condition the versions share."""
    named = parts.filter(regex="(?i)item")
    return (named if len(named.columns) else parts).nunique().idxmax()


def parse_items(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the item columns of `rows`, with whitespace collapsed and `context` as a list."""
    items = rows.filter(["id", "speaker", "group", "sarcasm_type"])
    items = items.assign(text=rows["text"].map(_collapse_whitespace))
    if "context" in rows:
        items["context"] = [
            [_collapse_whitespace(turn) for turn in cell.split("\n") if turn.strip()]
            for cell in rows["context"].mask(is_missing(rows["context"]), "")
        ]
    return items


def _validate_context(path: Path, context: pd.Series) -> None:
    """Reject a `context` column with so few values that it must be an experimental condition."""
    values = context[context != ""].unique()
    if 1 < len(values) <= min(_MAX_CONDITIONS, len(context) / 5):
        raise AskanceError(
            f"{path}: {context.name} has only the values {format_list(values)}. They would be "
            "model input, and a condition's name leaks the label. Set columns.context=null, or "
            f"columns.context={context.name} if they are dialogue"
        )


def _flatten_names(groups: Iterable[str | tuple[str, ...] | None]) -> list[str]:
    tuples = ((group,) if isinstance(group, str) else group for group in groups if group)
    return [name for names in tuples for name in names]


def _collapse_whitespace(text: str) -> str:
    return " ".join(text.split())
