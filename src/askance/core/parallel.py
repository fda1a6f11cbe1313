"""A parallel map over independent inputs, on threads or on a Ray cluster."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

from joblib import cpu_count
from threadpoolctl import threadpool_limits

from askance.core.errors import AskanceError
from askance.core.progress import show_progress
from askance.core.resources import ADDRESS_VARIABLE, get_ray_address, get_task_cpus

# Limits memory: each thread holds one clip's frames or audio.
_MAX_THREADS = 8
_INPUTS_PER_THREAD = 4


def parallel_map[Input, Output](
    function: Callable[[Input], Output],
    inputs: Sequence[Input],
    description: str,
    *,
    threaded: bool = False,
    uses_torch: bool = True,
) -> list[Output]:
    """Apply `function` to each of `inputs`, and return the outputs in input order.

    Args:
        function: If `ASKANCE_RAY_ADDRESS` is set, each worker runs a pickled copy, so the caller
            sees only its return values and none of its mutations.
        inputs: One argument for each call.
        description: The label of the progress bar.
        threaded: Whether to use a thread pool. Never set it for training: torch already uses the
            task's cores, and its random state is global.
        uses_torch: Whether a Ray task reserves a GPU, if there is one.
    """
    if not get_ray_address() or len(inputs) < 2:
        outputs = _map_locally(function, inputs, threaded)
        return list(show_progress(outputs, description, len(inputs)))
    if find_spec("ray") is None:
        raise AskanceError(f'{ADDRESS_VARIABLE} needs an extra: pip install "askance[ray]"')
    from askance.core.ray_backend import run_tasks

    chunk_size = _INPUTS_PER_THREAD * get_thread_count() if threaded else 1
    starts = range(0, len(inputs), chunk_size)

    def map_chunk(index: int) -> list[Output]:
        chunk = inputs[starts[index] : starts[index] + chunk_size]
        return list(_map_locally(function, chunk, threaded))

    completed = run_tasks(map_chunk, len(starts), uses_torch)
    chunks = dict(show_progress(completed, description, len(starts)))
    return [output for index in range(len(starts)) for output in chunks[index]]


def get_thread_count() -> int:
    """Return a threaded map's pool size. The default respects CPU affinity and cgroup quotas."""
    return get_task_cpus() or min(cpu_count(), _MAX_THREADS)


def _map_locally[Input, Output](
    function: Callable[[Input], Output], inputs: Sequence[Input], threaded: bool
) -> Iterator[Output]:
    if not threaded:
        yield from map(function, inputs)
        return
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(get_thread_count()) as pool:
        yield from pool.map(function, inputs)
