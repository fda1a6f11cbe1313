"""The one training loop.

Batches are made of items. An item has one row, or one for each of its readers, so a network
computes once whatever its rows share, and takes as many steps with gaze as without.
"""

import io
import math
import time
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from askance.core.cache import CacheEntry
from askance.core.config.models import TrainingSettings
from askance.core.errors import AskanceError
from askance.core.progress import show_progress
from askance.core.runtime import Runtime

# All of BERT with its optimizer takes seconds to write, which a GPU's epoch would not repay.
CHECKPOINT_INTERVAL_S = 20
_LENGTH_JITTER = 0.2
# Targets are classes or standard scores, so a constant prediction has a loss of a few units.
# AdamW's steps are bounded, so a diverging loss may never overflow.
_MAX_LOSS = 1000
_DIVERGED = "training diverged, so there is nothing to score. Lower learning_rate"


class DivergenceError(AskanceError):
    """The loss or the outputs of a network are too large, or not finite."""


def compute_default_losses(outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Return each row's MSE between `outputs` and float `targets`, or else its cross-entropy."""
    if targets.is_floating_point():
        return functional.mse_loss(outputs, targets, reduction="none").mean(dim=1)
    return compute_cross_entropy(outputs, targets)


def compute_cross_entropy(outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Return each row's cross-entropy of `outputs`, for `targets` of indices or probabilities."""
    return functional.cross_entropy(outputs, targets, reduction="none")


@dataclass(frozen=True)
class BatchSource:
    """What the training loop makes batches from."""

    inputs: Callable[[np.ndarray], tuple[Any, ...]]  # a network's arguments for these items
    targets: np.ndarray  # by item or by row: a class index, or a vector
    row_counts: np.ndarray
    lengths: np.ndarray | None = None  # items of similar length share a batch
    losses: Callable[[torch.Tensor, torch.Tensor], torch.Tensor] = compute_default_losses  # by row


@dataclass(frozen=True)
class TrainingResult:
    """The trained `network`, and its training and validation `losses` by epoch."""

    network: nn.Module
    losses: np.ndarray


@dataclass
class _TrainingState:
    network: nn.Module
    optimizer: torch.optim.Optimizer
    runtime: Runtime
    losses: list[tuple[float, float]] = field(default_factory=list)  # of the finished epochs
    best_weights: dict[str, torch.Tensor] = field(default_factory=dict)

    def save_checkpoint(self, checkpoint: CacheEntry) -> None:
        cuda_rng = torch.cuda.get_rng_state() if self.runtime.device == "cuda" else None
        states = (self.network.state_dict(), self.optimizer.state_dict(), torch.get_rng_state())
        torch.save((*states, cuda_rng, self.losses, self.best_weights), buffer := io.BytesIO())
        checkpoint.write({"state": np.frombuffer(buffer.getbuffer(), np.uint8)})

    def load_checkpoint(self, checkpoint: CacheEntry) -> None:
        if arrays := checkpoint.read():
            state = torch.load(io.BytesIO(arrays["state"].data), "cpu", weights_only=True)
            weights, optimizer, cpu_rng, cuda_rng, self.losses, self.best_weights = state
            self.network.load_state_dict(weights)
            self.optimizer.load_state_dict(optimizer)
            torch.set_rng_state(cpu_rng)
            if cuda_rng is not None:
                torch.cuda.set_rng_state(cuda_rng)


def get_item_rows(items: np.ndarray, row_counts: np.ndarray) -> np.ndarray:
    """Return the row indices of `items`, in a table grouped by item with `row_counts`."""
    counts, ends = row_counts[items], np.cumsum(row_counts)[items]
    return np.arange(counts.sum()) + np.repeat(ends - np.cumsum(counts), counts)


def train_network(
    build_network: Callable[[], nn.Module],
    source: BatchSource,
    training: np.ndarray,
    validation: np.ndarray,
    settings: TrainingSettings,
    seed: int,
    runtime: Runtime,
    checkpoint: CacheEntry | None = None,
) -> TrainingResult:
    """Return the network of the last epoch or, with a patience, of the lowest validation loss.

    Args:
        build_network: Returns a new network.
        source: The inputs and targets.
        training: The indices of the items to train on.
        validation: The indices of the items to validate on, if any.
        settings: The optimizer, schedule and stopping rule.
        seed: Of the initial weights, the batches and dropout.
        runtime: The device and precision.
        checkpoint: Where progress is saved, and resumed from.
    """
    torch.manual_seed(seed)
    rng, network = np.random.default_rng(seed), build_network().to(runtime.device)
    optimizer = torch.optim.AdamW(
        [parameter for parameter in network.parameters() if parameter.requires_grad],
        settings.learning_rate,
        settings.betas,
        weight_decay=settings.weight_decay,
        fused=True,
    )
    state, save_time = _TrainingState(network, optimizer, runtime), time.monotonic()
    if checkpoint:
        state.load_checkpoint(checkpoint)
    for epoch in show_progress(range(settings.epochs), "epochs", settings.epochs):
        # Drawn for a finished epoch too, which restores the state of `rng`.
        batches = _build_batches(source, training, settings.batch_size, rng)
        if epoch < len(state.losses):
            continue
        with runtime.use_deterministic_algorithms():
            training_loss, validation_loss = _run_epoch(state, source, batches, settings), math.nan
        if len(validation):
            outputs = predict_outputs(network, source, validation, settings.batch_size, runtime)
            loss = _compute_loss(runtime.to_device(outputs), source, validation, runtime)
            validation_loss = loss.item()
        state.losses.append((training_loss, validation_loss))
        if settings.patience is not None and len(validation):
            epochs_since_best = epoch - np.argmin([loss for _, loss in state.losses])
            if epochs_since_best == 0:
                state.best_weights = deepcopy(network.state_dict())
            elif epochs_since_best >= settings.patience:
                break
        if settings.has_converged([loss for loss, _ in state.losses]):
            break
        is_due = time.monotonic() - save_time >= CHECKPOINT_INTERVAL_S
        if checkpoint and is_due and epoch + 1 < settings.epochs:
            state.save_checkpoint(checkpoint)
            save_time = time.monotonic()
    if state.best_weights:
        network.eval().load_state_dict(state.best_weights)
    return TrainingResult(network, np.array(state.losses))


@torch.no_grad()
def predict_outputs(
    network: nn.Module, source: BatchSource, items: np.ndarray, batch_size: int, runtime: Runtime
) -> np.ndarray:
    """Return the outputs of `network` on `runtime`, by row of the ascending `items` of `source`.

    They run `batch_size` items at a time.
    """
    network.eval()
    batches = _build_batches(source, items, batch_size)
    with runtime.autocast():
        outputs = torch.cat([network(*source.inputs(batch)) for batch in batches]).float()
    if not outputs.isfinite().all():
        raise DivergenceError(_DIVERGED)
    rows = get_item_rows(np.concatenate(batches), source.row_counts)
    return outputs.cpu().numpy()[np.argsort(rows)]


def _run_epoch(
    state: _TrainingState,
    source: BatchSource,
    batches: list[np.ndarray],
    settings: TrainingSettings,
) -> float:
    """Return the mean loss."""
    network, optimizer, runtime = state.network.train(), state.optimizer, state.runtime
    total, step_count = torch.zeros((), device=runtime.device), settings.epochs * len(batches)
    for step, items in enumerate(batches, len(state.losses) * len(batches)):
        factor = _get_schedule_factor(step, step_count, settings)
        optimizer.param_groups[0]["lr"] = settings.learning_rate * factor
        with runtime.autocast():
            outputs = network(*source.inputs(items))
        loss = _compute_loss(outputs.float(), source, items, runtime)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        total += loss.detach() * len(items)
    if not (mean := total.item() / sum(map(len, batches))) < _MAX_LOSS:
        raise DivergenceError(_DIVERGED)
    return mean


def _build_batches(
    source: BatchSource, items: np.ndarray, size: int, rng: np.random.Generator | None = None
) -> list[np.ndarray]:
    items = items if rng is None else rng.permutation(items)
    if source.lengths is not None:
        # Jitter gives an item other neighbours in each epoch.
        jitter = 1 if rng is None else 1 + _LENGTH_JITTER * rng.random(len(items))
        items = items[np.argsort(source.lengths[items] * jitter, kind="stable")]
    batches = np.array_split(items, math.ceil(len(items) / size))
    return batches if rng is None else [batches[index] for index in rng.permutation(len(batches))]


def _compute_loss(
    outputs: torch.Tensor, source: BatchSource, items: np.ndarray, runtime: Runtime
) -> torch.Tensor:
    """Return the mean over items, which have equal weight however many rows they have."""
    counts, is_by_item = source.row_counts[items], len(source.targets) == len(source.row_counts)
    indices = items.repeat(counts) if is_by_item else get_item_rows(items, source.row_counts)
    weights = runtime.to_device((1 / counts / len(items)).repeat(counts).astype(np.float32))
    return source.losses(outputs, runtime.to_device(source.targets[indices])) @ weights


def _get_schedule_factor(step: int, step_count: int, settings: TrainingSettings) -> float:
    warmup_steps = int(settings.warmup * step_count)
    if step < warmup_steps:
        return (step + 1) / warmup_steps
    is_linear = settings.schedule == "linear"
    return (step_count - step) / (step_count - warmup_steps) if is_linear else 1.0
