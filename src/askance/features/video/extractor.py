"""Video vectors: a ResNet's pool5, averaged over key frames."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from transformers import AutoImageProcessor

from askance.core.cache import ArrayCache
from askance.core.config.features import VideoSettings
from askance.core.files import hash_file
from askance.core.runtime import Runtime
from askance.core.tables import Features
from askance.features.clips import map_clips
from askance.features.pretrained import Checkpoint
from askance.features.video.resnet import FrameEncoder
from askance.features.video.selectors import build_keyframe_selector

# Clips are decoded in many threads, but the model runs in only this one.
_MODEL_THREAD = ThreadPoolExecutor(1)


class VideoEncoder:
    """Encodes clips with the selector and ResNet in `settings`, on the device of `runtime`."""

    def __init__(self, settings: VideoSettings, runtime: Runtime) -> None:
        self._select_keyframes = build_keyframe_selector(settings)
        checkpoint = Checkpoint.resolve(settings.encoder)
        self._encoder = FrameEncoder(checkpoint, runtime)
        self._processor = checkpoint.load(AutoImageProcessor, backend="pil")
        options = {"selector": settings.selector, "max_frames": settings.max_frames}
        self._metadata = checkpoint.get_metadata() | options | {"precision": runtime.precision}
        libraries = ["av", "numpy", "pillow", "torch", "transformers"]
        libraries += ["katna", "opencv-contrib-python"] if settings.selector == "katna" else []
        self._cache = ArrayCache(__file__, libraries, (checkpoint.revision, options, runtime))

    def encode(self, clips: Sequence[Path]) -> Features:
        """Return one vector for each of `clips`."""
        vectors = map_clips(self._get_vector, clips, "video", uses_torch=True)
        return Features(np.stack(vectors), self._metadata)

    def encode_images(self, images: list[np.ndarray]) -> np.ndarray:
        """Return the mean vector of the RGB `images`, each shaped (row, column, channel)."""
        inputs = self._processor(images, return_tensors="np", input_data_format="channels_last")
        return _MODEL_THREAD.submit(self._encoder.encode_frames, inputs["pixel_values"]).result()

    def _get_vector(self, clip: Path) -> np.ndarray:
        def compute() -> np.ndarray:
            return self.encode_images([frame.image for frame in self._select_keyframes(clip)])

        return self._cache.get_array(hash_file(clip), compute)
