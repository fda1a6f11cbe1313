"""A pretrained ResNet's pool5, averaged over frames.

The network is fused so that each convolution is one pass over memory.
"""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from askance.core.errors import AskanceError
from askance.core.runtime import Runtime
from askance.features.batching import encode_with_retry
from askance.features.pretrained import Checkpoint, LazyLoadMixin


class FrameEncoder(LazyLoadMixin):
    """Runs the ResNet `checkpoint` on the device and in the precision of `runtime`."""

    def __init__(self, checkpoint: Checkpoint, runtime: Runtime) -> None:
        config = checkpoint.load_config()
        if config.model_type != "resnet" or config.hidden_act != "relu":
            actual = f"{config.model_type}, hidden_act {getattr(config, 'hidden_act', None)}"
            expected = "a ResNet with relu, like microsoft/resnet-50"
            raise AskanceError(f"{checkpoint.name} is not {expected}; got {actual}")
        self._checkpoint, self._runtime = checkpoint, runtime

    def encode_frames(self, pixels: np.ndarray) -> np.ndarray:
        """Return the mean vector of preprocessed `pixels`, shaped (frame, channel, row, column)."""
        return encode_with_retry(self._encode_batch, pixels).mean(axis=0)

    @torch.inference_mode()
    def _encode_batch(self, pixels: np.ndarray) -> np.ndarray:
        return self._model(self._runtime.to_device(pixels)).cpu().numpy()

    @cached_property
    def _model(self) -> nn.Module:
        model = self._checkpoint.load_model(dtype=torch.float32)
        return FusedResNet(model, self._runtime.dtype).to(self._runtime.device)


class FusedResNet(nn.Module):
    """The transformers ResNet `model`, in `dtype` from its second block on."""

    def __init__(self, model: Any, dtype: torch.dtype) -> None:
        super().__init__()
        first, *blocks = (_Block(block) for stage in model.encoder.stages for block in stage.layers)
        stem = _Convolution(model.embedder.embedder, relu=True)
        # In bf16 these first layers would cause 90% of a pretrained network's rounding error.
        self.fp32_layers = nn.Sequential(stem, model.embedder.pooler, first)
        self.blocks, self._dtype = nn.Sequential(*blocks).to(dtype), dtype

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        """Return the pooled float32 output for `pixels`, shaped (frame, channel, row, column)."""
        hidden = self.fp32_layers(pixels.contiguous(memory_format=torch.channels_last))
        return self.blocks(hidden.to(self._dtype)).mean(dim=(2, 3), dtype=torch.float32)


class _Block(nn.Module):
    def __init__(self, block: Any) -> None:
        super().__init__()
        *first, last = (_Convolution(layer, relu=True) for layer in block.layer)
        self.first, self.last = nn.Sequential(*first), last
        is_identity = isinstance(block.shortcut, nn.Identity)
        self.shortcut = block.shortcut if is_identity else _Convolution(block.shortcut, relu=False)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.last(self.first(inputs), self.shortcut(inputs))


class _Convolution(nn.Module):
    """A convolution, its batch norm, an optional shortcut addition and an optional ReLU."""

    def __init__(self, layer: Any, *, relu: bool) -> None:
        super().__init__()
        self.conv = fuse_conv_bn_eval(layer.convolution, layer.normalization)
        self.conv.weight.data = self.conv.weight.contiguous(memory_format=torch.channels_last)
        self._relu, self._packed = relu, None
        self._is_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")

    def forward(self, inputs: torch.Tensor, shortcut: torch.Tensor | None = None) -> torch.Tensor:
        if inputs.is_cpu and self._is_x86:
            return self._run_onednn(inputs, shortcut)
        outputs = self.conv(inputs) if shortcut is None else self.conv(inputs).add_(shortcut)
        return outputs.relu_() if self._relu else outputs

    def _run_onednn(self, inputs: torch.Tensor, shortcut: torch.Tensor | None) -> torch.Tensor:
        """Call the oneDNN operators that `torch.compile` would select, without a compiler."""
        conv, onednn = self.conv, torch.ops.mkldnn
        geometry = (conv.padding, conv.stride, conv.dilation, conv.groups)
        if self._packed is None:
            self._packed = onednn._reorder_convolution_weight(conv.weight, *geometry, inputs.shape)
        convolution = (inputs, self._packed, conv.bias, *geometry)
        activation: Any = ("relu" if self._relu else "none", [], "")
        if shortcut is None:
            return onednn._convolution_pointwise(*convolution, *activation)
        return onednn._convolution_pointwise_.binary(shortcut, *convolution, "add", 1, *activation)
