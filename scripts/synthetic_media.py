"""Synthetic frames, audio and clips for the sample corpus and the tests."""

from collections.abc import Sequence
from pathlib import Path

import av
import numpy as np

RATE = 16_000
FPS = 10


def generate_frames(
    colour: Sequence[int], frames: int, size: tuple[int, int] = (64, 48), speed: int = 0
) -> list[np.ndarray]:
    """Return RGB frames of a white bar on a gradient.

    Args:
        colour: The RGB value of the background's brightest corner.
        frames: The number of frames.
        size: The width and height, in pixels.
        speed: The bar's horizontal velocity, in pixels per frame.
    """
    width, height = size
    gradient = (
        np.linspace(0.6, 1, width)[None, :, None] * np.linspace(0.8, 1, height)[:, None, None]
    )
    background = (gradient * colour).astype(np.uint8)
    images = [background.copy() for _ in range(frames)]
    for index, image in enumerate(images):
        left = (width // 8 + index * speed) % width
        image[height // 4 : height // 2, left : left + width // 8] = 255
    return images


def synthesize_voice(pitch_hz: float, seconds: float, rate: int = RATE) -> np.ndarray:
    """Return `seconds` of amplitude-modulated harmonics, swept around `pitch_hz`, at `rate` Hz."""
    time = np.arange(round(seconds * rate)) / rate
    phase = 2 * np.pi * np.cumsum(pitch_hz * (0.85 + 0.3 * time / seconds)) / rate
    harmonics = sum(np.sin(order * phase) / order for order in range(1, 6))
    return 0.2 * harmonics * np.sin(np.pi * 3 * time) ** 2


def write_clip(
    path: Path, images: Sequence[np.ndarray] = (), samples: np.ndarray | None = None
) -> Path:
    """Write a clip to `path`, and return `path`.

    RGB `images` become H.264 at `FPS`, and mono `samples` AAC at `RATE`. Both are optional.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        if images:
            video = container.add_stream("libx264", rate=FPS)
            video.cctx.height, video.cctx.width = images[0].shape[:2]
        if samples is not None:
            audio = container.add_stream("aac", rate=RATE, layout="mono", bit_rate=16_000)
            frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), "fltp", "mono")
            frame.sample_rate, frame.pts = RATE, 0
            container.mux(audio.encode(frame) + audio.encode())
        for image in images:
            container.mux(video.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        if images:
            container.mux(video.encode())
    return path
