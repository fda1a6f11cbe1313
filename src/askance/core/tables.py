"""The Parquet tables that stages exchange."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from askance.core.errors import AskanceError, format_list
from askance.core.files import atomic_write

FORMAT_VERSION = 1
LABEL_PREFIX = "label:"
# A per-reader label. Each item's cell is a list of {reader, answer} records.
RESPONSES_PREFIX = "answers:"
# A benchmark's own folds. Each item's cell is a list of {reader, fold, regime} records.
TRIAL_FOLDS = "trial_folds"
CLIP_COLUMNS = {"utterance": "utterance_clip", "context": "context_clip"}

_STRING, _INT, _FLOAT = pa.string(), pa.int64(), pa.float64()
# Column types. A table may have additional columns: labels in items, measures in trials.
ITEMS = {
    **dict.fromkeys(["id", "text"], _STRING),
    **dict.fromkeys(["words", "context"], pa.list_(_STRING)),
    **dict.fromkeys(["speaker", "group", "sarcasm_type", "split", *CLIP_COLUMNS.values()], _STRING),
    "version_of": _STRING,
}
TRIALS = dict.fromkeys(["item", "reader"], _STRING)
_FIXATION_MEASURES = dict.fromkeys(["duration_ms", "x", "y", "pupil"], _FLOAT)
FIXATIONS = TRIALS | {"word": pa.int32()} | _FIXATION_MEASURES
MISMATCHES = dict.fromkeys(["item", "shown", "word"], _STRING)
_TEXT = {name: ITEMS[name] for name in ("text", "words")}
_SCANPATH = {"path": pa.list_(_INT), "durations_ms": pa.list_(_FLOAT)}
SCANPATHS = TRIALS | _TEXT | {"fold": _INT, "part": _INT} | _SCANPATH
FEATURES = {"id": _STRING, "stream": _STRING, "vector": pa.list_(pa.float32())}
_FIT_KEY = {"corpus": _STRING, "label": _STRING, "system": _STRING, "seed": _INT, "fold": _INT}
LABEL_PREDICTIONS = _FIT_KEY | {
    **dict.fromkeys(["item", "reader", "predicted", "gold"], _STRING),
    "classes": pa.list_(_STRING),
    "probabilities": pa.list_(pa.float32()),
    "cluster": _INT,  # equal texts and the versions of an item share one
    **dict.fromkeys(["scope", "regime"], _STRING),
}
_LOSSES = dict.fromkeys(["training_loss", "validation_loss"], _FLOAT)
EPOCHS = _FIT_KEY | _LOSSES | {"epoch": _INT, "chosen": _STRING}
_RUN_KEY = {"corpus": _STRING, "system": _STRING, "seed": _INT}
# gold_variance is the squared standard error of the mean over readers.
_GAZE_VALUES = dict.fromkeys(["predicted", "gold", "gold_variance"], _FLOAT)
GAZE_PREDICTIONS = _RUN_KEY | {"measure": _STRING, "item": _STRING} | _GAZE_VALUES
SCANPATH_TOTALS = _RUN_KEY | {"item": _STRING, "metric": _STRING, "total": _FLOAT, "count": _FLOAT}


def write_table(
    path: Path,
    frame: pd.DataFrame,
    types: Mapping[str, pa.DataType] | None = None,
    metadata: Mapping[str, Any] | None = None,
) -> None:
    """Write a Parquet file atomically.

    Args:
        path: The destination.
        frame: The table. Its index is not written.
        types: Arrow types by column name. Other columns' types are inferred.
        metadata: JSON-serializable values, which `read_metadata` returns.
    """
    types = types or {}
    if frame.empty:
        # pandas types an empty column as float, which Arrow cannot cast to a list or a string.
        frame = frame.astype({name: object for name in types if name in frame})
    columns = {name: pa.array(frame[name], types.get(name), from_pandas=True) for name in frame}
    header = json.dumps({"format_version": FORMAT_VERSION, **(metadata or {})})
    with atomic_write(path) as temporary_path:
        pq.write_table(pa.table(columns, metadata={"askance": header}), temporary_path)


def read_table(path: Path) -> pd.DataFrame:
    """Return the Parquet table at `path`."""
    # Without nullable integers, one fixation off the text would make every word index a float.
    return pq.read_table(path).to_pandas(types_mapper={pa.int32(): pd.Int32Dtype()}.get)


def read_metadata(path: Path) -> dict[str, Any]:
    """Return the metadata that `write_table` stored at `path`."""
    metadata = json.loads(pq.read_schema(path).metadata[b"askance"])
    del metadata["format_version"]
    return metadata


def get_label_names(items: pd.DataFrame, prefix: str = LABEL_PREFIX) -> list[str]:
    """Return the names of the columns of `items` that start with `prefix`, without it."""
    return [name.removeprefix(prefix) for name in items if name.startswith(prefix)]


def validate_label(items: pd.DataFrame, corpus: str, label: str) -> None:
    """Raise `AskanceError` unless `items`, the item table of `corpus`, has `label`."""
    labels = dict.fromkeys(get_label_names(items) + get_label_names(items, RESPONSES_PREFIX))
    if label not in labels:
        choices = format_list(labels) or "none"
        raise AskanceError(f"{corpus} has no column of labels named {label}. Its labels: {choices}")


def get_responses(items: pd.DataFrame, label: str) -> pd.DataFrame:
    """Return the values of `label` in `items`, in the columns `item`, `reader` and `answer`.

    `reader` is missing for an item-level label. Unlabelled items have no row.
    """
    if RESPONSES_PREFIX + label in items:
        rows = unnest_rows(items, RESPONSES_PREFIX + label)
        return rows.reindex(columns=["item", "reader", "answer"]).astype("str")
    columns = {"item": items["id"], "reader": np.nan, "answer": items[LABEL_PREFIX + label]}
    return pd.DataFrame(columns).dropna(subset="answer")


def assign_responses(items: pd.DataFrame, label: str, responses: pd.DataFrame) -> pd.DataFrame:
    """Return a copy of `items` with the per-reader `label`.

    `responses` has the columns `item`, `reader` and `answer`. Its incomplete rows are dropped.
    """
    rows = responses[["item", "reader", "answer"]].dropna()
    return items.assign(**{RESPONSES_PREFIX + label: nest_rows(items, rows)})


def nest_rows(items: pd.DataFrame, rows: pd.DataFrame) -> list[list[dict[str, Any]]]:
    """Return for each of `items` the records of `rows` that name it in their column `item`."""
    records: dict[str, list[dict[str, Any]]] = {item: [] for item in items["id"]}
    for row in rows.to_dict("records"):
        records[row.pop("item")].append(row)
    return list(records.values())


def unnest_rows(items: pd.DataFrame, column: str) -> pd.DataFrame:
    """Return the rows that `nest_rows` put in `column` of `items`."""
    cells = zip(items["id"], items[column], strict=True)
    return pd.DataFrame([{"item": item, **row} for item, records in cells for row in records])


@dataclass(frozen=True)
class Features:
    """An extractor's output: `vectors` has one row per input, and `metadata` the provenance."""

    vectors: np.ndarray
    metadata: dict[str, Any]


def write_features(path: Path, rows: pd.DataFrame, features: Features) -> None:
    """Write `features` to the Parquet file `path`.

    `rows` identifies each vector: by `id`, and by `stream` if an item has several.
    """
    write_table(path, rows.assign(vector=list(features.vectors)), FEATURES, features.metadata)


def get_stream_vectors(features: pd.DataFrame, stream: str, ids: Sequence[str]) -> np.ndarray:
    """Return the vectors of `stream` in the table `features`, with one row for each of `ids`."""
    vectors = features[features["stream"] == stream].set_index("id")["vector"]
    return np.stack(vectors.loc[ids].tolist())
