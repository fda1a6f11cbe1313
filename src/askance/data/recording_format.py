"""A clip's resolution, frame rate, sample rate and duration, as columns and as model input.

They describe how a clip was obtained and not what happens in it, so a model that predicts a label
from them has found a leak.
"""

import numpy as np
import pandas as pd

from askance.core.tables import CLIP_COLUMNS

# The items table has a column for each stream and field, where the corpus has such clips.
FIELDS = ("width", "height", "frame_rate", "sample_rate", "duration_s")
_MAX_CATEGORIES = 50  # of one column, so that the input does not grow with the corpus


def get_format_column(stream: str, field: str) -> str:
    """Return the name of the items table's column for `field` of the `stream` clip."""
    return f"{stream}_clip:{field}"


def get_clip_streams(items: pd.DataFrame) -> list[str]:
    """Return the streams, of utterance and context, whose formats `items` holds."""
    return [stream for stream in CLIP_COLUMNS if get_format_column(stream, FIELDS[0]) in items]


def has_recording_formats(items: pd.DataFrame) -> bool:
    """Return whether every one of `items` has an utterance clip of a recorded format."""
    return "utterance" in get_clip_streams(items) and items[CLIP_COLUMNS["utterance"]].notna().all()


def describe_formats(items: pd.DataFrame, stream: str) -> pd.DataFrame:
    """Return the categories of each `stream` clip of `items` as text, alone and combined."""

    def format_field(field: str, template: str) -> pd.Series:
        values = items[get_format_column(stream, field)]
        return values.map(lambda value: "" if pd.isna(value) else template.format(value))

    categories = pd.DataFrame(index=items.index).assign(
        resolution=format_field("width", "{:.0f}x") + format_field("height", "{:.0f}"),
        frame_rate=format_field("frame_rate", "{:g} fps"),
        sample_rate=format_field("sample_rate", "{:.0f} Hz"),
    )
    combined = [", ".join(filter(None, row)) for row in categories.itertuples(index=False)]
    return categories.assign(recording_format=combined)


def count_formats(items: pd.DataFrame) -> int:
    """Return the number of distinct formats among the utterance clips of `items`."""
    if "utterance" not in get_clip_streams(items):
        return 0
    return len(set(describe_formats(items, "utterance")["recording_format"]) - {""})


def encode_formats(items: pd.DataFrame, training_mask: np.ndarray) -> np.ndarray:
    """Return one row for each of `items`: its categories one-hot, and its log duration.

    The categories, and the value for an unknown duration, come from the items in `training_mask`.
    """
    blocks = []
    for stream in get_clip_streams(items):
        for _, values in describe_formats(items, stream).items():
            categories = values[training_mask].value_counts().index[:_MAX_CATEGORIES]
            blocks.append(values.to_numpy()[:, None] == categories.to_numpy())
        duration = np.log(items[get_format_column(stream, "duration_s")].astype(float))
        blocks.append(duration.fillna(duration[training_mask].mean()).fillna(0).to_numpy()[:, None])
    return np.hstack(blocks, dtype=np.float32)
