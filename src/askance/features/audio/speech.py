"""A speech encoder's vectors for clips of any length, and the layers that `best` stacks."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np

from askance.core.cache import ArrayCache
from askance.core.errors import AskanceError
from askance.core.files import hash_file
from askance.core.runtime import Runtime
from askance.features.audio.speech_encoder import (
    WINDOW_SECONDS,
    SpeechEncoder,
    get_layer_count,
    pool_moments,
)
from askance.features.batching import encode_unique
from askance.features.clips import map_clips
from askance.features.media import read_audio_blocks
from askance.features.pretrained import Checkpoint

_FRAMES_PER_SECOND = 50  # in both Whisper and wav2vec2


def encode_speech(clips: Sequence[Path], encoder: SpeechEncoder) -> np.ndarray:
    """Return the mean and SD over time of each hidden unit, indexed by clip, layer and value.

    Args:
        clips: Media files with an audio stream.
        encoder: The model, and the layers to pool.
    """
    sample_rate = encoder.sample_rate
    identity = (encoder.checkpoint.revision, encoder.layers, encoder.runtime)
    cache = ArrayCache(__file__, ("av", "numpy", "soxr", "torch", "transformers"), identity)

    def read_windows(clip: Path) -> Iterator[np.ndarray]:
        return read_audio_blocks(clip, sample_rate, WINDOW_SECONDS * sample_rate)

    def measure_clip(clip: Path) -> tuple[str, int]:
        digest = hash_file(clip)
        sample_count = cache.get_array(digest, lambda: np.array(sum(map(len, read_windows(clip)))))
        return digest, int(sample_count) * _FRAMES_PER_SECOND // sample_rate + 1

    # This pass also reports every unusable clip before the model is loaded.
    measurements = map_clips(measure_clip, clips, "audio")
    paths = {digest: clip for (digest, _), clip in zip(measurements, clips, strict=True)}

    def encode_batch(batch: Sequence[tuple[str, int]]) -> np.ndarray:
        digests = [digest for digest, _ in batch]
        windows = ((digest, window) for digest in digests for window in read_windows(paths[digest]))
        moments: dict[str, Any] = defaultdict(float)
        # A clip with several windows is alone in its batch, so they are encoded one at a time.
        for group in batched(windows, len(digests)):
            keys, samples = zip(*group, strict=True)
            for digest, window_moments in zip(keys, encoder.compute_moments(samples), strict=True):
                moments[digest] += window_moments
        return np.stack([pool_moments(moments[digest]) for digest in digests])

    name = encoder.checkpoint.name
    return np.stack(encode_unique(measurements, encode_batch, cache, name, lambda key: key[1]))


class SpeechCandidates:
    """One candidate for each encoder and layer.

    Args:
        encoders: Pretrained models, each as `name`, `name@revision` or a directory.
        layers: Transformer layers, counted from 1. An encoder skips those beyond its depth.
        runtime: The device and precision.
        selected: The names of the candidates to compute. By default, all.
    """

    def __init__(
        self,
        encoders: Sequence[str],
        layers: Sequence[int],
        runtime: Runtime,
        selected: Container[str] | None = None,
    ) -> None:
        self.checkpoints = [Checkpoint.resolve(encoder) for encoder in encoders]
        references = [str(checkpoint) for checkpoint in self.checkpoints]
        self.arguments: dict[str, Any] = {"encoders": references, "layers": list(layers)}
        self._encoders = []
        for checkpoint in self.checkpoints:
            if min(layers) > (layer_count := get_layer_count(checkpoint)):
                raise AskanceError(
                    f"best.speech_layers must include one from 1 to {layer_count} for "
                    f"{checkpoint.name}; got {list(layers)}"
                )
            used = [layer for layer in layers if layer <= layer_count]
            if selected is not None:
                used = [layer for layer in used if _format_name(checkpoint, layer) in selected]
            if used:
                self._encoders.append(SpeechEncoder(checkpoint, used, runtime))

    def extract_vectors(self, clips: Sequence[Path]) -> dict[str, np.ndarray]:
        """Return each candidate's vectors of `clips`."""
        vectors = {}
        for encoder in self._encoders:
            by_layer = encode_speech(clips, encoder)
            for index, layer in enumerate(encoder.layers):
                vectors[_format_name(encoder.checkpoint, layer)] = by_layer[:, index]
        return vectors


def _format_name(checkpoint: Checkpoint, layer: int) -> str:
    return f"{checkpoint.name} layer {layer}"
