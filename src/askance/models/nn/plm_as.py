"""PLM-AS: an encoder's last layer, read by a GRU in the order of a reader's fixations."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from scipy.special import log_softmax, logsumexp
from torch import Tensor, nn

from askance.core.runtime import Runtime
from askance.models.nn.layers import Layers, Packing
from askance.models.nn.scanpath_gru import ScanpathGru, Scanpaths
from askance.models.training import BatchSource, compute_default_losses


class PlmAs(nn.Module):
    """The PLM-AS network, and its text-only and multitask variants.

    Args:
        encoder: The trainable layers of the encoder.
        width: The hidden size of the encoder.
        class_count: The number of output logits.
        dropout: The dropout probability before the classifier.
        use_scanpaths: Whether to classify the GRU's final state, or else the first token.
        measure_count: The number of gaze measures that follow the logits in the output.
    """

    def __init__(
        self,
        encoder: Layers,
        width: int,
        class_count: int,
        dropout: float,
        *,
        use_scanpaths: bool,
        measure_count: int = 0,
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.classifier = nn.Sequential(nn.Dropout(dropout), nn.Linear(width, class_count))
        self.reader = ScanpathGru(width) if use_scanpaths else None
        # Forked, so that this head does not change the random numbers of the rest of the fit.
        with torch.random.fork_rng(devices=[]):
            self.measures = nn.Linear(width, measure_count) if measure_count else None

    def forward(
        self, inputs: Tensor, packing: Packing, scanpaths: Scanpaths | None = None
    ) -> Tensor:
        """Return one output row per path in `scanpaths`, or per text for a model without a GRU.

        `inputs` and `packing` are the arguments of `Layers.forward`.
        """
        hidden = self.encoder(inputs, packing, first_tokens_only=self.reader is None)
        state = hidden if self.reader is None else self.reader(hidden, scanpaths)
        logits = self.classifier(state)
        return logits if self.measures is None else torch.cat([logits, self.measures(state)], dim=1)


def build_plm_as_batches(
    encoder_inputs: Callable[[np.ndarray], tuple[Tensor, Packing]],
    lengths: np.ndarray,
    paths: Sequence[Sequence[np.ndarray]],
    targets: np.ndarray,
    runtime: Runtime,
) -> BatchSource:
    """Return the batches of `PlmAs`.

    Args:
        encoder_inputs: Maps item indices to the arguments of the encoder.
        lengths: The token count of each item.
        paths: The token scanpaths of each item. Empty for a model without a GRU.
        targets: The targets, per item or per row.
        runtime: The device and precision.
    """
    row_counts = np.array(list(map(len, paths))) if paths else np.ones_like(lengths)

    def get_inputs(items: np.ndarray) -> tuple[Any, ...]:
        tokens, packing = encoder_inputs(items)
        if not paths:
            return tokens, packing
        batch = [path for item in items for path in paths[item]]
        starts = packing.starts.repeat(row_counts[items])
        return tokens, packing, Scanpaths.pack(batch, starts, runtime)

    return BatchSource(get_inputs, targets, row_counts, lengths)


def compute_multitask_losses(gaze_weight: float, outputs: Tensor, targets: Tensor) -> Tensor:
    """Return each row's classification loss plus its weighted gaze regression loss.

    Args:
        gaze_weight: The weight of the regression loss.
        outputs: The logits, followed by the predicted measures.
        targets: The class index, followed by the recorded measures, which are NaN if missing.
    """
    count = targets.shape[1] - 1
    logits, measures, recorded = outputs[:, :-count], outputs[:, -count:], targets[:, 1:]
    recorded = recorded.where(recorded.isfinite(), measures.detach())
    class_losses = compute_default_losses(logits, targets[:, 0].long())
    return class_losses + gaze_weight * compute_default_losses(measures, recorded)


def pool_sample_logits(logits: np.ndarray, count: int) -> np.ndarray:
    """Average the probabilities of each item's `count` rows of `logits`, and return logits."""
    return logsumexp(log_softmax(logits, axis=1).reshape(-1, count, logits.shape[1]), axis=1)
