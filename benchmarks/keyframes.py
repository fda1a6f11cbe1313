"""Up to five key frames from each clip."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from askance.core.config.features import VideoSettings
from askance.features.clips import map_clips
from askance.features.video.katna_worker import set_fork_start_method
from askance.features.video.selectors import build_keyframe_selector
from benchmarks.benchmark import Options, Run, compute_cosines
from benchmarks.clips import ClipBenchmark, load_clips


class KeyFrames(ClipBenchmark):
    """Key frame selection against Katna."""

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        source, paths = load_clips(options, "utterance")
        self.warm_up, self.rounds = paths[:1], [paths[0::2], paths[1::2]]
        self.description = f"{len(paths)} {source}"

    def load_askance(self) -> Run:
        """Return a function from clip paths to the key frames of the default selector."""
        select = build_keyframe_selector(VideoSettings())

        def select_images(clip: Path) -> list[np.ndarray]:
            return [frame.image for frame in select(clip)]

        return lambda paths: map_clips(select_images, paths, "key frames")

    def load_baseline(self) -> Run:
        """Return a function from clip paths to Katna's key frames."""
        set_fork_start_method()
        # Katna writes temporary files to the working directory.
        os.chdir(self.options.scratch_directory)
        from benchmarks.baselines.keyframes import extract_keyframes

        return lambda paths: [extract_keyframes(path, VideoSettings.max_frames) for path in paths]

    def compute_agreement(self, ours: list[Any], baseline: list[Any]) -> dict[str, float]:
        """Return cosines between the key frames in `ours` and `baseline`, where Katna found any.

        A clip's frames are pooled with a pretrained ResNet-50 or, under `--random-weights`, into a
        colour histogram.
        """
        from askance.features.video.extractor import VideoEncoder

        pool: Run = _compute_histogram
        if not self.options.random_weights:
            pool = VideoEncoder(
                VideoSettings(encoder="microsoft/resnet-50"), self.get_runtime()
            ).encode_images
        pairs = zip(ours[0] + ours[1], baseline[0] + baseline[1], strict=True)
        vectors = np.array([list(map(pool, pair)) for pair in pairs if pair[1]])
        similarities = compute_cosines(vectors[:, None, 0], vectors[None, :, 1])
        return {
            "mean_cosine": similarities.diagonal().mean(),
            "lowest_cosine": similarities.diagonal().min(),
            "mean_cosine_of_other_clips": similarities[~np.eye(len(vectors), dtype=bool)].mean(),
        }

    def check_agreement(self, agreement: dict[str, float]) -> bool:
        """Return whether `agreement` shows that the key frames identify their clip.

        The mean cosine must exceed 0.8, and its distance from 1 must be under 0.75 times that of
        different clips. Real clips measure 0.92 against 0.65, a ratio of 0.24. Generated clips
        resemble each other more, so the second bound is relative.
        """
        cosine, chance_cosine = agreement["mean_cosine"], agreement["mean_cosine_of_other_clips"]
        return cosine > 0.8 and 1 - cosine < 0.75 * (1 - chance_cosine)


def _compute_histogram(images: list[np.ndarray]) -> np.ndarray:
    """Return the square roots of the pixel counts of `images` in 4 x 4 x 4 RGB bins."""
    bins = np.concatenate([image.reshape(-1, 3) // 64 @ [16, 4, 1] for image in images])
    return np.sqrt(np.bincount(bins, minlength=64))


BENCHMARK = KeyFrames
