"""A BERT-like encoder's layers, run on concatenated texts to avoid computation on padding."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from askance.core.runtime import Runtime
from askance.features.batching import round_up
from askance.models.nn.dropout import Dropout

_TOKEN_MULTIPLE = 32


@dataclass(frozen=True)
class Packing:
    """The layout of a batch's tokens, both concatenated and packed into attention rows.

    Attention needs rows of equal width. Short texts are packed into one row, and masked from each
    other. A few padding tokens follow the last text, and their outputs are unused.
    """

    lengths: np.ndarray
    starts: np.ndarray  # each text's first token, on the host
    first_tokens: Tensor  # the same on the device
    positions: Tensor  # of each token in its text
    slot_of_token: Tensor
    token_of_slot: Tensor
    text_of_slot: Tensor  # by row and column, with -1 for padding

    @classmethod
    def from_lengths(cls, lengths: np.ndarray, runtime: Runtime) -> "Packing":
        """Pack texts of `lengths` tokens by first-fit decreasing, on the device of `runtime`."""
        starts, width = np.cumsum(lengths) - lengths, lengths.max()
        positions = np.arange(lengths.sum()) - starts.repeat(lengths)
        first_slots, filled = np.empty_like(lengths), np.zeros_like(lengths)
        for text in np.argsort(-lengths, kind="stable"):
            row = np.argmax(filled + lengths[text] <= width)
            first_slots[text] = row * width + filled[row]
            filled[row] += lengths[text]
        slots, shape = first_slots.repeat(lengths) + positions, (np.count_nonzero(filled), width)
        tokens, texts = np.zeros(shape, int).ravel(), np.full(shape, -1)
        tokens[slots] = np.arange(len(slots))
        texts.flat[slots] = np.arange(len(lengths)).repeat(lengths)
        padding = (0, round_up(len(slots), _TOKEN_MULTIPLE) - len(slots))
        arrays = (starts, np.pad(positions, padding), np.pad(slots, padding), tokens, texts)
        return cls(lengths, starts, *map(runtime.to_device, arrays))

    def join(self, texts: Sequence[Tensor]) -> Tensor:
        """Concatenate the per-token tensors of `texts`, and append the padding."""
        padding = len(self.positions) - self.lengths.sum()
        return torch.cat([*texts, texts[0].new_zeros(padding, *texts[0].shape[1:])])

    def split(self, tokens: Tensor) -> Sequence[Tensor]:
        """Split the concatenated `tokens` into one tensor per text, without the padding."""
        return tokens[: self.lengths.sum()].split(self.lengths.tolist())

    def to_rows(self, tokens: Tensor) -> Tensor:
        """Rearrange the concatenated `tokens` into attention rows."""
        return tokens.index_select(0, self.token_of_slot).unflatten(0, self.text_of_slot.shape)

    def to_tokens(self, rows: Tensor) -> Tensor:
        """Rearrange attention `rows` into concatenated tokens."""
        return rows.flatten(0, 1).index_select(0, self.slot_of_token)


class Layers(nn.Module):
    """Consecutive `layers` of an encoder, preceded by its `embeddings` unless that is None."""

    def __init__(self, embeddings: Any, layers: Sequence[nn.Module]) -> None:
        super().__init__()
        self.embeddings = embeddings
        self.layers = nn.ModuleList(layers)
        for name, module in list(self.named_modules()):
            if isinstance(module, nn.Dropout):
                self.set_submodule(name, Dropout(module.p).train(module.training))

    def forward(
        self, inputs: Tensor, packing: Packing, *, first_tokens_only: bool = False
    ) -> Tensor:
        """Return the hidden states of the last layer.

        Args:
            inputs: Concatenated token ids if there are embeddings, or else hidden states.
            packing: The layout of `inputs`.
            first_tokens_only: Whether to return only each text's first token.
        """
        hidden = inputs if self.embeddings is None else self._embed_tokens(inputs, packing)
        texts = packing.text_of_slot[:, None]
        mask = torch.where(texts[..., None] == texts[..., None, :], 0.0, -torch.inf)
        for layer in self.layers[:-1]:
            hidden = _run_output(layer, _run_attention(layer, hidden, packing, mask), hidden)
        # After attention, the last layer is token-wise, so 75% of its work can skip unused tokens.
        index = packing.first_tokens if first_tokens_only else slice(None)
        if not self.layers:
            return hidden[index]
        last = self.layers[-1]
        return _run_output(last, _run_attention(last, hidden, packing, mask)[index], hidden[index])

    def _embed_tokens(self, ids: Tensor, packing: Packing) -> Tensor:
        # RoBERTa counts positions from just after its padding token's id.
        positions = packing.positions + getattr(self.embeddings, "padding_idx", -1) + 1
        return self.embeddings(input_ids=ids[:, None], position_ids=positions[:, None])[:, 0]


def _run_attention(layer: Any, hidden: Tensor, packing: Packing, mask: Tensor) -> Tensor:
    """Compute attention explicitly: torch has no fused CPU kernel for it with dropout."""
    attention = layer.attention.self
    heads = (attention.num_attention_heads, attention.attention_head_size)
    query, key, value = (
        packing.to_rows(project(hidden)).unflatten(2, heads).transpose(1, 2)
        for project in (attention.query, attention.key, attention.value)
    )
    scores = torch.add(mask.to(query.dtype), query @ key.mT, alpha=heads[1] ** -0.5)
    attended = attention.dropout(scores.softmax(dim=-1)) @ value
    return packing.to_tokens(attended.transpose(1, 2).flatten(2))


def _run_output(layer: Any, attended: Tensor, hidden: Tensor) -> Tensor:
    """Apply the attention output projection and the feed-forward block of `layer`."""
    hidden = layer.attention.output(attended, hidden)
    return layer.output(layer.intermediate(hidden), hidden)


def add_adapters(layers: Layers, size: int) -> Layers:
    """Freeze `layers`, and add an adapter with `size` hidden units to each feed-forward block.

    These bottleneck adapters fine-tune an encoder while its pretrained weights stay frozen.
    """
    layers.requires_grad_(False)
    for layer in layers.layers:
        dense = layer.get_submodule("output.dense")
        adapted = nn.Sequential(dense, _Adapter(dense.get_parameter("bias").numel(), size))
        layer.set_submodule("output.dense", adapted)
    return layers


class _Adapter(nn.Module):
    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.down, self.up = nn.Linear(width, size), nn.Linear(size, width)
        # Zeros initialise the adapter as the identity.
        nn.init.zeros_(self.up.weight)
        nn.init.zeros_(self.up.bias)

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        return hidden + self.up(self.down(hidden).relu())
