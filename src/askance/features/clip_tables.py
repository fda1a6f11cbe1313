"""The audio or video features of all the clips of a corpus."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from askance.core.paths import get_table_path
from askance.core.stage import Metrics
from askance.core.tables import CLIP_COLUMNS, Features, read_table, write_features
from askance.features.clips import ClipExtractor
from askance.features.media import StreamKind, lacks_stream


def write_clip_features(
    corpus: str, kind: StreamKind, load: Callable[[], ClipExtractor]
) -> Metrics:
    """Write the table `kind` of `corpus`, and return its metrics.

    `load` returns the extractor. It is called only if there are clips, since it may import torch.
    """
    items = read_table(get_table_path(corpus, "items"))
    rows, features = compute_clip_features(items, kind, lambda clips: load()(clips))
    write_features(get_table_path(corpus, kind), rows, features)
    if rows.empty:
        return {"present": False}
    scalars = {key: value for key, value in features.metadata.items() if np.isscalar(value)}
    return {"present": True, "clips": len(rows), "size": features.vectors.shape[1], **scalars}


def compute_clip_features(
    items: pd.DataFrame, kind: StreamKind, extract: ClipExtractor
) -> tuple[pd.DataFrame, Features]:
    """Return the id and stream of each clip of `items`, and its `kind` of vector by `extract`."""
    paths = items[["id"]].assign(**{stream: items[name] for stream, name in CLIP_COLUMNS.items()})
    rows = paths.melt("id", var_name="stream", value_name="clip").dropna()
    if all(lacks_stream(Path(clip), kind) for clip in rows["clip"]):
        rows = rows[:0]
    features = extract(list(map(Path, rows["clip"]))) if len(rows) else Features(np.empty(0), {})
    return rows[["id", "stream"]], features
