"""A model of the next fixation's word and duration. `generator_batch.py` defines slots."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Normal
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from askance.core.cache import compute_fingerprint
from askance.core.runtime import Runtime
from askance.features.batching import batch_by_length
from askance.models.nn.dropout import Dropout
from askance.models.nn.generator_batch import SHAPE_SIZE, TYPICAL_LOG_MS, GeneratorBatch, Scanpath

_MAX_JUMP = 16  # longer jumps are distinguished only by their target words
_JUMP_BINS = 2 * _MAX_JUMP + 1
_MAX_VISITS = 3
_MAX_FIXATIONS_PER_SLOT = 12
_EPSILON = 1e-6  # a normal's quantiles at 0 and 1 are infinite


@dataclass(frozen=True)
class _History:
    """The scanpath's state at each fixation, indexed by row and step."""

    slot: Tensor
    jump: Tensor
    log_ms: Tensor
    furthest: Tensor
    visits: Tensor  # has a third axis, by slot

    @classmethod
    def from_steps(cls, slots: Tensor, log_ms: Tensor, width: int) -> Self:
        visits = functional.one_hot(slots, width).cumsum(dim=1)
        jumps = slots.diff(prepend=slots[:, :1])
        return cls(slots, jumps, log_ms, slots.cummax(dim=1).values, visits)

    def advance(self, slot: Tensor, log_ms: Tensor, rows: Tensor) -> "_History":
        visits = self.visits + functional.one_hot(slot, self.visits.shape[2])
        step = (slot, slot - self.slot, log_ms, self.furthest.maximum(slot), visits)
        return _History(*(field[rows] for field in step))


class ScanpathGenerator(nn.Module):
    """An autoregressive model of scanpaths.

    Args:
        corpus_count: The length of the one-hot corpus vector in each slot.
        vector_size: The size of a word vector. 0 gives the baseline, which uses only word lengths,
            positions and the last jump.
        size: The hidden size.
        dropout: The dropout probability of word vectors.
    """

    def __init__(self, corpus_count: int, vector_size: int, size: int, dropout: float) -> None:
        super().__init__()
        self.shape = nn.Linear(SHAPE_SIZE + corpus_count, size)
        self.word = nn.Sequential(nn.ReLU(), nn.Linear(size, size))
        self.key, self.jump = nn.Linear(size, size), nn.Embedding(_JUMP_BINS, size)
        self.state = nn.Sequential(nn.Linear(2 * size, size), nn.ReLU())
        self.query, self.by_jump = nn.Linear(size, size), nn.Linear(size, _JUMP_BINS)
        self.duration = nn.Sequential(nn.Linear(3 * size, size), nn.ReLU(), nn.Linear(size, 2))
        self._is_recurrent = vector_size > 0
        if self._is_recurrent:
            self.meaning = nn.Sequential(Dropout(dropout), nn.Linear(vector_size, size))
            self.progress, self.memory = nn.Linear(4, size), nn.LSTM(size, size, batch_first=True)
            self.by_frontier = nn.Linear(size, _JUMP_BINS)
            self.by_visits = nn.Linear(size, _MAX_VISITS + 1)

    def forward(self, batch: GeneratorBatch, slots: Tensor, log_ms: Tensor) -> Tensor:
        """Return two log-likelihoods per row: of its jumps, and of its log durations.

        Args:
            batch: The texts.
            slots: The fixated slots by row and step, from `build_steps`.
            log_ms: The centred log durations, from `build_steps`.
        """
        words, last_slots = self._embed_words(batch), batch.last_slots[:, None]
        history = _History.from_steps(slots[:, :-1], log_ms[:, :-1], words.shape[1])
        state, _ = self._get_states(words, last_slots, history, None)
        logits = self._score_slots(state, self.key(words), last_slots, history)
        targets = slots[:, 1:]
        jumps = logits.log_softmax(dim=2).gather(2, targets[..., None])[..., 0]
        durations = self._build_normal(state, words, history.slot, targets).log_prob(log_ms[:, 1:])
        jump_total = jumps.where(targets > 0, 0).sum(dim=1)
        duration_total = durations.where((targets > 0) & (targets < last_slots), 0).sum(dim=1)
        return torch.stack([jump_total, duration_total], dim=1)

    @torch.no_grad()
    def sample(self, batch: GeneratorBatch, uniform: Tensor) -> list[Scanpath]:
        """Sample one scanpath per row, by inverse transform sampling.

        Args:
            batch: The texts.
            uniform: Samples in (0, 1), shaped (row, step, 2): one for the slot and one for the
                duration. NaN ends the scanpath.
        """
        words, last_slots = self.eval()._embed_words(batch), batch.last_slots[:, None]
        keys, rows = self.key(words), torch.arange(len(words), device=words.device)
        slots = torch.zeros_like(uniform[..., 0], dtype=torch.long)
        log_ms, memory = torch.zeros_like(uniform[..., 0]), None
        history = _History.from_steps(slots[:, :1].clone(), log_ms[:, :1].clone(), words.shape[1])
        for step in range(uniform.shape[1]):
            u_slot, u_duration = uniform[rows, step, None].unbind(dim=2)
            state, memory = self._get_states(words, last_slots, history, memory)
            cdf = self._score_slots(state, keys, last_slots, history).softmax(2).cumsum(2)
            slot = (cdf <= u_slot[..., None]).sum(dim=2).minimum(last_slots)
            duration = self._build_normal(state, words, history.slot, slot).icdf(u_duration)
            active = ((slot < last_slots) & ~u_slot.isnan())[:, 0]
            running = rows[active]
            slots[running, step], log_ms[running, step] = slot[active, 0], duration[active, 0]
            if not active.any():
                break
            history = history.advance(slot, duration, active)
            memory = memory and [tensor[:, active] for tensor in memory]
            rows, words, keys, last_slots = running, words[active], keys[active], last_slots[active]
        durations_ms = (log_ms + TYPICAL_LOG_MS).exp().cpu().numpy()
        paths = zip(slots.cpu().numpy(), durations_ms, strict=True)
        return [Scanpath(path[path > 0] - 1, ms[path > 0]) for path, ms in paths]

    def _embed_words(self, batch: GeneratorBatch) -> Tensor:
        shape_size = self.shape.in_features
        words = self.shape(batch.slots[..., :shape_size])
        if self._is_recurrent:
            words = words + self.meaning(batch.slots[..., shape_size:])
        return self.word(words).index_select(0, batch.text_of_row)

    def _get_states(
        self, words: Tensor, last_slots: Tensor, history: _History, memory: Any
    ) -> tuple[Tensor, Any]:
        inputs = [_gather_words(words, history.slot), self.jump(_bin_jumps(history.jump))]
        state = self.state(torch.cat(inputs, dim=2))
        if not self._is_recurrent:
            return state, None
        progress = [
            history.log_ms,
            (history.furthest - history.slot).log1p(),
            history.furthest / last_slots,
            (history.visits.sum(dim=2) / last_slots).log1p(),
        ]
        output, memory = self.memory(state + self.progress(torch.stack(progress, 2)), memory)
        return state + output, memory

    def _score_slots(
        self, state: Tensor, keys: Tensor, last_slots: Tensor, history: _History
    ) -> Tensor:
        slots, origin = torch.arange(keys.shape[1], device=keys.device), history.slot[..., None]
        jumps = _bin_jumps(slots - origin)
        logits = self.query(state) @ keys.mT + self.by_jump(state).gather(2, jumps)
        if self._is_recurrent:
            offsets, visits = slots - history.furthest[..., None], history.visits
            logits = logits + self.by_frontier(state).gather(2, _bin_jumps(offsets))
            logits = logits + self.by_visits(state).gather(2, visits.clamp(max=_MAX_VISITS))
        # A scanpath cannot end before its first fixation.
        reachable = (slots > 0) & (slots + (origin == 0) <= last_slots[..., None])
        return logits.masked_fill(~reachable, -torch.inf)

    def _build_normal(self, state: Tensor, words: Tensor, origins: Tensor, targets: Tensor) -> Any:
        """Return the distribution of the centred log duration of a fixation on `targets`."""
        inputs = [state, _gather_words(words, targets), self.jump(_bin_jumps(targets - origins))]
        mean, scale = self.duration(torch.cat(inputs, dim=2)).unbind(dim=2)
        return Normal(mean, functional.softplus(scale) + 0.01, validate_args=False)


def _bin_jumps(jumps: Tensor) -> Tensor:
    return jumps.clamp(-_MAX_JUMP, _MAX_JUMP) + _MAX_JUMP


def _gather_words(words: Tensor, slots: Tensor) -> Tensor:
    return words.gather(1, slots[..., None].expand(-1, -1, words.shape[2]))


def sample_scanpaths(
    model: ScanpathGenerator,
    words: Sequence[Sequence[str]],
    slots: Sequence[np.ndarray],
    count: int,
    seed: int,
    runtime: Runtime,
) -> list[list[Scanpath]]:
    """Sample scanpaths for each text, with an independent random number generator per text.

    A scanpath's random numbers depend neither on the other texts nor on `count`.

    Args:
        model: The trained generator.
        words: The words of each text, which seed its random numbers.
        slots: The output of `build_slots` for each text.
        count: The number of scanpaths per text.
        seed: The random seed.
        runtime: The device and precision.
    """

    def sample_uniform(text: int) -> np.ndarray:
        rng = np.random.default_rng(int(compute_fingerprint(seed, list(words[text])), 16))
        shape = (count, _MAX_FIXATIONS_PER_SLOT * len(slots[text]), 2)
        return rng.random(shape, np.float32).clip(_EPSILON, 1 - _EPSILON).swapaxes(0, 1)

    sampled: dict[int, list[Scanpath]] = {}
    for texts in batch_by_length([len(text) for text in slots]):
        row_counts = np.full(len(texts), count)
        batch = GeneratorBatch.from_slots([slots[text] for text in texts], row_counts, runtime)
        uniforms = [runtime.to_device(sample_uniform(text)) for text in texts]
        noise = pad_sequence(uniforms, padding_value=np.nan)
        paths = model.sample(batch, noise.flatten(1, 2).transpose(0, 1))
        sampled |= {text: paths[i * count : (i + 1) * count] for i, text in enumerate(texts)}
    return [sampled[text] for text in range(len(slots))]
