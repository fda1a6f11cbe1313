"""Kill the sample study at random times, and compare each resumed run with an uninterrupted one.

python -m tests.kill_runs [--kills 20] [--seed 0] [--jobs 1]
"""

import argparse
import os
import re
import shutil
import signal
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np

from tests.project import Project

_STAGE_START = re.compile(r"Running stage '(\S+)'")


def time_stages(project):
    """Run `project`, and return each stage's start time and the total duration, in seconds."""
    start_time, starts, log = time.monotonic(), {}, []
    with project.start("dvc repro") as run:
        for line in run.stdout:
            log.append(line)
            if stage := _STAGE_START.match(line):
                starts[stage[1]] = time.monotonic() - start_time
    assert run.returncode == 0, "".join(log)
    return starts, time.monotonic() - start_time


def sample_kill_times(starts, seconds, count, seed):
    """Sample `count` times with `seed`, uniformly over a run of `seconds` with stage `starts`.

    Each is returned as the remaining stages and a delay, which a restart does not shift.
    """
    names, offsets = list(starts), np.array(list(starts.values()))
    times = np.sort(np.random.default_rng(seed).uniform(offsets[0], seconds, count))
    stages = np.searchsorted(offsets, times, side="right") - 1
    return [
        (names[stage:], time_s - offsets[stage])
        for stage, time_s in zip(stages, times, strict=True)
    ]


def kill_run(project, stages, delay, signal_number=signal.SIGKILL):
    """Send `signal_number` to the run of `project`, `delay` seconds after any of `stages` starts.

    DVC and its stage both get it, as from a scheduler. Return False if the run had finished.
    """
    project.run("askance mend")
    with project.start("dvc repro") as run:
        for line in run.stdout:
            if (stage := _STAGE_START.match(line)) and stage[1] in stages:
                time.sleep(delay)
                break
        with suppress(ProcessLookupError):
            os.killpg(run.pid, signal_number)
        output = run.communicate()[0]
    assert signal_number == signal.SIGKILL or "Traceback" not in output, output
    return run.returncode != 0


def resume_run(project):
    """Run `project` to the end, and return whether DVC's lock files needed repair."""
    repaired = bool(project.run("askance mend").stdout)
    project.run("dvc repro")
    return repaired


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"kills": 20, "seed": 0, "jobs": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(options.jobs) as pool:
        reference, interrupted = (
            Project.create(Path(temporary, name)) for name in ("reference", "interrupted")
        )
        kill_times = sample_kill_times(*time_stages(reference), options.kills, options.seed)

        def compare_resumed(copy, label):
            repaired, is_equal = resume_run(copy), copy.read_outputs() == reference.read_outputs()
            print(
                label, "repaired," * repaired, "identical" if is_equal else "DIFFERENT", flush=True
            )
            shutil.rmtree(copy.directory)
            return is_equal

        # One run receives every kill. After each, a copy of its state is resumed to the end.
        futures = []
        for index, (stages, delay) in enumerate(kill_times):
            assert kill_run(interrupted, stages, delay), (
                "the run ended before its kill: try another seed"
            )
            copy = interrupted.copy(Path(temporary, str(index)))
            futures.append(pool.submit(compare_resumed, copy, f"{delay:.1f} s into {stages[0]}:"))
        sys.exit(not all(future.result() for future in futures))


if __name__ == "__main__":
    main()
