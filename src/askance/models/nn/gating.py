"""Collaborative gating, as in Predict and Use."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from askance.core.config.models import FusionSettings
from askance.core.runtime import Runtime
from askance.models.nn.dropout import Dropout
from askance.models.nn.feed_forward import build_feed_forward
from askance.models.training import BatchSource, get_item_rows


class CollaborativeGating(nn.Module):
    """Gates each modality by its relation to every other stream, then classifies them jointly.

    Args:
        sizes: The vector size of each stream, by name.
        modalities: The streams that reach the head. Any other is a context, which only affects the
            gates.
        class_count: The number of output logits.
        settings: The layer sizes, gate function and dropout.
    """

    def __init__(
        self,
        sizes: Mapping[str, int],
        modalities: Sequence[str],
        class_count: int,
        settings: FusionSettings,
    ) -> None:
        super().__init__()
        shared = settings.shared_size
        self.modalities = tuple(modalities)
        self.projections = nn.ModuleDict()
        for stream, size in sizes.items():
            layers = [Dropout(settings.input_dropout), nn.Linear(size, shared), nn.ReLU()]
            self.projections[stream] = nn.Sequential(*layers, nn.BatchNorm1d(shared))
        # W1 [h_i; h_j] is split in two, so that the product is per stream, not per pair.
        self.own = nn.Linear(shared, settings.projection_size)
        self.other = nn.Linear(shared, settings.projection_size, bias=False)
        self.attend = nn.Linear(settings.projection_size, shared)
        self.gate = nn.Sigmoid() if settings.gate == "sigmoid" else nn.Softmax(dim=-1)
        head = [len(modalities) * shared, 3 * shared, 2 * shared, 512, 128, class_count]
        self.head = build_feed_forward(head, settings.dropout)
        self._test_dropout = settings.test_dropout

    def train(self, mode: bool = True) -> Self:
        """Set the training `mode`. With `test_dropout`, dropout stays on during evaluation."""
        super().train(mode)
        for module in self.modules():
            if isinstance(module, Dropout):
                module.train(mode or self._test_dropout)
        return self

    def forward(
        self, by_item: Mapping[str, Tensor], by_row: Mapping[str, Tensor], item_of_row: Tensor
    ) -> Tensor:
        """Return the logits of each row.

        Args:
            by_item: The streams with one vector per item.
            by_row: The streams with one vector per row.
            item_of_row: The item index of each row.
        """
        hidden = {
            stream: self.projections[stream](values).index_select(0, item_of_row)
            for stream, values in by_item.items()
        } | {stream: self.projections[stream](values) for stream, values in by_row.items()}
        partner_terms = {stream: self.other(values) for stream, values in hidden.items()}
        gated = []
        for modality in self.modalities:
            partners = [stream for stream in hidden if stream != modality] or [modality]
            pairs = self.own(hidden[modality]) + torch.stack([partner_terms[p] for p in partners])
            gated.append(hidden[modality] * self.gate(self.attend(self.gate(pairs).sum(dim=0))))
        return self.head(torch.cat(gated, dim=1))


def build_fusion_batches(
    by_item: Mapping[str, np.ndarray],
    by_row: Mapping[str, np.ndarray],
    row_counts: np.ndarray,
    targets: np.ndarray,
    runtime: Runtime,
) -> BatchSource:
    """Return the batches of `CollaborativeGating`.

    Args:
        by_item: The streams with one vector per item.
        by_row: The streams with one vector per row. If there are none, each item is one row.
        row_counts: The number of rows of each item.
        targets: The class indices, per item or per row.
        runtime: The device and precision.
    """
    row_counts, to_device = row_counts if by_row else np.ones_like(row_counts), runtime.to_device
    tensors = {name: to_device(values) for name, values in {**by_item, **by_row}.items()}

    def get_inputs(items: np.ndarray) -> tuple[Any, ...]:
        indices, rows = to_device(items), to_device(get_item_rows(items, row_counts))
        return (
            {name: tensors[name].index_select(0, indices) for name in by_item},
            {name: tensors[name].index_select(0, rows) for name in by_row},
            to_device(np.arange(len(items)).repeat(row_counts[items])),
        )

    return BatchSource(get_inputs, targets, row_counts)
