"""The Ray address and per-task resources. They are environment variables, so DVC ignores them."""

import math
import os
from contextlib import suppress

from askance.core.errors import AskanceError

ADDRESS_VARIABLE = "ASKANCE_RAY_ADDRESS"
CPUS_VARIABLE = "ASKANCE_TASK_CPUS"
GPUS_VARIABLE = "ASKANCE_TASK_GPUS"
WORKER_VARIABLE = "_ASKANCE_RAY_WORKER"  # internal: the driver sets it for its workers


def get_ray_address() -> str:
    """Return the Ray head's HOST:PORT, or an empty string for a local run."""
    return os.environ.get(ADDRESS_VARIABLE, "").strip()


def get_task_cpus() -> int | None:
    """Return the number of cores per task. The default is 1 on Ray, and locally None for all."""
    if (cpus := _read_number(CPUS_VARIABLE)) is None:
        return 1 if get_ray_address() else None
    if cpus < 1 or not cpus.is_integer():
        raise AskanceError(f"{CPUS_VARIABLE} must be an integer of at least 1; got {cpus:g}")
    return int(cpus)


def get_task_gpus() -> float | None:
    """Return the fraction of a GPU per task, or None if it is not set."""
    if (gpus := _read_number(GPUS_VARIABLE)) is not None and not 0 <= gpus <= 1:
        raise AskanceError(
            f"{GPUS_VARIABLE} must be from 0 to 1, as a task uses one GPU; got {gpus:g}"
        )
    return gpus


def _read_number(variable: str) -> float | None:
    if not (text := os.environ.get(variable, "").strip()):
        return None
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number
    raise AskanceError(f"{variable} must be a finite number; got {text!r}")
