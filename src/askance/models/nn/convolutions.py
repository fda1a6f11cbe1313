"""The convolutional baselines of both papers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from askance.core.config.models import ClassicalSettings
from askance.core.runtime import Runtime
from askance.features.batching import round_up
from askance.models.nn.feed_forward import build_feed_forward


@dataclass(frozen=True)
class Windows:
    """The sliding windows of a batch of sequences, concatenated into one matrix."""

    values: Tensor  # one flattened window per row, then padding rows
    rows: Tensor  # the indices of the rows that are not padding
    starts: Tensor  # each sequence's first row

    @classmethod
    def from_sequences(
        cls, table: Tensor, sequences: Sequence[Any], width: int, runtime: Runtime
    ) -> "Windows":
        """Build one window from each step of each sequence.

        Args:
            table: One vector per row. The last row pads windows past the end of a sequence.
            sequences: Row indices into `table`.
            width: The window width in steps.
            runtime: The device and precision.
        """
        lengths = np.array([len(sequence) for sequence in sequences])
        ends, rows = np.cumsum(lengths), np.arange(lengths.sum())
        steps = rows[:, None] + np.arange(width)
        mask = steps < ends.repeat(lengths)[:, None]
        indices = np.full((round_up(len(rows) + 1, 256), width), len(table) - 1)
        indices[: len(rows)][mask] = np.concatenate(sequences)[steps[mask]]
        values = functional.embedding(runtime.to_device(indices), table).flatten(1)
        return cls(values, runtime.to_device(rows), runtime.to_device(ends - lengths))

    def pool_by_bag(self, outputs: Tensor) -> Tensor:
        """Max-pool `outputs`, with one row per window, over each sequence, then apply ReLU."""
        return functional.embedding_bag(self.rows, outputs, self.starts, mode="max").relu()

    def pool_by_scatter(self, outputs: Tensor) -> Tensor:
        """Pool `outputs` as `pool_by_bag` does: slower, but with a deterministic GPU gradient."""
        outputs = outputs[: len(self.rows)]
        sequence_index = torch.bucketize(self.rows, self.starts, right=True) - 1
        zeros = outputs.new_zeros(len(self.starts), outputs.shape[1])
        return zeros.scatter_reduce(0, sequence_index[:, None].expand_as(outputs), outputs, "amax")


class SequenceCnn(nn.Module):
    """Filters of several widths over words, fixations or both, max-pooled and concatenated.

    Args:
        channels: The vector size of each input sequence, by name.
        class_count: The number of output logits.
        settings: The filter count and widths, hidden size and dropout.
    """

    def __init__(
        self, channels: Mapping[str, int], class_count: int, settings: ClassicalSettings
    ) -> None:
        super().__init__()
        filters, widths = settings.filters, settings.widths
        branches = {name: _PooledFilters(size, filters, widths) for name, size in channels.items()}
        self.pooled = nn.ModuleDict(branches)
        sizes = [len(channels) * len(widths) * filters, settings.hidden_size, class_count]
        self.head = build_feed_forward(sizes, settings.dropout)

    def forward(self, sequences: Mapping[str, Windows], item_of_row: Tensor) -> Tensor:
        """Return logits per row from `sequences`. `item_of_row` maps each row to its text."""
        pooled = {name: self.pooled[name](windows) for name, windows in sequences.items()}
        if "text" in pooled:
            pooled["text"] = pooled["text"].index_select(0, item_of_row)
        return self.head(torch.cat(list(pooled.values()), dim=1))


class _PooledFilters(nn.Module):
    def __init__(self, channels: int, filters: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.filters: Any = nn.ModuleList(nn.Linear(width * channels, filters) for width in widths)

    def forward(self, windows: Windows) -> Tensor:
        outputs = [linear(windows.values[:, : linear.in_features]) for linear in self.filters]
        pool = windows.pool_by_scatter if outputs[0].is_cuda else windows.pool_by_bag
        return pool(torch.cat(outputs, dim=1).float())


def build_vector_cnn(size: int, hidden: Sequence[int], outputs: int, dropout: float) -> nn.Module:
    """Return two 1-D convolutions over a text's vector, followed by ReLU layers.

    Args:
        size: The length of the input vector.
        hidden: The sizes of the hidden layers.
        outputs: The number of outputs.
        dropout: The dropout probability before each linear layer.
    """
    channels, width, stride = 8, 5, 2
    convolutions: list[nn.Module] = [nn.Unflatten(1, (1, size))]
    for inputs in (1, channels):
        convolutions += [nn.Conv1d(inputs, channels, width, stride, width // 2), nn.ReLU()]
        size = (size + stride - 1) // stride
    head = build_feed_forward([channels * size, *hidden, outputs], dropout)
    return nn.Sequential(*convolutions, nn.Flatten(), head)
