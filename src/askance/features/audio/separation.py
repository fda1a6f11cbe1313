"""Separating a voice from repeating background, such as music, hum and canned laughter."""

import math

import librosa
import numpy as np

from askance.features.audio.spectra import HOP_LENGTH, WINDOW

_MIN_GAP_SECONDS = 0.2  # the conventional 2 s leaves no frames to compare in a clip under 4 s
_VOICE_MARGIN = 10
_CHUNK_SIZE = 8  # frames, so that their neighbours fit in the CPU cache
_TINY = np.finfo(np.float32).tiny


def separate_vocals(samples: np.ndarray, rate: int) -> np.ndarray:
    """Return the voice in mono `samples` at `rate` Hz, by REPET-SIM.

    The background of a frame is estimated as the median of similar frames.
    """
    spectrum = librosa.stft(samples, n_fft=WINDOW, hop_length=HOP_LENGTH).T  # one row per frame
    magnitude = np.abs(spectrum)
    gap = min(int(_MIN_GAP_SECONDS * rate / HOP_LENGTH), (len(magnitude) - 1) // 2 - 1)
    background = np.minimum(magnitude, _get_medians(magnitude, _find_neighbours(magnitude, gap)))
    voice, noise = (magnitude - background) ** 2, (_VOICE_MARGIN * background) ** 2
    masked = voice / np.maximum(voice + noise, _TINY) * spectrum
    return librosa.istft(masked.T, hop_length=HOP_LENGTH, length=len(samples))


def _find_neighbours(magnitude: np.ndarray, gap: int) -> np.ndarray:
    """Return each frame's nearest frames by cosine distance, at least `gap` frames away."""
    count = len(magnitude)
    eligible_count = count - 2 * gap + 1
    neighbour_count = min(2 * math.ceil(math.sqrt(eligible_count)), eligible_count)
    normalized = magnitude / np.maximum(np.linalg.norm(magnitude, axis=1, keepdims=True), _TINY)
    distance = -(normalized @ normalized.T)
    distance[np.tri(count, k=gap - 1, dtype=bool) & ~np.tri(count, k=-gap, dtype=bool)] = np.inf
    return np.argpartition(distance, neighbour_count - 1)[:, :neighbour_count]


def _get_medians(magnitude: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Return the median of each frame's `neighbours`. A SIMD sort is faster than `np.median`."""
    medians, count = np.empty_like(magnitude), neighbours.shape[1]
    for start in range(0, len(magnitude), _CHUNK_SIZE):
        rows = slice(start, start + _CHUNK_SIZE)
        ordered = np.ascontiguousarray(magnitude[neighbours[rows]].transpose(0, 2, 1))
        ordered.sort()
        medians[rows] = (ordered[..., (count - 1) // 2] + ordered[..., count // 2]) / 2
    return medians
