"""The benchmarks' clips: real if the data directory has any, and otherwise generated."""

from pathlib import Path

import numpy as np

from askance.core.parallel import get_thread_count
from benchmarks.benchmark import Benchmark, Options
from scripts.synthetic_media import FPS, RATE, generate_frames, synthesize_voice, write_clip


class ClipBenchmark(Benchmark):
    """A benchmark that decodes clips, and so runs on the CPU whatever the device."""

    def get_hardware(self) -> dict[str, str | int]:
        """Return the CPU's name and the thread count."""
        from askance.core.runtime import Runtime

        return {"processor": Runtime.select("cpu").processor, "threads": get_thread_count()}


def load_clips(options: Options, stream: str) -> tuple[str, list[Path]]:
    """Return a description and the clips of `stream`, "utterance" or "context", for `options`."""
    directory = options.data_directory
    real_clips = sorted((directory / "clips/720p" / stream).glob("*.mp4")) if directory else []
    if len(real_clips) > 1 and not options.toy:
        return "720p sitcom clips", real_clips
    rng = np.random.default_rng(list(stream.encode()))
    count, size = (2, (128, 96)) if options.toy else (8, (1280, 720))
    paths = [options.scratch_directory / f"{stream}_{index}.mp4" for index in range(count)]
    for path in paths:
        shots = [
            generate_frames(
                rng.integers(60, 230, 3).tolist(), int(rng.integers(12, 25)), size, speed=3
            )
            for _ in range(3)
        ]
        images = [image for frames in shots for image in frames]
        speech = synthesize_voice(rng.uniform(100, 250), len(images) / FPS, RATE)
        write_clip(path, images, speech + rng.normal(0, 0.01, len(speech)))
    return "generated clips", paths
