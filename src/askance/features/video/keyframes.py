"""Key frames in one pass over a clip.

Frames just after a peak in the frame difference are candidates. Those within the brightness and
entropy limits are clustered by colour histogram, and the sharpest of each cluster is selected.
"""

from collections import deque
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from askance.features.media import get_upright_image, read_video_frames

_THUMBNAIL_SIZE = (96, 54)
_SMOOTHING = np.hanning(9)[1:-1]
_MIN_LUMA, _MAX_LUMA = 24, 228  # video black is 16, and white 235
_MIN_ENTROPY_BITS = 1.0
_BIN_WIDTH = 8
_EXTRA_CANDIDATES = 32  # bounds memory use, whatever the clip's duration
_KMEANS_ITERATIONS = 10


@dataclass(frozen=True)
class KeyFrame:
    """An RGB `image`, at `seconds` since the clip's first frame."""

    seconds: float
    image: np.ndarray


@dataclass(frozen=True)
class _Candidate:
    seconds: float
    frame: av.VideoFrame
    histogram: np.ndarray
    informative: bool
    sharpness: float


def select_keyframes(clip: Path, limit: int) -> list[KeyFrame]:
    """Return from 1 to `limit` key frames of `clip`, in time order."""
    scaler = VideoReformatter()
    differences = deque([0.0] * len(_SMOOTHING), maxlen=len(_SMOOTHING))
    candidates: list[_Candidate] = []
    previous, level, rising = None, 0.0, False
    for seconds, frame in read_video_frames(clip):
        thumbnail = create_thumbnail(frame, scaler)
        differences.append(0.0 if previous is None else float(np.abs(thumbnail - previous).mean()))
        smoothed = float(_SMOOTHING @ differences)
        # The smoothing window lags, so a peak is detected a few frames into the new shot.
        if previous is None or (rising and smoothed <= level):
            candidates.append(_build_candidate(seconds, frame, thumbnail))
        if len(candidates) > limit + _EXTRA_CANDIDATES:
            candidates = _select_representatives(candidates, limit + _EXTRA_CANDIDATES // 2)
        previous, level, rising = thumbnail, smoothed, smoothed > level
    candidates.append(_build_candidate(seconds, frame, thumbnail))
    selected = _select_representatives(candidates, limit)
    return [KeyFrame(best.seconds, get_upright_image(best.frame)) for best in selected]


def create_thumbnail(frame: av.VideoFrame, scaler: VideoReformatter) -> np.ndarray:
    """Downscale `frame` with `scaler` to YUV planes, as int16 so that they can be subtracted."""
    thumbnail = scaler.reformat(frame, *_THUMBNAIL_SIZE, "yuv444p", interpolation="AREA")
    return thumbnail.to_ndarray().astype(np.int16)


def _build_candidate(seconds: float, frame: av.VideoFrame, thumbnail: np.ndarray) -> _Candidate:
    luma, binned = thumbnail[0], thumbnail // _BIN_WIDTH
    counts = [np.bincount(plane.ravel(), minlength=256 // _BIN_WIDTH) for plane in binned]
    laplacian = np.diff(luma, 2, axis=0)[:, 1:-1] + np.diff(luma, 2, axis=1)[1:-1]
    entropy_bits = -np.log2(np.bincount(luma.ravel())[luma] / luma.size).mean()
    informative = _MIN_LUMA < luma.mean() < _MAX_LUMA and entropy_bits > _MIN_ENTROPY_BITS
    histogram = np.concatenate(counts) / luma.size
    return _Candidate(seconds, frame, histogram, informative, float(laplacian.var()))


def _select_representatives(candidates: list[_Candidate], limit: int) -> list[_Candidate]:
    usable = [candidate for candidate in candidates if candidate.informative] or candidates
    clusters = _run_kmeans(np.stack([candidate.histogram for candidate in usable]), limit)
    groups = (compress(usable, clusters == cluster) for cluster in np.unique(clusters))
    sharpest = [max(group, key=lambda candidate: candidate.sharpness) for group in groups]
    return sorted(sharpest, key=lambda candidate: candidate.seconds)


def _run_kmeans(points: np.ndarray, limit: int) -> np.ndarray:
    """Return cluster labels. Farthest-point initialisation gives a brief shot a cluster."""
    distances = _compute_distances(points, points[:1])
    while len(distances) < limit and distances.min(axis=0).max() > 1e-6:
        farthest = points[None, distances.min(axis=0).argmax()]
        distances = np.vstack([distances, _compute_distances(points, farthest)])
    clusters = distances.argmin(axis=0)
    for _ in range(_KMEANS_ITERATIONS):
        centres = np.stack([points[clusters == k].mean(axis=0) for k in np.unique(clusters)])
        clusters = _compute_distances(points, centres).argmin(axis=0)
    return clusters


def _compute_distances(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return np.linalg.norm(points - centres[:, None], axis=-1)
