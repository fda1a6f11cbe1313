"""Process-wide setup and exit handling, for stages, commands, benchmarks and Ray workers.

Library code must not call these functions. Heavy imports are deferred, so that a program can enter
`run_program` first.
"""

import atexit
import ctypes
import gc
import platform
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from askance.core.errors import exit_on_error
from askance.core.resources import get_task_cpus

if TYPE_CHECKING:
    from askance.core.runtime import Runtime

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h


@contextmanager
def run_program() -> Iterator[None]:
    """Wrap a program's imports and work, in the main thread.

    An `AskanceError` or `OSError` prints one message and exits with status 1. Ctrl-C prints nothing
    and exits with status 130.
    """
    is_interrupted = False
    # At the default threshold, collections during torch's imports take a second.
    gc.set_threshold(50_000)

    def handle_interrupt(*_: object) -> None:
        nonlocal is_interrupted
        is_interrupted = True
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, handle_interrupt)
    with exit_on_error():
        try:
            yield
        finally:
            if signal.getsignal(signal.SIGINT) is handle_interrupt:
                # This runs before earlier exit handlers, in which Ctrl-C would print a traceback.
                atexit.register(signal.signal, signal.SIGINT, signal.SIG_DFL)
            if is_interrupted:  # an extension module may have turned it into an ImportError
                raise KeyboardInterrupt


def configure_runtime(device: str, precision: str) -> "Runtime":
    """Return `Runtime.select(device, precision)`, and tune this process for it permanently.

    This sets the thread counts of torch and BLAS from `ASKANCE_TASK_CPUS`. On a CPU it also tunes
    glibc's allocator. On a GPU it disables cuDNN's TF32 and attention kernels.
    """
    import scipy.linalg  # noqa: F401  # threadpoolctl limits only a BLAS that is already loaded
    import torch
    from threadpoolctl import threadpool_limits

    from askance.core.runtime import Runtime, set_cudnn_flags

    if cpu_count := get_task_cpus():
        torch.set_num_threads(cpu_count)
        threadpool_limits(cpu_count, "blas")
    runtime = Runtime.select(device, precision)
    if runtime.device == "cuda":
        set_cudnn_flags()
    elif platform.libc_ver()[0] == "glibc":
        # By default glibc unmaps large freed blocks, so each step would page-fault on them again.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)
    return runtime
