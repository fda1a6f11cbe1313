"""Katna, called as its tutorial shows."""

from pathlib import Path

import numpy as np
from Katna.video import Video


class _Writer:
    def __init__(self) -> None:
        self.images: list[np.ndarray] = []

    def write(self, clip: str, frames: list[np.ndarray]) -> None:
        """Store `frames`, Katna's BGR key frames of `clip`, as RGB."""
        self.images = [frame[..., ::-1] for frame in frames]


def extract_keyframes(clip: Path, max_frames: int) -> list[np.ndarray]:
    """Return up to `max_frames` RGB key frames of `clip`."""
    writer = _Writer()
    Video().extract_video_keyframes(no_of_frames=max_frames, file_path=str(clip), writer=writer)
    return writer.images
