"""A stack of ReLU layers: the gaze predictor, and the head of the fusion model."""

from collections.abc import Sequence
from itertools import pairwise

from torch import nn

from askance.models.nn.dropout import Dropout


def build_feed_forward(sizes: Sequence[int], dropout: float) -> nn.Sequential:
    """Return linear layers with ReLU between them.

    Args:
        sizes: The input size, the hidden sizes and the output size.
        dropout: The dropout probability before each linear layer.
    """
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes):
        layers += [Dropout(dropout), nn.Linear(inputs, outputs), nn.ReLU()]
    return nn.Sequential(*layers[:-1])
