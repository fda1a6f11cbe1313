"""The device and precision that models run in."""

import os
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, astuple, dataclass
from typing import Any

import numpy as np
import torch

from askance.core.errors import AskanceError
from askance.core.process import configure_runtime
from askance.core.resources import GPUS_VARIABLE, WORKER_VARIABLE


def resolve_device(device: str) -> str:
    """Return "cpu" or "cuda" for `device`. "auto" is "cuda" if torch finds a GPU."""
    if device not in ("auto", "cpu", "cuda"):
        raise AskanceError(f"device must be auto, cpu or cuda; got {device!r}")
    return "cuda" if device == "cuda" or (device == "auto" and torch.cuda.is_available()) else "cpu"


@dataclass(frozen=True)
class Runtime:
    """The hardware and precision, which affect floating-point results and so every cache key.

    Attributes:
        device: "cpu" or "cuda".
        precision: "fp32" or "bf16".
        processor: The GPU's name, or the CPU's name and instruction set.
        threads: The number of torch's intra-op threads.
    """

    device: str
    precision: str
    processor: str
    threads: int

    @classmethod
    def select(cls, device: str = "auto", precision: str = "auto") -> "Runtime":
        """Return the runtime for this machine, without changing any setting of the process.

        Args:
            device: "cpu", "cuda", or "auto" for a GPU if there is one.
            precision: "fp32", "bf16", or "auto" for bf16 if the processor supports it natively.

        Raises:
            AskanceError: If a value is unknown, or the hardware does not support it.
        """
        device = resolve_device(device)
        if precision not in ("auto", "fp32", "bf16"):
            raise AskanceError(f"precision must be auto, fp32 or bf16; got {precision!r}")
        if device == "cpu":
            features = torch.cpu.get_capabilities()
            kernels = torch.backends.cpu.get_cpu_capability()
            # Without these instructions bf16 is emulated, several times slower than fp32.
            has_bf16 = kernels == "AVX512" and any(map(features.get, ("amx_bf16", "avx512_bf16")))
            processor = f"{features.get('cpu_name') or platform.machine()} ({kernels})"
        elif torch.cuda.is_available():
            has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
            processor = torch.cuda.get_device_name()
        else:
            raise AskanceError("device is cuda, but torch finds no GPU. Set it to auto or cpu")
        if precision == "auto":
            precision = "bf16" if has_bf16 else "fp32"
        elif precision == "bf16" and not has_bf16:
            raise AskanceError(f"precision is bf16, but {processor} lacks it. Use auto or fp32")
        return cls(device, precision, processor, torch.get_num_threads())

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_runtime, astuple(self)

    @property
    def dtype(self) -> torch.dtype:
        """The torch dtype of `precision`."""
        return torch.bfloat16 if self.precision == "bf16" else torch.float32

    def to_device(self, array: np.ndarray) -> torch.Tensor:
        """Return `array` as a tensor on the device. A copy to a GPU is asynchronous."""
        tensor = torch.from_numpy(array)
        return tensor if self.device == "cpu" else tensor.pin_memory().cuda(non_blocking=True)

    def autocast(self) -> torch.autocast:
        """Return a context manager that enables mixed precision if `precision` is bf16."""
        return torch.autocast(self.device, torch.bfloat16, enabled=self.precision == "bf16")

    @contextmanager
    def activate(self) -> Iterator[None]:
        """On a GPU, disable TF32 and cuDNN attention within the block, then restore both.

        The flags are process-wide, so they also apply to other threads while the block runs.
        """
        with ExitStack() as stack:
            if self.device == "cuda":
                matmul = torch.backends.cuda.matmul
                stack.callback(set_cudnn_flags, *set_cudnn_flags())
                stack.callback(setattr, matmul, "fp32_precision", matmul.fp32_precision)
                matmul.fp32_precision = "ieee"  # the caller may have enabled TF32
            yield

    @contextmanager
    def use_deterministic_algorithms(self) -> Iterator[None]:
        """On a GPU, sum gradients in a fixed order within the block, so that fits reproduce."""
        with ExitStack() as stack:
            if self.device == "cuda":
                flags: Any = torch.utils.deterministic
                mode, fill = torch.get_deterministic_debug_mode(), flags.fill_uninitialized_memory
                stack.callback(torch.set_deterministic_debug_mode, mode)
                stack.callback(setattr, flags, "fill_uninitialized_memory", fill)
                torch.set_deterministic_debug_mode("error")
                flags.fill_uninitialized_memory = False
            yield

    def get_metadata(self) -> dict[str, str | int]:
        """Return the fields as a JSON-serializable dictionary."""
        return asdict(self)


def set_cudnn_flags(conv: str = "ieee", rnn: str = "ieee", sdp: bool = False) -> tuple[Any, ...]:
    """Set cuDNN's process-wide flags, and return their previous values in the same order.

    Args:
        conv: The fp32 mode of convolutions. torch's default, "tf32", rounds the factors
            of each product to 11 bits.
        rnn: The fp32 mode of recurrent layers.
        sdp: Whether to use cuDNN's attention kernel. It builds a plan for each input shape,
            which takes longer than a batch.
    """
    cudnn: Any = torch.backends.cudnn
    cuda = torch.backends.cuda
    previous = cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision, cuda.cudnn_sdp_enabled()
    cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision = conv, rnn
    cuda.enable_cudnn_sdp(sdp)
    return previous


def _restore_runtime(device: str, precision: str, processor: str, threads: int) -> Runtime:
    """Unpickle a runtime. A Ray worker is configured like its driver; no other process changes.

    Another `processor` is an error, since its results would be cached under the driver's key.
    """
    node = platform.node()
    if device == "cuda" and not torch.cuda.is_available():
        raise AskanceError(f"a task on the node {node} has no GPU. Set {GPUS_VARIABLE} above 0")
    local = (configure_runtime if WORKER_VARIABLE in os.environ else Runtime.select)(device, "auto")
    if local.processor != processor:
        raise AskanceError(
            f"the node {node} has {local.processor}, but the driver has {processor}. Results would "
            "depend on where each task ran, so use nodes with identical processors"
        )
    return Runtime(device, precision, processor, threads)
