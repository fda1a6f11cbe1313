"""Prosody: seven statistics of five contours.

Pitch and voicing come from McLeod's normalised autocorrelation method.
"""

import math

import librosa
import numpy as np
from scipy import fft

CONTOURS = ("pitch_hz", "voicing", "loudness", "zero_crossing_rate", "centroid_hz")
STATISTICS = ("mean", "median", "sd", "min", "max", "slope", "mean_change")
PROSODY_NAMES = tuple(f"{contour}_{name}" for contour in CONTOURS for name in STATISTICS)
FRAME_LENGTH, HOP_LENGTH = 1024, 256
PITCH_RANGE_HZ = (60, 600)
VOICING_THRESHOLD = 0.6
# Multiples of the period also give peaks, so the first above this fraction of the maximum is used.
_PEAK_THRESHOLD = 0.9


def compute_prosody(samples: np.ndarray, rate: int) -> np.ndarray:
    """Return the values of `PROSODY_NAMES` for mono `samples` at `rate` Hz.

    The pitch statistics are NaN if no frame is voiced.
    """
    frames = librosa.util.frame(samples, frame_length=FRAME_LENGTH, hop_length=HOP_LENGTH, axis=0)
    seconds = np.arange(len(frames)) * HOP_LENGTH / rate
    pitch, voicing = track_pitch(frames, rate)
    voiced = voicing > VOICING_THRESHOLD
    loudness = np.sqrt(np.mean(frames**2, axis=1))
    crossings = np.count_nonzero(np.diff(frames < -1e-10), axis=1) / FRAME_LENGTH
    spectrum = librosa.stft(samples, n_fft=FRAME_LENGTH, hop_length=HOP_LENGTH, center=False)
    magnitude = np.abs(spectrum)
    frequencies = librosa.fft_frequencies(sr=rate, n_fft=FRAME_LENGTH)
    centroid = frequencies @ magnitude / np.maximum(magnitude.sum(axis=0), 1e-12)
    pitch_statistics = _compute_statistics(pitch[None, voiced], seconds[voiced])
    statistics = _compute_statistics(np.stack([voicing, loudness, crossings, centroid]), seconds)
    return np.concatenate([pitch_statistics, statistics]).ravel()


def _compute_statistics(contours: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    if len(seconds) == 0:
        return np.full((len(contours), len(STATISTICS)), np.nan)
    slope = change = np.zeros(len(contours))
    if len(seconds) > 1:
        offsets = seconds - seconds.mean()
        slope = contours @ offsets / (offsets @ offsets)
        change = np.abs(np.diff(contours)).mean(axis=1)
    basic = [reduce(contours, axis=1) for reduce in (np.mean, np.median, np.std, np.min, np.max)]
    return np.stack([*basic, slope, change], axis=1)


def track_pitch(frames: np.ndarray, rate: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the pitch in Hz and the voicing in [0, 1] of each frame.

    Args:
        frames: Mono audio, with `FRAME_LENGTH` samples per row.
        rate: The sample rate in Hz.
    """
    min_lag, max_lag = rate // PITCH_RANGE_HZ[1], math.ceil(rate / PITCH_RANGE_HZ[0])
    nsdf = _compute_nsdf(frames, max_lag + 2)[:, min_lag - 1 :]
    left, centre, right = nsdf[:, :-2], nsdf[:, 1:-1], nsdf[:, 2:]
    peaks = np.where((centre > left) & (centre >= right), centre.clip(0, 1), 0)
    first = (peaks >= _PEAK_THRESHOLD * peaks.max(axis=1, keepdims=True)).argmax(axis=1)
    index = (np.arange(len(frames)), first)
    # Parabolic interpolation gives the lag of the peak to a fraction of a sample.
    curvature = np.maximum(2 * centre[index] - left[index] - right[index], 1e-12)
    shift = ((right[index] - left[index]) / (2 * curvature)).clip(-0.5, 0.5)
    return rate / (min_lag + first + shift), peaks[index]


def _compute_nsdf(frames: np.ndarray, lag_count: int) -> np.ndarray:
    """Return the normalised square difference function of each frame by lag, in [-1, 1]."""
    centred = frames - frames.mean(axis=1, keepdims=True)
    size = fft.next_fast_len(FRAME_LENGTH + lag_count, real=True)
    correlation = fft.irfft(np.abs(fft.rfft(centred, size)) ** 2, size)[:, :lag_count]
    energy = centred**2
    edges = energy[:, :lag_count] + energy[:, ::-1][:, :lag_count]
    overlap_energy = 2 * correlation[:, :1] - (edges.cumsum(axis=1) - edges)
    return 2 * correlation / np.maximum(overlap_energy, 1e-12)
