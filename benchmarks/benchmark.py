"""The interface of a benchmark."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from askance.core.runtime import Runtime

Run = Callable[[Any], Any]


@dataclass(frozen=True)
class Options:
    """The command-line options of a run.

    Attributes:
        data_directory: The directory of real corpora and clips. If None, inputs are generated.
        device: "auto", "cpu" or "cuda".
        random_weights: Whether to initialise models randomly instead of downloading them.
        toy: Whether to use tiny inputs and models, which check only that a benchmark runs.
        scratch_directory: A temporary directory.
    """

    data_directory: Path | None
    device: str
    random_weights: bool
    toy: bool
    scratch_directory: Path


class Benchmark(ABC):
    """A job that askance and a baseline both run, in timed rounds, with the given `options`.

    A round must return its result in host memory, so that all GPU work is timed.

    Attributes:
        description: The inputs and the model, for the report.
        warm_up: The input of an untimed first round, or None for jobs of many minutes.
        rounds: The input of each timed round.
        baseline_fraction: The fraction of a round that the baseline runs, which divides its time.
    """

    description: str
    warm_up: Any = None
    rounds: list[Any]
    baseline_fraction = 1.0

    def __init__(self, options: Options) -> None:
        self.options = options

    @abstractmethod
    def load_askance(self) -> Run:
        """Load what the pipeline would load, and return a function that runs one round."""

    @abstractmethod
    def load_baseline(self) -> Run:
        """Load the published recipe, and return a function that runs one round."""

    @abstractmethod
    def compute_agreement(self, ours: list[Any], baseline: list[Any]) -> dict[str, float]:
        """Return metrics that compare `ours` with `baseline`, each a list of results by round."""

    @abstractmethod
    def check_agreement(self, agreement: dict[str, float]) -> bool:
        """Return whether the metrics in `agreement` show that both compute the same result."""

    def count_flop(self) -> float:
        """Return the FLOP count of the necessary matrix products, without padding or repetition."""
        return 0

    def get_runtime(self) -> "Runtime":
        """Return askance's runtime on the selected device."""
        # Imported lazily, so that torch's memory is not counted in benchmarks that do not use it.
        from askance.core.process import configure_runtime

        return configure_runtime(self.options.device, "auto")

    def get_device(self) -> str:
        """Return the selected device for the baseline, without the tuning in `get_runtime`."""
        from askance.core.runtime import resolve_device

        return resolve_device(self.options.device)

    def get_hardware(self) -> dict[str, str | int]:
        """Return the processor, thread count and precision that the benchmark ran with."""
        return self.get_runtime().get_metadata()

    def measure_matmul_peak(self) -> float:
        """Return the highest FLOP/s of large square matrix products, in askance's precision."""
        import torch

        runtime, rates = self.get_runtime(), []
        for size in (1024, 2048) if runtime.device == "cpu" else (4096, 8192):
            first, second, product = torch.randn(3, size, size).to(runtime.device, runtime.dtype)
            for _ in range(10):
                start = time.perf_counter()
                torch.mm(first, second.T, out=product)[0, 0].item()
                rates.append(2 * size**3 / (time.perf_counter() - start))
        return max(rates)


def compute_cosines(first: Any, second: Any) -> np.ndarray:
    """Return the cosine similarities of `first` and `second` along their last axis."""
    first, second = np.asarray(first, float), np.asarray(second, float)
    norms = np.linalg.norm(first, axis=-1) * np.linalg.norm(second, axis=-1)
    return (first * second).sum(axis=-1) / norms
