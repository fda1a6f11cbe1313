"""Times askance and the baseline alternately, each in a separate process."""

import os
import resource
import shutil
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from importlib import import_module
from multiprocessing import get_context
from typing import Any

from benchmarks.benchmark import Benchmark, Options, Run

_ARMS = ("ours", "baseline")
_run: Run
_overrides = ExitStack()  # never closed, so they last until the process exits


def run_benchmark(name: str, options: Options) -> dict[str, Any]:
    """Run `benchmarks.<name>` with `options`. Return its times, memory use and agreement."""
    with _start_process() as coordinator:
        return coordinator.submit(_run_rounds, name, options).result()


def _run_rounds(name: str, options: Options) -> dict[str, Any]:
    cache = options.scratch_directory / "cache"
    os.environ["ASKANCE_CACHE"] = str(cache)
    with _start_process() as ours, _start_process() as baseline:
        workers = {"ours": ours, "baseline": baseline}
        # A child inherits its parent's peak memory, so both start before anything large loads.
        for worker in workers.values():
            worker.submit(_get_peak_mb).result()
        module = import_module(f"benchmarks.{name}")
        _override_hub_settings()
        benchmark: Benchmark = module.BENCHMARK(options)
        for arm, worker in workers.items():
            worker.submit(_load_arm, benchmark, arm).result()
        # A shared machine's speed varies, so the peak is the best of trials spread over the run.
        flop = benchmark.count_flop()
        peak = benchmark.measure_matmul_peak() if flop else 0

        seconds: dict[str, list[float]] = {arm: [] for arm in _ARMS}
        results: dict[str, list[Any]] = {arm: [] for arm in _ARMS}
        for round_number, inputs in enumerate(benchmark.rounds, start=1):
            print(f"{name}: round {round_number} of {len(benchmark.rounds)}", file=sys.stderr)
            for arm in _ARMS if round_number % 2 else reversed(_ARMS):
                shutil.rmtree(cache, ignore_errors=True)
                elapsed, result = workers[arm].submit(_time_round, inputs).result()
                seconds[arm].append(elapsed / (1 if arm == "ours" else benchmark.baseline_fraction))
                results[arm].append(result)
            peak = max(peak, benchmark.measure_matmul_peak()) if flop else 0
        memory = {f"{arm}_mb": workers[arm].submit(_get_peak_mb).result() for arm in _ARMS}
        memory |= {f"{arm}_gpu_mb": workers[arm].submit(_get_gpu_mb).result() for arm in _ARMS}

    ours_s, baseline_s = (sum(seconds[arm]) for arm in _ARMS)
    ratios = [slow / fast for fast, slow in zip(*seconds.values(), strict=True)]
    agreement = benchmark.compute_agreement(results["ours"], results["baseline"])
    report = {
        "ours_s": ours_s,
        "baseline_s": baseline_s,
        "ratio": baseline_s / ours_s,
        "lowest_ratio": min(ratios),
        "highest_ratio": max(ratios),
        **memory,
        "inputs": benchmark.description,
        "agreement": agreement,
        "agrees": bool(benchmark.check_agreement(agreement)),
        "hardware": benchmark.get_hardware(),
    }
    if flop:
        report |= {"peak_gflops": peak / 1e9, "share_of_peak": flop / ours_s / peak}
    return report


def _start_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, get_context("spawn"))


def _override_hub_settings() -> None:
    """Apply askance's hub settings to direct calls of transformers, if the benchmark imports it."""
    if "transformers" not in sys.modules:
        return  # the imports below would add torch to the measured memory
    from huggingface_hub import constants

    from askance.features.pretrained import override_hub_settings

    _overrides.enter_context(override_hub_settings())
    # For a baseline that runs in a subprocess, which does not import askance.
    os.environ["HF_HUB_ETAG_TIMEOUT"] = str(constants.HF_HUB_ETAG_TIMEOUT)


def _load_arm(benchmark: Benchmark, arm: str) -> None:
    global _run
    # Standard output is reserved for the report.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    if arm == "baseline":
        _override_hub_settings()
    _run = benchmark.load_askance() if arm == "ours" else benchmark.load_baseline()
    if benchmark.warm_up is not None:
        _run(benchmark.warm_up)


def _time_round(inputs: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = _run(inputs)
    return time.perf_counter() - start, result


def _get_peak_mb() -> float:
    scopes = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    max_rss = max(resource.getrusage(scope).ru_maxrss for scope in scopes)
    return max_rss / (1e6 if sys.platform == "darwin" else 1e3)


def _get_gpu_mb() -> float:
    torch = sys.modules.get("torch")
    return torch.cuda.max_memory_allocated() / 1e6 if torch and torch.cuda.is_initialized() else 0
