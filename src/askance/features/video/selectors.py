"""The configured key frame selector, and an adapter for Katna, the one used in Predict and Use."""

import subprocess
import sys
import threading
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from askance.core.config.features import VideoSettings
from askance.core.errors import AskanceError
from askance.features.media import ClipError, get_upright_image, read_video_frames
from askance.features.video import katna_worker
from askance.features.video.keyframes import KeyFrame, create_thumbnail, select_keyframes

# Katna starts a process for every core itself.
_KATNA_LOCK = threading.Lock()


def build_keyframe_selector(settings: VideoSettings) -> Callable[[Path], list[KeyFrame]]:
    """Return a function from a clip to its key frames, using the selector in `settings`."""
    if settings.selector == "katna" and find_spec("Katna") is None:
        command = 'pip install -c constraints.txt -e ".[katna]"'
        raise AskanceError(f"the katna selector needs an extra: {command}")
    select = select_katna_keyframes if settings.selector == "katna" else select_keyframes
    return partial(select, limit=settings.max_frames)


def select_katna_keyframes(clip: Path, limit: int) -> list[KeyFrame]:
    """Return up to `limit` key frames of `clip`, in time order."""
    # Decoding one frame first gives a clearer error than Katna's for a clip without video.
    next(read_video_frames(clip))
    # Katna forks and writes to its working directory, so it runs in a temporary one.
    with _KATNA_LOCK, TemporaryDirectory() as directory:
        link = Path(directory, f"clip{clip.suffix.lower()}")
        link.symlink_to(clip.absolute())
        command = [sys.executable, "-P", katna_worker.__file__, str(link), str(limit)]
        run = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
        if run.returncode:
            cause = run.stderr.strip().rpartition("\n")[2]
            raise ClipError(clip, f"made Katna fail: {cause}")
        with np.load(Path(directory, katna_worker.OUTPUT)) as archive:
            images = list(archive.values())
    if not images:
        raise ClipError(clip, "has no key frame for Katna. The pyav selector always finds one")
    return sorted(map(KeyFrame, _find_times(clip, images), images), key=lambda frame: frame.seconds)


def _find_times(clip: Path, images: list[np.ndarray]) -> list[float]:
    """Return the time in seconds of the frame nearest to each image, which Katna omits."""
    scaler = VideoReformatter()

    def downscale(image: np.ndarray) -> np.ndarray:
        return create_thumbnail(av.VideoFrame.from_ndarray(image, format="rgb24"), scaler)

    targets = np.stack([downscale(image) for image in images])
    times, distances = [], []
    for seconds, frame in read_video_frames(clip):
        times.append(seconds)
        distances.append(np.abs(targets - downscale(get_upright_image(frame))).mean((1, 2, 3)))
    return [times[index] for index in np.argmin(distances, axis=0)]
