"""The input format of the scanpath generator.

A text is laid out in slots: one before its first word, one for each word, and one after the last.
A scanpath starts in the first slot, and a jump to the last ends it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from askance.core.runtime import Runtime
from askance.models.training import BatchSource, get_item_rows

SHAPE_SIZE = 8
TYPICAL_LOG_MS = math.log(200)
_TYPICAL_FIXATION_COUNT = 25  # scales a scanpath's loss to about 1 per fixation


@dataclass(frozen=True)
class Scanpath:
    """The word index (`words`) and duration (`durations_ms`) of each fixation, in order."""

    words: np.ndarray
    durations_ms: np.ndarray


def build_slots(words: Sequence[str], vectors: np.ndarray, corpus: np.ndarray) -> np.ndarray:
    """Return one feature row per slot: word length, position, corpus and word vector.

    Args:
        words: The words of one text.
        vectors: One vector per word.
        corpus: A one-hot vector for the corpus whose readers are modelled.
    """
    count = len(words)
    lengths, slot = np.array([0, *map(len, words), 0]), np.arange(count + 2)
    shape = [
        np.log1p(lengths),
        np.minimum(lengths, 20) / 10,
        slot / (count + 1),
        np.exp(-slot / 3),
        np.exp(-slot[::-1] / 3),
        np.full(count + 2, math.log(count) - 3),
        slot == 0,
        slot > count,
    ]
    corpora, padded = np.tile(corpus, (count + 2, 1)), np.pad(vectors, ((1, 1), (0, 0)))
    return np.hstack([np.stack(shape, 1), corpora, padded]).astype(np.float32)


@dataclass(frozen=True)
class GeneratorBatch:
    """A padded batch of texts, and the text index of each row."""

    slots: torch.Tensor
    text_of_row: torch.Tensor
    last_slots: torch.Tensor  # by row

    @classmethod
    def from_slots(
        cls, texts: Sequence[np.ndarray], row_counts: np.ndarray, runtime: Runtime
    ) -> Self:
        """Batch `texts`, from `build_slots`, with `row_counts` rows each, on `runtime`'s device."""
        slots = pad_sequence([runtime.to_device(text) for text in texts], batch_first=True)
        text_of_row = np.arange(len(texts)).repeat(row_counts)
        last_slots = np.array([len(text) - 1 for text in texts])[text_of_row]
        return cls(slots, runtime.to_device(text_of_row), runtime.to_device(last_slots))


def build_steps(paths: Sequence[Scanpath], last_slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the slots and centred log durations by row and step, both padded with 0.

    Args:
        paths: One scanpath per row.
        last_slots: The index of the final slot of each row's text.
    """
    slots = np.zeros((len(paths), max(len(path.words) for path in paths) + 2), int)
    log_ms = np.zeros(slots.shape, np.float32)
    for row, path in enumerate(paths):
        end = len(path.words) + 1
        slots[row, 1:end], slots[row, end] = path.words + 1, last_slots[row]
        log_ms[row, 1:end] = np.log(path.durations_ms.clip(1)) - TYPICAL_LOG_MS
    return slots, log_ms


def build_generator_batches(
    slots: Sequence[np.ndarray], paths: Sequence[Scanpath], row_counts: np.ndarray, runtime: Runtime
) -> BatchSource:
    """Return the batches of `ScanpathGenerator`.

    Args:
        slots: The output of `build_slots` for each text.
        paths: The scanpaths, grouped by text.
        row_counts: The number of scanpaths of each text.
        runtime: The device and precision.
    """
    lengths = np.array([len(text) for text in slots])

    def get_inputs(items: np.ndarray) -> tuple[Any, ...]:
        counts, rows = row_counts[items], get_item_rows(items, row_counts)
        steps = build_steps([paths[row] for row in rows], (lengths[items] - 1).repeat(counts))
        batch = GeneratorBatch.from_slots([slots[item] for item in items], counts, runtime)
        return batch, *map(runtime.to_device, steps)

    def compute_losses(likelihoods: torch.Tensor, _: torch.Tensor) -> torch.Tensor:
        return -likelihoods.sum(dim=1) / _TYPICAL_FIXATION_COUNT

    return BatchSource(get_inputs, np.zeros(len(slots)), row_counts, lengths, compute_losses)
