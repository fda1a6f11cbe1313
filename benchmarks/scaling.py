"""The same jobs in one process and on the cluster that ASKANCE_RAY_ADDRESS names.

python -m benchmarks.scaling [--data DIRECTORY] [--toy]
"""

import argparse
import json
import os
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from askance.core.config.features import AudioSettings, VideoSettings
from askance.core.errors import AskanceError, exit_on_error
from askance.core.parallel import parallel_map
from askance.core.resources import ADDRESS_VARIABLE, CPUS_VARIABLE, get_ray_address, get_task_cpus
from askance.core.system import SystemSpec
from askance.features.audio.acoustic import extract_acoustic_features
from askance.features.clip_validation import find_clip_errors
from askance.features.video.extractor import VideoEncoder
from benchmarks.benchmark import Options
from benchmarks.clips import load_clips
from benchmarks.fusion import Fusion

Job = Callable[[], list[np.ndarray]]
_SEEDS = (1, 2)


def build_jobs(options: Options) -> dict[str, Job]:
    """Return the jobs for `options`, by description."""
    fusion, task_count = Fusion(options), 20 if options.toy else 5000
    (factory, split), runtime = fusion.build_factory_and_split(), fusion.get_runtime()
    systems = [SystemSpec("fusion", variant) for variant in fusion.rounds]
    source, paths = _write_distinct_clips(options, 8 if options.toy else 96)

    def import_modules() -> list[np.ndarray]:
        # Unpickling a pipeline makes a worker import the modules that the other jobs need.
        pipeline = factory.build_pipeline(systems[0])
        return parallel_map(lambda _: np.array(pipeline.seeds), range(8), "start")

    def run_fits() -> list[np.ndarray]:
        # Built in the job, since a pipeline reads ASKANCE_CACHE when it is constructed.
        pipelines = list(map(factory.build_pipeline, systems))
        fits = [(pipeline, seed) for seed in _SEEDS for pipeline in pipelines]
        return parallel_map(lambda fit: fit[0].fit_predict(split, fit[1]).logits, fits, "fits")

    def extract_features() -> list[np.ndarray]:
        if errors := find_clip_errors(paths):
            raise AskanceError("\n".join(errors.values()))
        video = VideoEncoder(VideoSettings(encoder="microsoft/resnet-50"), runtime)
        return [
            extract_acoustic_features(paths, AudioSettings()).vectors,
            video.encode(paths).vectors,
        ]

    return {
        "start": import_modules,
        f"{task_count} empty tasks": lambda: parallel_map(np.array, range(task_count), "tasks"),
        f"{len(_SEEDS) * len(systems)} fits": run_fits,
        f"{len(paths)} {source}": extract_features,
    }


def _write_distinct_clips(options: Options, count: int) -> tuple[str, list[Path]]:
    """Write `count` clips that end in different MP4 `free` boxes, so that their hashes differ."""
    description, sources = load_clips(options, "utterance")
    paths = [options.scratch_directory / f"copy_{index}.mp4" for index in range(count)]
    for index, path in enumerate(paths):
        box = (12).to_bytes(4) + b"free" + index.to_bytes(4)
        path.write_bytes(sources[index % len(sources)].read_bytes() + box)
    return description, paths


def time_jobs(options: Options) -> dict[str, dict[str, float]]:
    """Return each job's seconds for `options`, locally and on Ray. Raise if the results differ."""
    if not (address := get_ray_address()):
        raise AskanceError(f"start a Ray cluster, and set {ADDRESS_VARIABLE}: see docs/scaling.md")
    os.environ[CPUS_VARIABLE] = str(get_task_cpus())
    timings = {}
    for name, job in build_jobs(options).items():
        seconds, results = {}, []
        for key, ray_address in {"local_s": "", "ray_s": address}.items():
            os.environ.update(
                {
                    ADDRESS_VARIABLE: ray_address,
                    "ASKANCE_CACHE": str(options.scratch_directory / key),
                }
            )
            start = time.perf_counter()
            results.append(job())
            seconds[key] = round(time.perf_counter() - start, 3)
        if not all(map(np.array_equal, *results)):
            raise AskanceError(f"{name}: Ray's results differ from the local ones")
        timings[name] = seconds
    return timings


def main() -> None:
    """Print the timings as JSON."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="A directory with clips/720p/utterance/.")
    parser.add_argument("--toy", action="store_true", help="Only check that it runs.")
    arguments = parser.parse_args()
    # Inside the project, which every node sees.
    with exit_on_error(), TemporaryDirectory(dir="data") as directory:
        options = Options(arguments.data, "auto", False, arguments.toy, Path(directory).absolute())
        print(json.dumps(time_jobs(options), indent=2))


if __name__ == "__main__":
    main()
