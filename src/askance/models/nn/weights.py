"""Conversion between a network's weights and NumPy arrays."""

from collections.abc import Callable

import torch
from torch import nn

from askance.core.cache import Arrays
from askance.core.runtime import Runtime


def get_weights(model: nn.Module) -> Arrays:
    """Return the state dict of `model` as NumPy arrays, which alias the memory of CPU tensors."""
    return {name: value.cpu().numpy() for name, value in model.state_dict().items()}


def load_weights[T: nn.Module](build: Callable[[], T], weights: Arrays, runtime: Runtime) -> T:
    """Return the network from `build` with `weights`, in evaluation mode on `runtime`'s device."""
    # Its random initialisation must not advance the caller's generators.
    with torch.random.fork_rng(["cuda"] if runtime.device == "cuda" else []):
        model = build()
    model.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
    return model.to(runtime.device).eval()
