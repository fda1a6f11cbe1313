"""The mean and SD over time of every layer of Whisper's encoder."""

from typing import Any

import numpy as np

from askance.features.audio.speech_encoder import (
    WINDOW_SECONDS,
    SpeechEncoder,
    get_layer_count,
    pool_moments,
)
from askance.features.batching import batch_by_length
from askance.features.pretrained import Checkpoint
from benchmarks.baselines.speech import BaselineSpeech
from benchmarks.benchmark import Benchmark, Options, Run, compute_cosines
from benchmarks.encoders import count_layer_flop, get_whisper_base

_SAMPLE_RATE, _SAMPLES_PER_FRAME = 16_000, 320


class Speech(Benchmark):
    """askance's speech encoder against transformers, which pads every clip to 30 s."""

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        model, self.encoder = get_whisper_base(options)
        rng = np.random.default_rng(0)
        # Like MUStARD++'s utterances. The first clip fills the window, so neither arm pads it.
        durations = rng.lognormal(1.3, 0.6, (2, 3 if options.toy else 100)).clip(0.5, 20)
        durations[0, 0] = WINDOW_SECONDS
        self.rounds = [
            [rng.normal(0, 0.1, round(seconds * _SAMPLE_RATE)).astype("f") for seconds in row]
            for row in durations
        ]
        self.warm_up = self.rounds[0][:3]
        self.description = f"{durations.size} generated clips, {durations.sum():.0f} s; {model}"

    def load_askance(self) -> Run:
        """Return a function from clips' samples to their vectors, in batches by length."""
        checkpoint = Checkpoint.resolve(self.encoder)
        layers = range(1, get_layer_count(checkpoint) + 1)
        encoder = SpeechEncoder(checkpoint, layers, self.get_runtime())

        def encode_clips(clips: list[np.ndarray]) -> np.ndarray:
            vectors: dict[int, np.ndarray] = {}
            for batch in batch_by_length([len(clip) // _SAMPLES_PER_FRAME for clip in clips]):
                moments = encoder.compute_moments([clips[index] for index in batch])
                vectors.update(zip(batch, map(pool_moments, moments), strict=True))
            return np.stack([vectors[index] for index in range(len(clips))])

        return encode_clips

    def load_baseline(self) -> Run:
        """Return a function from clips' samples to their vectors, one clip at a time."""
        return BaselineSpeech(self.encoder, self.get_device())

    def compute_agreement(self, ours: list[Any], baseline: list[Any]) -> dict[str, float]:
        """Return the cosines between `ours` and `baseline`, on the unpadded clip and the others.

        On a clip shorter than 30 s the baseline also attends to its padding, so the vectors differ.
        """
        by_clip = compute_cosines(np.concatenate(ours), np.concatenate(baseline)).min(axis=1)
        return {"unpadded_cosine": by_clip[0], "mean_padded_cosine": by_clip[1:].mean()}

    def check_agreement(self, agreement: dict[str, float]) -> bool:
        """Return whether the unpadded clip's cosine in `agreement` is at least 0.999."""
        return agreement["unpadded_cosine"] >= 0.999

    def count_flop(self) -> float:
        """Return the FLOP count of the encoder's layers on the unpadded clips."""
        config = Checkpoint.resolve(self.encoder).load_config()
        lengths = [len(clip) // _SAMPLES_PER_FRAME for clips in self.rounds for clip in clips]
        return config.encoder_layers * count_layer_flop(
            config.d_model, config.encoder_ffn_dim, lengths
        )


BENCHMARK = Speech
