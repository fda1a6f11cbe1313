"""Audio vectors: MFCC, mel and prosody of a clip, averaged over segments."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from askance.core.cache import ArrayCache
from askance.core.config.features import (
    ACOUSTIC_ENCODER,
    ACOUSTIC_SETTINGS,
    SAMPLE_RATE,
    AudioSettings,
)
from askance.core.files import hash_file
from askance.core.tables import Features
from askance.features.audio.prosody import PROSODY_NAMES, compute_prosody
from askance.features.audio.separation import separate_vocals
from askance.features.audio.spectra import BANDS, WINDOW, compute_mfcc_and_mel
from askance.features.clips import map_clips
from askance.features.media import read_audio_blocks

_SPECTRAL_NAMES = [f"{kind}_{band}" for kind in ("mfcc", "mel") for band in range(BANDS)]
AUDIO_NAMES = (*_SPECTRAL_NAMES, *PROSODY_NAMES)
# Separation compares every frame with every other, so long clips are processed in blocks.
_BLOCK_SECONDS = 30


def extract_acoustic_features(clips: Sequence[Path], settings: AudioSettings) -> Features:
    """Return the values of `AUDIO_NAMES` for each of `clips`, by the recipe in `settings`."""
    cache = ArrayCache(__file__, ("av", "librosa", "numpy", "scipy", "soxr"), settings)

    def extract_vector(clip: Path) -> np.ndarray:
        return cache.get_array(hash_file(clip), lambda: compute_acoustic_vector(clip, settings))

    vectors = map_clips(extract_vector, clips, "audio")
    recipe = {name: getattr(settings, name) for name in ACOUSTIC_SETTINGS}
    metadata = {"encoder": ACOUSTIC_ENCODER, **recipe, "names": AUDIO_NAMES}
    return Features(np.stack(vectors), metadata)


def compute_acoustic_vector(clip: Path, settings: AudioSettings) -> np.ndarray:
    """Return the values of `AUDIO_NAMES` for `clip`, by the recipe in `settings`.

    Segments are weighted by length. Pitch is averaged over voiced segments, and is 0 without any.
    """
    total, weight = np.zeros(len(AUDIO_NAMES)), np.zeros(len(AUDIO_NAMES))
    for segment in _read_segments(clip, settings):
        spectra = compute_mfcc_and_mel(segment, settings)
        values = np.concatenate([spectra, compute_prosody(segment, SAMPLE_RATE)])
        total += np.nan_to_num(values) * len(segment)
        weight += ~np.isnan(values) * len(segment)
    return (total / np.maximum(weight, 1)).astype(np.float32)


def _read_segments(clip: Path, settings: AudioSettings) -> Iterator[np.ndarray]:
    length = round(settings.segment_seconds * SAMPLE_RATE)
    block_samples = length * max(1, round(_BLOCK_SECONDS / settings.segment_seconds))
    for index, block in enumerate(read_audio_blocks(clip, SAMPLE_RATE, block_samples)):
        # A remainder shorter than one analysis window is used only if it is the whole clip.
        sample_count = len(block) if index else max(len(block), WINDOW)
        if sample_count < WINDOW:
            return
        samples = np.pad(block, (0, sample_count - len(block)))
        if settings.separate_vocals:
            samples = separate_vocals(samples, SAMPLE_RATE)
        for start in range(0, sample_count - WINDOW + 1, length):
            yield samples[start : start + length]
