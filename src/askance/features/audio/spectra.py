"""The MFCC and mel spectrum of one segment."""

from functools import cache

import numpy as np

# Imported by name, so that librosa's lazy imports run here, not concurrently in threads.
from librosa import filters, power_to_db, stft
from librosa.feature import mfcc

from askance.core.config.features import SAMPLE_RATE, AudioSettings

WINDOW, HOP_LENGTH = 2048, 512
BANDS = 128


def compute_mfcc_and_mel(samples: np.ndarray, settings: AudioSettings) -> np.ndarray:
    """Return the mean over frames of the MFCC, then of the mel spectrum.

    Args:
        samples: Mono audio at `SAMPLE_RATE`, at least `WINDOW` samples long.
        settings: The highest frequency, and the unit in which the mel spectrum is averaged.
    """
    spectrum = stft(samples, n_fft=WINDOW, hop_length=HOP_LENGTH)
    power = _build_mel_filters(settings.max_frequency_hz) @ np.abs(spectrum) ** 2
    decibels = power_to_db(power).mean(axis=1, keepdims=True)
    # The DCT is linear, so the MFCC of the mean frame is the mean of the frames' MFCC.
    cepstrum = mfcc(S=decibels, n_mfcc=BANDS)
    mel = decibels if settings.mel_unit == "db" else power.mean(axis=1, keepdims=True)
    return np.concatenate([cepstrum, mel]).ravel()


@cache
def _build_mel_filters(max_frequency_hz: int) -> np.ndarray:
    """`librosa.feature.melspectrogram` would rebuild these for every segment."""
    return filters.mel(sr=SAMPLE_RATE, n_fft=WINDOW, n_mels=BANDS, fmax=max_frequency_hz)
