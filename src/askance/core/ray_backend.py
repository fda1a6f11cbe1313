"""Runs indexed tasks on a Ray cluster that the user has started."""

import logging
import os
import re
import socket
import sys
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ray
from ray import cloudpickle
from ray.exceptions import RayError, RayTaskError

from askance.core import resources
from askance.core.cache import get_cache_root
from askance.core.errors import AskanceError
from askance.core.ray_worker import Worker, get_software_versions
from askance.core.resources import ADDRESS_VARIABLE, CPUS_VARIABLE, GPUS_VARIABLE

_MAX_ATTEMPTS = 4
_CONNECT_TIMEOUT_S = 10
_THREAD_VARIABLES = (CPUS_VARIABLE, "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


@dataclass
class _WorkerPool:
    """Ray actors that each reserve `resources`. Unlike tasks, they can keep a model on a GPU."""

    resources: dict[str, float]
    workers: list[Any] = field(default_factory=list)

    def get_capacity(self) -> int:
        """Return how many workers fit on the live nodes, ignoring other jobs. Raise if none do."""
        required = {name: amount for name, amount in self.resources.items() if amount}
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        ratios = [min(node.get(name, 0) / required[name] for name in required) for node in nodes]
        if capacity := sum(int(ratio + 1e-6) for ratio in ratios):
            return capacity
        amounts = " and ".join(f"{amount:g} {name}" for name, amount in required.items())
        raise AskanceError(
            f"no node of the cluster has {amounts}. Lower {CPUS_VARIABLE} or {GPUS_VARIABLE}"
        )

    def start_worker(self) -> Any:
        """Add a worker and return its handle. Ray schedules it once a node has free resources."""
        cpus, gpus = self.resources["CPU"], self.resources["GPU"]
        self.workers.append(_Actor.options(num_cpus=cpus, num_gpus=gpus).remote())
        return self.workers[-1]

    def stop_workers(self, *workers: Any) -> None:
        """Kill `workers` and remove them from the pool."""
        for worker in workers:
            ray.kill(worker)
            self.workers.remove(worker)


_Actor: Any = ray.remote(Worker)
# Reused across maps, because a new worker takes seconds to import torch.
_pool = _WorkerPool({})


def run_tasks[Output](
    function: Callable[[int], Output], task_count: int, uses_torch: bool
) -> Iterator[tuple[int, Output]]:
    """Yield `(index, function(index))` for each index below `task_count`, in completion order.

    A worker runs one task at a time. If `uses_torch`, it reserves a GPU where the driver has one.
    """
    required = {"CPU": resources.get_task_cpus() or 1, "GPU": _resolve_gpus() if uses_torch else 0}
    _connect_to_cluster()
    if _pool.resources != required:
        _pool.stop_workers(*_pool.workers)
        _pool.resources = required
    for _ in range(min(task_count, _pool.get_capacity()) - len(_pool.workers)):
        _pool.start_worker()
    try:
        # Pickled here, because Ray's own deserialization returns read-only arrays.
        yield from _dispatch_tasks(ray.put(cloudpickle.dumps(function)), task_count)
    except BaseException:
        _pool.stop_workers(*_pool.workers)  # they may still be running tasks
        raise


def _dispatch_tasks(function_ref: Any, task_count: int) -> Iterator[tuple[int, Any]]:
    """Assign each task to a ready worker, and retry the tasks of workers that die.

    Ray's `ActorPool` and `max_task_retries` bind a task to one actor. The task would then wait
    forever if no remaining node had the resources to restart that actor.
    """
    load_arguments = (function_ref, str(Path.cwd()), get_software_versions())
    queue, idle, failure_counts = deque(range(task_count)), deque[Any](), Counter[int | None]()
    # Maps each pending future to its worker and task index. The index is None during startup.
    pending: dict[Any, tuple[Any, int | None]] = {
        worker.load_function.remote(*load_arguments): (worker, None) for worker in _pool.workers
    }
    while task_count:
        while queue and idle:
            worker, next_index = idle.pop(), queue.popleft()
            pending[worker.run_task.remote(next_index)] = (worker, next_index)
        [future], _ = ray.wait(list(pending))
        worker, index = pending.pop(future)
        try:
            output = ray.get(future)
        except RayTaskError as error:
            if isinstance(error.cause, AskanceError | OSError):
                raise error.cause from None
            raise
        except RayError as error:
            failure_counts[index] += 1
            # Between two task completions, each worker may also die once without a task.
            if failure_counts[index] >= _MAX_ATTEMPTS + len(_pool.workers) * (index is None):
                raise AskanceError(
                    f"Ray workers died {failure_counts[index]} times, possibly out of memory. "
                    f"Raise {CPUS_VARIABLE}, so that fewer share a node. Ray's error: {error}"
                ) from None
            if index is not None:
                print("Ray lost a task because its worker died. Retrying it.", file=sys.stderr)
                queue.appendleft(index)
            _pool.stop_workers(worker)
            _pool.get_capacity()  # raises if no remaining node can run a worker
            worker = _pool.start_worker()
            pending[worker.load_function.remote(*load_arguments)] = (worker, None)
            # Idle workers may have died with the same node. Probe them, to save the task's retries.
            pending |= {actor.__ray_ready__.remote(): (actor, None) for actor in idle}
            idle.clear()
            continue
        idle.append(worker)
        if index is not None:
            task_count, failure_counts[None] = task_count - 1, 0
            yield index, output


def _resolve_gpus() -> float:
    import torch

    gpus, has_gpu = resources.get_task_gpus(), torch.cuda.is_available()
    if gpus and not has_gpu:
        raise AskanceError(
            f"{GPUS_VARIABLE} is {gpus:g}, but torch finds no GPU here. Run on a GPU node"
        )
    return float(has_gpu) if gpus is None else gpus


def _connect_to_cluster() -> None:
    if ray.is_initialized():
        return
    address = resources.get_ray_address()
    # Given "auto" or "local", Ray would look for a cluster or start one, open to the network.
    if not (match := re.fullmatch(r"\[?([\w.:-]+?)\]?:(\d{1,5})", address)):
        raise AskanceError(f"{ADDRESS_VARIABLE} must be the head's HOST:PORT; got {address!r}")
    try:  # Ray itself would retry for many minutes
        socket.create_connection((match[1], int(match[2])), _CONNECT_TIMEOUT_S).close()
    except (OSError, OverflowError) as error:
        remedy = f"Start a cluster, or unset {ADDRESS_VARIABLE}"
        raise AskanceError(f"cannot connect to Ray at {address}: {error}. {remedy}") from None
    variables = {
        # A temporary or queued experiment has its own copy of the code.
        "PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[2]), str(Path.cwd())]),
        "ASKANCE_CACHE": str(get_cache_root()),
        ADDRESS_VARIABLE: "",  # a nested map runs within its task
        resources.WORKER_VARIABLE: "1",
        "TQDM_DISABLE": "1",
    } | dict.fromkeys(_THREAD_VARIABLES, str(resources.get_task_cpus()))
    ray.init(address, runtime_env={"env_vars": variables}, logging_level=logging.ERROR)
