"""The default study for a corpus: the comparisons that its data allow, sized for a laptop."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import pandas as pd

from askance.core.config.encoders import find_directory, pin_default
from askance.core.registry import PROBE, SCANPATH_CONTROLS
from askance.core.system import EvaluationProtocol
from askance.core.tables import RESPONSES_PREFIX, TRIAL_FOLDS, get_label_names, get_responses
from askance.data.corpora.corpus import Corpus
from askance.data.folds import is_constant_by_reader


def build_default_study(name: str, corpus: Corpus, encoder: str) -> dict[str, Any]:
    """Return params overrides for `corpus`, whose key is `name`, with `encoder` for all text."""
    experiments: dict[str, dict[str, Any]] = {PROBE: {}, "fusion": {}, "plm_as": {}}
    for number, label in enumerate(get_label_names(corpus.items), start=1):
        key = label if label.isascii() else f"label_{number}"
        for group, systems in _list_systems(corpus, label).items():
            if systems:
                experiments[group][key] = {"corpus": name, "label": label, "systems": systems}
    overrides = {"experiments": experiments} | build_model_settings(len(corpus.items), encoder)
    return overrides | ({"encoder_directory": encoder} if find_directory(encoder) else {})


def get_default_protocol(corpus: Corpus, label: str) -> EvaluationProtocol:
    """Return the protocol of the items of `corpus` that have `label` and gaze."""
    items = corpus.items
    has_split = items["split"].notna().any() or TRIAL_FOLDS in items
    is_tracked = set(get_responses(items, label)["item"]) <= set(
        _match_trials(corpus, label)["item"]
    )
    return EvaluationProtocol(None if is_tracked else "d2", "given_split" if has_split else None)


def is_label_of_readers(corpus: Corpus, label: str) -> bool:
    """Return whether `label` is constant within each reader of `corpus`."""
    rows = _match_trials(corpus, label)
    return is_constant_by_reader(rows["reader"], rows["answer"]) and rows["answer"].nunique() > 1


def _match_trials(corpus: Corpus, label: str) -> pd.DataFrame:
    return get_responses(corpus.items, label).dropna(axis=1).merge(corpus.trials)


def _list_systems(corpus: Corpus, label: str) -> dict[str, list[str]]:
    # Imported here, so that `evaluate` loads no decoder.
    from askance.features.media import StreamKind, lacks_stream

    items, protocol = corpus.items, get_default_protocol(corpus, label)
    trials, all_items = _match_trials(corpus, label), replace(protocol, subset=None)
    # `prepare` has validated that all clips have the same streams.
    clips, kinds = items["utterance_clip"].dropna().map(Path)[:1], get_args(StreamKind)
    media = "".join(f"+{kind}" for kind in kinds for clip in clips if not lacks_stream(clip, kind))
    probe, fusion, plm_as = [], [], []
    for inputs in dict.fromkeys(["text", f"text{media}"]):
        if protocol.subset:
            fusion.append(f"fusion:{inputs}{all_items}")
        if len(trials):
            with_gaze = f"fusion:{inputs}+gaze{protocol}"
            fusion += [f"fusion:{inputs}{protocol}", with_gaze, f"{with_gaze}@shuffled_gaze"]
    if trials.empty:
        return {PROBE: [f"probe:text{all_items}"], "fusion": fusion}
    is_by_reader, is_of_readers = (
        RESPONSES_PREFIX + label in items,
        is_label_of_readers(corpus, label),
    )
    probe += [f"probe:text+gaze{protocol}", f"probe:gaze{protocol}"]
    if trials["item"].duplicated().any() and not (
        is_by_reader or is_of_readers or TRIAL_FOLDS in items
    ):
        probe.append(f"probe:text+gaze{protocol}@reader_mean")
    # A label of readers needs five times as many fits, which is too slow for PLM-AS on a laptop.
    if len(corpus.fixations) and not is_of_readers:
        models = ["text_only", "plm_as", *(f"plm_as:{kind}" for kind in SCANPATH_CONTROLS)]
        plm_as += [f"{model}{protocol}" for model in models]
        plm_as += [f"plm_as{protocol}@shuffled_gaze"] * is_by_reader
    return {PROBE: probe, "fusion": fusion, "plm_as": plm_as}


def build_model_settings(item_count: int, encoder: str) -> dict[str, Any]:
    """Return the models' params for `item_count` items, with `encoder` for all text."""
    return {
        "text": {"encoder": encoder},
        "video": {"encoder": pin_default("microsoft/resnet-50")},
        "gaze_predictor": {"seed_offsets": [0], "hidden_sizes": [128, 64]},
        "gaze_encoder": {"encoder": encoder},
        "generator": {"encoder": encoder},
        "classical": {"embeddings": encoder},
        "fusion": {
            "shared_size": 128,
            "projection_size": 64,
            "input_dropout": 0.3,
            "dropout": 0.1,
            "batch_size": 32,
            "epochs": _compute_epochs(item_count, 32),
            "patience": None,
            "schedule": "linear",
            "warmup": 0.1,
        },
        "plm_as": {
            "encoder": encoder,
            "trained_layers": 2,
            "learning_rate": 0.0005,
            "epochs": _compute_epochs(item_count, 16),
        },
    }


def _compute_epochs(item_count: int, batch_size: int) -> int:
    """Return the epoch count for about 100 optimizer steps, clipped to 3 to 15."""
    return min(max(math.ceil(100 * batch_size / item_count), 3), 15)
