"""Hidden states of a pretrained speech encoder of the Whisper or wav2vec2 family."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoFeatureExtractor

from askance.core.errors import AskanceError
from askance.core.runtime import Runtime
from askance.features.batching import encode_with_retry
from askance.features.pretrained import Checkpoint, LazyLoadMixin

MODEL_TYPES = ("whisper", "wav2vec2", "hubert", "wavlm")
WINDOW_SECONDS = 30  # Whisper has no position embeddings beyond this
_MIN_WINDOW_SECONDS = 0.1  # both families' convolutions need at least 25 ms


class SpeechEncoder(LazyLoadMixin):
    """Runs each window at its own length, and only as far as the deepest selected layer.

    Args:
        checkpoint: The pretrained model.
        layers: The transformer layers whose outputs are pooled, counted from 1.
        runtime: The device and precision.
    """

    def __init__(self, checkpoint: Checkpoint, layers: Sequence[int], runtime: Runtime) -> None:
        if max(layers) > (layer_count := get_layer_count(checkpoint)):
            raise AskanceError(
                f"layers must be from 1 to {layer_count} for {checkpoint.name}; got {list(layers)}"
            )
        self.checkpoint, self.layers, self.runtime = checkpoint, tuple(layers), runtime
        self._is_whisper = checkpoint.load_config().model_type == "whisper"
        self._preprocessor = checkpoint.load(AutoFeatureExtractor)
        self.sample_rate: int = self._preprocessor.sampling_rate

    def compute_moments(self, windows: Sequence[np.ndarray]) -> np.ndarray:
        """Return the frame count, sum and sum of squares of each hidden unit.

        The result is indexed by window, moment, layer and unit. The moments of a clip's windows
        add up, so a clip of any length needs only one window in memory.

        Args:
            windows: Mono audio at `sample_rate`, each at most `WINDOW_SECONDS` long.
        """
        return encode_with_retry(self._compute_batch, windows)

    @cached_property
    def _model(self) -> Any:
        depth = max(self.layers)
        if self._is_whisper:
            options = {"encoder_layers": depth, "decoder_layers": 0}
        else:
            # Without masking the model has no mask embedding, which fine-tuned checkpoints lack.
            options = {"num_hidden_layers": depth, "mask_time_prob": 0, "mask_feature_prob": 0}
        model = self.checkpoint.load_model(dtype=torch.float32, **options)
        return (model.get_encoder() if self._is_whisper else model).to(self.runtime.device)

    @torch.inference_mode()
    def _compute_batch(self, windows: Sequence[np.ndarray]) -> np.ndarray:
        with self.runtime.autocast():
            # One window at a time: wav2vec2 normalises over time, so padding would change it.
            frames = [self._embed_window(window) for window in windows]
            counts = self.runtime.to_device(np.array([len(window) for window in frames]))
            hidden = pad_sequence(frames, batch_first=True)
            mask = torch.arange(hidden.shape[1], device=hidden.device) < counts[:, None]
            run_layers = self._run_whisper if self._is_whisper else self._run_wav2vec2
            states = run_layers(hidden, mask)
        moments = []
        for layer in self.layers:
            # float64, since the variance is later the difference of two large sums.
            values = states[layer - 1].double() * mask[..., None]
            sums, squares = values.sum(dim=1), values.square().sum(dim=1)
            moments.append(torch.stack([counts[:, None].expand_as(sums), sums, squares], dim=1))
        return torch.stack(moments, dim=2).cpu().numpy()

    def _embed_window(self, samples: np.ndarray) -> torch.Tensor:
        """Return the input of the transformer, with one row per frame."""
        missing_count = max(round(_MIN_WINDOW_SECONDS * self.sample_rate) - len(samples), 0)
        options = {"sampling_rate": self.sample_rate, "padding": "do_not_pad"}
        with torch.autocast("cpu", enabled=False):
            padded = np.pad(samples, (0, missing_count))
            prepared = self._preprocessor(padded, return_tensors="np", **options)
        inputs = self.runtime.to_device(prepared[self._preprocessor.model_input_names[0]])
        model = self._model
        if self._is_whisper:
            frames = functional.gelu(model.conv2(functional.gelu(model.conv1(inputs))))[0].T
            return frames + model.embed_positions.weight[: len(frames)]
        projected = model.feature_projection(model.feature_extractor(inputs).transpose(1, 2))
        # HuBERT returns the projection alone, and the others a tuple that starts with it.
        return (projected[0] if isinstance(projected, tuple) else projected)[0]

    def _run_whisper(self, hidden: torch.Tensor, mask: torch.Tensor) -> list[torch.Tensor]:
        """Call the layers directly: the encoder's `forward` requires 30 s, and takes no mask."""
        states = []
        for layer in self._model.layers:
            hidden = layer(hidden, mask[:, None, None, :])
            states.append(hidden)
        return states

    def _run_wav2vec2(self, hidden: torch.Tensor, mask: torch.Tensor) -> list[torch.Tensor]:
        states: list[torch.Tensor] = []

        def record_output(_module: Any, _inputs: Any, output: Any) -> None:
            states.append(output[0] if isinstance(output, tuple) else output)

        with ExitStack() as hooks:
            for layer in self._model.encoder.layers:
                hooks.enter_context(layer.register_forward_hook(record_output))
            self._model.encoder(hidden, attention_mask=mask)
        return states


def get_layer_count(checkpoint: Checkpoint) -> int:
    """Return the number of transformer layers in the speech encoder `checkpoint`."""
    config = checkpoint.load_config()
    if config.model_type not in MODEL_TYPES:
        raise AskanceError(
            f"{checkpoint.name} is not a speech encoder like openai/whisper-base: its model_type "
            f"must be one of {', '.join(MODEL_TYPES)}; got {config.model_type}"
        )
    return config.encoder_layers if config.model_type == "whisper" else config.num_hidden_layers


def pool_moments(moments: np.ndarray) -> np.ndarray:
    """Return each layer's mean and then its SD over time, from `moments` summed over windows."""
    count, total, squares = moments
    mean = total / count
    sd = np.sqrt(np.maximum(squares / count - mean**2, 0))
    return np.concatenate([mean, sd], axis=-1).astype(np.float32)
