"""The acoustic vector of each clip, with the default recipe in askance and in the baseline."""

from typing import Any

import librosa
import numpy as np

from askance.core.config.features import SAMPLE_RATE, AudioSettings
from askance.features.audio.acoustic import extract_acoustic_features
from askance.features.audio.prosody import (
    FRAME_LENGTH,
    HOP_LENGTH,
    PITCH_RANGE_HZ,
    VOICING_THRESHOLD,
    track_pitch,
)
from askance.features.media import read_audio_blocks
from benchmarks.benchmark import Options, Run
from benchmarks.clips import ClipBenchmark, load_clips


class Audio(ClipBenchmark):
    """Acoustic features against librosa and openSMILE."""

    settings = AudioSettings()

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        (source, utterances), (_, contexts) = (
            load_clips(options, "utterance"),
            load_clips(options, "context"),
        )
        self.warm_up, self.rounds = utterances[:1], [utterances, contexts]
        self.description = f"{len(utterances + contexts)} {source}"

    def load_askance(self) -> Run:
        """Return a function from clip paths to askance's acoustic vectors."""
        return lambda paths: extract_acoustic_features(paths, self.settings).vectors

    def load_baseline(self) -> Run:
        """Return a function from clip paths to the vectors of librosa and openSMILE."""
        from benchmarks.baselines.audio import BaselineAudio

        extract = BaselineAudio(self.settings)
        return lambda paths: np.stack([extract(path) for path in paths])

    def check_agreement(self, agreement: dict[str, float]) -> bool:
        """Return whether `agreement` has error <= 1e-3 and 95% of pitches within a semitone."""
        return agreement["error"] <= 1e-3 and agreement["pitch_within_a_semitone_of_pyin"] >= 0.95

    def compute_agreement(self, ours: list[Any], baseline: list[Any]) -> dict[str, float]:
        """Return the MFCC, mel and pitch errors of `ours` against `baseline` and librosa.

        The baseline's wav quantises samples to 16 bits, so it is also run on askance's samples.
        """
        from benchmarks.baselines.audio import BaselineAudio

        reference, actual = BaselineAudio(self.settings), np.concatenate(ours)
        signals = [
            next(read_audio_blocks(clip, SAMPLE_RATE, 30 * SAMPLE_RATE))
            for paths in self.rounds
            for clip in paths
        ]
        semitones = np.concatenate(list(map(_compute_pitch_errors, signals)))
        expected = np.stack(list(map(reference.compute_vector, signals)))
        return {
            "error": _compute_max_error(actual, expected),
            "error_from_16_bits": _compute_max_error(actual, np.concatenate(baseline)),
            "pitch_within_a_semitone_of_pyin": np.mean(np.abs(semitones) < 1),
        }


def _compute_max_error(actual: np.ndarray, expected: np.ndarray) -> float:
    """Return the largest error in any clip's MFCC or mel vector, relative to its largest value."""
    actual, expected = (array[:, :256].reshape(-1, 128) for array in (actual, expected))
    return (np.abs(actual - expected).max(axis=1) / np.abs(expected).max(axis=1)).max()


def _compute_pitch_errors(samples: np.ndarray) -> np.ndarray:
    """Return the differences from pYIN in semitones, on the frames that both classify as voiced."""
    fmin, fmax = PITCH_RANGE_HZ
    frames = librosa.util.frame(samples, frame_length=FRAME_LENGTH, hop_length=HOP_LENGTH, axis=0)
    pitch, voicing = track_pitch(frames, SAMPLE_RATE)
    expected, voiced, _ = librosa.pyin(
        samples,
        fmin=fmin,
        fmax=fmax,
        frame_length=FRAME_LENGTH,
        hop_length=HOP_LENGTH,
        center=False,
    )
    return 12 * np.log2(pitch / expected)[voiced & (voicing > VOICING_THRESHOLD)]


BENCHMARK = Audio
