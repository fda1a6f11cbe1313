"""The features of new texts and clips, preprocessed as a model's training items were."""

from collections.abc import Mapping
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from askance.core.config import features
from askance.core.runtime import Runtime
from askance.core.tables import CLIP_COLUMNS
from askance.data.user_input import UserInput
from askance.features.audio.extractor import build_audio_extractor
from askance.features.clips import ClipExtractor
from askance.features.text import TextEncoder
from askance.models.persistence import get_pinned_name


class FeatureExtractor:
    """Loads each decoder and encoder on first use, so that a model without clips needs none.

    Args:
        metadata: By modality, the settings that `model.json` has under `features`.
        runtime: The device and precision.
    """

    def __init__(self, metadata: Mapping[str, Any], runtime: Runtime) -> None:
        self._metadata, self._runtime = metadata, runtime

    def validate_texts(self, user_input: UserInput) -> None:
        """Raise if a text of `user_input` has too many tokens, without loading any weights."""
        if "text" in self._metadata:
            self._text_encoder.tokenize_utterances(user_input.get_column("text"))

    def extract_vectors(self, name: str, user_input: UserInput) -> np.ndarray:
        """Return the feature `name`, such as audio or text_context, of `user_input`."""
        modality, _, stream = name.partition("_")
        if modality != "text":
            extract = self._audio_extractor if modality == "audio" else self._video_extractor
            clips = user_input.items[CLIP_COLUMNS[stream or "utterance"]]
            return extract(list(map(Path, clips))).vectors
        encoder = self._text_encoder
        if stream:
            tokens = list(map(encoder.tokenize_context, user_input.items["context"]))
            return encoder.encode(tokens).vectors
        return encoder.encode(encoder.tokenize_utterances(user_input.get_column("text"))).vectors

    @cached_property
    def _text_encoder(self) -> TextEncoder:
        text = self._metadata["text"]
        settings = features.TextSettings(
            encoder=get_pinned_name(text), last_layers=text["last_layers"]
        )
        return TextEncoder(settings, self._runtime, cached=False)

    @cached_property
    def _audio_extractor(self) -> ClipExtractor:
        audio = self._metadata["audio"]
        if "revision" in audio:
            settings = features.AudioSettings(
                encoder=get_pinned_name(audio), layers=tuple(audio["layers"])
            )
        else:
            # A setting that a model does not record had the paper's value when it was fitted.
            audio = asdict(features.PAPER_AUDIO) | audio
            settings = features.AudioSettings(
                **{name: audio[name] for name in features.ACOUSTIC_SETTINGS}
            )
        return build_audio_extractor(settings, self._runtime.device, self._runtime.precision)

    @cached_property
    def _video_extractor(self) -> ClipExtractor:
        from askance.features.video.extractor import VideoEncoder

        video = self._metadata["video"]
        options = {key: video[key] for key in ("selector", "max_frames")}
        settings = features.VideoSettings(encoder=get_pinned_name(video), **options)
        return VideoEncoder(settings, self._runtime).encode
