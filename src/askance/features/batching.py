"""Batching for encoders: length buckets, padding, out-of-memory retry and deduplication."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch

from askance.core.cache import ArrayCache
from askance.core.errors import AskanceError
from askance.core.parallel import parallel_map

_TOKENS_PER_BATCH = 2048
_LENGTH_RATIO = 1.15


def batch_by_length(lengths: Sequence[int]) -> list[list[int]]:
    """Group the indices of `lengths` (in tokens or frames) into batches, longest first.

    The bucket boundaries are fixed, so an additional input changes only its bucket's batches.
    """
    buckets = defaultdict(list)
    for index, length in enumerate(lengths):
        buckets[math.ceil(math.log(length, _LENGTH_RATIO))].append(index)
    batches = []
    for bucket, indices in sorted(buckets.items(), reverse=True):
        size = max(1, int(_TOKENS_PER_BATCH / _LENGTH_RATIO**bucket))
        batches += [indices[start : start + size] for start in range(0, len(indices), size)]
    return batches


def pad_sequences(sequences: Sequence[Sequence[int]], value: int) -> tuple[np.ndarray, np.ndarray]:
    """Stack `sequences`, padded with `value`, and return a mask that is false at the padding."""
    lengths = np.array([len(sequence) for sequence in sequences])
    mask = np.arange(lengths.max()) < lengths[:, None]
    padded = np.full(mask.shape, value)
    padded[mask] = np.concatenate(sequences)
    return padded, mask


def round_up(rows: int, multiple: int) -> int:
    """Round the count `rows` up to a multiple of `multiple`, to limit distinct shapes.

    On a CPU, a kernel is compiled and cached for each shape of matrix product, at 1 to 3 MB each.
    """
    return math.ceil(rows / multiple) * multiple


def encode_with_retry(encode: Callable[[Any], np.ndarray], batch: Any) -> np.ndarray:
    """Return `encode(batch)`, halving `batch` recursively if the GPU runs out of memory."""
    try:
        return encode(batch)
    except torch.OutOfMemoryError:
        if len(batch) == 1:
            message = "the GPU has too little free memory for a batch of 1"
            raise AskanceError(f"{message}. Free GPU memory, or set device to cpu") from None
    # Outside the handler, whose traceback would keep the failed batch's tensors alive.
    halves = (batch[: len(batch) // 2], batch[len(batch) // 2 :])
    return np.concatenate([encode_with_retry(encode, half) for half in halves])


def encode_unique(
    inputs: Sequence[Sequence[Any]],
    encode: Callable[[Any], np.ndarray],
    cache: ArrayCache | None,
    description: str,
    get_length: Callable[[Any], int] = len,
) -> list[np.ndarray]:
    """Encode each distinct input once, and return the outputs in the order of `inputs`.

    Floating-point results depend on the batch. Whole batches are cached, so that an output does not
    depend on earlier or interrupted runs.

    Args:
        inputs: Sequences that identify the inputs, such as token ids. They form the cache keys.
        encode: Maps a list of inputs, as tuples, to an array with one row per input.
        cache: The cache of batches, or None to disable caching.
        description: The label of the progress bar.
        get_length: Returns the length of an input, in tokens or frames.
    """
    keys = sorted(set(map(tuple, inputs)))
    lengths = [get_length(key) for key in keys]
    batches = [[keys[index] for index in indices] for indices in batch_by_length(lengths)]

    def encode_batch(batch: list[tuple[Any, ...]]) -> np.ndarray:
        compute = partial(encode_with_retry, encode, batch)
        return cache.get_array(batch, compute) if cache else compute()

    encoded = parallel_map(encode_batch, batches, description)
    outputs = dict(zip(chain(*batches), chain(*encoded), strict=True))
    return [outputs[tuple(key)] for key in inputs]
