"""MUStARD++ with the gaze that Predict and Use recorded and predicted, from its authors' pickle."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from askance.core.errors import AskanceError
from askance.data.corpora import mustard
from askance.data.corpora.corpus import Corpus, CorpusFormat, RequiredFile, raise_if_any
from askance.data.corpora.unpickle import read_pickle

# The file does not name its measures.
_MEASURES = [f"measure_{number:02}" for number in range(1, 26)]
_TEXT = RequiredFile.from_download(mustard.MUSTARDPP_TEXT)
_FEATURES = RequiredFile(
    "**/features_VTAG.pickle",
    "Get it from Data/extracted_features in "
    "https://github.com/cfiltnlp/Multimodal-Sarcasm-Detection-with-Gaze",
)


def read_mustardpp_gaze(directory: Path) -> Corpus:
    """Read MUStARD++ in `directory`, with the pickle's gaze vectors as reported measures."""
    corpus, path = mustard.read_mustardpp(directory), _FEATURES.require_path(directory)
    entries, scenes = read_pickle(path), set(corpus.items["id"])
    if not isinstance(entries, Mapping) or not entries:
        raise AskanceError(f"{path} maps no scenes to features. Use the file as published")
    # A key is SCENE or SCENE_READER. Scene ids also contain underscores, so look them up first.
    trials = pd.DataFrame(
        [(key, None) if key in scenes else key.rpartition("_")[::2] for key in map(str, entries)],
        columns=["item", "reader"],
        dtype="str",
    )
    unknown = [key for key, item in zip(entries, trials["item"], strict=True) if item not in scenes]
    raise_if_any(unknown, f"{path} has keys that name no scene of MUStARD++")
    vectors = [_parse_gaze(path, key, entry) for key, entry in entries.items()]
    return replace(corpus, reported=trials.join(pd.DataFrame(vectors, columns=_MEASURES)))


def _parse_gaze(path: Path, key: object, entry: Mapping[str, object]) -> np.ndarray:
    try:
        return np.asarray(entry["gaze"], float).reshape(len(_MEASURES))
    except (LookupError, TypeError, ValueError):
        message = f"{path}: {key} has no gaze of {len(_MEASURES)} values. Use the file as published"
        raise AskanceError(message) from None


MUSTARDPP_GAZE = CorpusFormat(
    read_mustardpp_gaze,
    citation="MUStARD++ (Ray et al., 2022), with gaze by Tiwari et al. (2023)",
    caveats={
        "sarcasm": "Its authors chose the 25 published gaze measures with all items' labels, "
        "outside our folds. That favours every system with gaze."
    },
    required_files=(_TEXT, _FEATURES),
    clip_instructions=mustard.MUSTARDPP.clip_instructions,
)
