"""A GRU over the token states of a batch of texts, in scanpath order."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import PackedSequence

from askance.core.runtime import Runtime
from askance.features.batching import pad_sequences, round_up

_STEP_MULTIPLE, _TOTAL_MULTIPLE = 4, 256


@dataclass(frozen=True)
class Scanpaths:
    """Token scanpaths in the layout of a `PackedSequence`: by step, longest first."""

    tokens: Tensor
    first_tokens: Tensor  # of each scanpath's text
    inverse_order: Tensor  # restores the input order
    step_sizes: list[int]  # the number of active scanpaths at each step

    @classmethod
    def pack(cls, paths: Sequence[np.ndarray], starts: np.ndarray, runtime: Runtime) -> "Scanpaths":
        """Pack scanpaths for `ScanpathGru`.

        Args:
            paths: Token indices within a text, in fixation order.
            starts: For each path, the index in the batch of its text's first token.
            runtime: The device and precision.
        """
        order = np.argsort([-len(path) for path in paths], kind="stable")
        padded, mask = pad_sequences([paths[row] + starts[row] for row in order], 0)
        arrays = (padded.T[mask.T], starts[order], np.argsort(order))
        tokens, first_tokens, inverse_order = map(runtime.to_device, arrays)
        return cls(tokens, first_tokens, inverse_order, mask.sum(axis=0).tolist())


class ScanpathGru(nn.Module):
    """A GRU of hidden size `width`, whose initial state is a text's first token."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gru: Any = nn.GRU(width, width)

    def forward(self, hidden: Tensor, scanpaths: Scanpaths) -> Tensor:
        """Return the final state of each of `scanpaths` over the token states `hidden`."""
        states = hidden.index_select(0, scanpaths.first_tokens)
        if scanpaths.step_sizes:
            run = self._run_packed if hidden.is_cuda else self._run_stepwise
            count = scanpaths.step_sizes[0]
            states = torch.cat([run(hidden, scanpaths, states[:count]), states[count:]])
        return states.index_select(0, scanpaths.inverse_order)

    def _run_packed(self, hidden: Tensor, scanpaths: Scanpaths, state: Tensor) -> Tensor:
        """Make one cuDNN call, where a loop would launch a dozen small kernels per step."""
        gathered = hidden.index_select(0, scanpaths.tokens)
        sequence = PackedSequence(gathered, torch.tensor(scanpaths.step_sizes))
        # Autocast would run cuDNN's GRU in fp16, whose gradients underflow without loss scaling.
        with torch.autocast(hidden.device.type, enabled=False):
            return self.gru(sequence, state[None])[1][0]

    def _run_stepwise(self, hidden: Tensor, scanpaths: Scanpaths, state: Tensor) -> Tensor:
        """Compute the same states without a `PackedSequence`'s slow backward pass on a CPU.

        Each token's input projection is computed once, however often it is fixated.
        """
        gru = self.gru
        projected = functional.linear(hidden, gru.weight_ih_l0, gru.bias_ih_l0)
        gathered = projected.index_select(0, scanpaths.tokens)
        weight, bias = gru.weight_hh_l0.to(projected.dtype), gru.bias_hh_l0.to(projected.dtype)
        return _GruRecurrence.apply(gathered, state, weight, bias, scanpaths.step_sizes)


class _GruRecurrence(torch.autograd.Function):
    """The recurrence of a GRU, with an explicit backward pass.

    Autograd would run dozens of small operations per step, and accumulate a full weight gradient
    each time. Here a backward step takes five, and one final matrix product gives the weight
    gradient.
    """

    @staticmethod
    def forward(
        context: Any, inputs: Tensor, state: Tensor, weight: Tensor, bias: Tensor, sizes: list[int]
    ) -> Tensor:
        """Return the final state of each sequence.

        Args:
            context: Autograd's storage for the backward pass.
            inputs: The projected inputs, in the layout of a `PackedSequence`.
            state: The initial states. Element-wise operations use this dtype.
            weight: The hidden-to-hidden weight. Matrix products use this dtype.
            bias: The hidden-to-hidden bias.
            sizes: The number of active sequences at each step.
        """
        state, width = state.clone(), state.shape[1]
        gates = inputs.to(state.dtype, copy=True)
        reset, update, new = gates.chunk(3, dim=1)
        previous, hidden_new = state.new_empty(2, len(gates), width)
        sigmoid_gates = gates[:, : 2 * width]
        operands = weight.new_zeros(round_up(len(gates) + _STEP_MULTIPLE, _TOTAL_MULTIPLE), width)
        for rows, padded, size in _get_step_slices(sizes):
            previous[rows] = operands[rows] = state[:size]
            recurrent = functional.linear(operands[padded], weight, bias)[:size]
            hidden_new[rows] = recurrent[:, 2 * width :]
            sigmoid_gates[rows].add_(recurrent[:, : 2 * width]).sigmoid_()
            new[rows].addcmul_(reset[rows], hidden_new[rows]).tanh_()
            torch.lerp(new[rows], previous[rows], update[rows], out=state[:size])
        context.save_for_backward(gates, previous, hidden_new, operands, weight)
        context.sizes = sizes
        return state

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        gates, previous, hidden_new, operands, weight = context.saved_tensors
        reset, update, new = gates.chunk(3, dim=1)
        # The derivatives of each state with respect to its three pre-activations.
        derivatives = gates.new_empty(len(gates), 3, previous.shape[1])
        d_reset, d_update, d_hidden_new = derivatives.unbind(dim=1)
        d_new = torch.ops.aten.tanh_backward(1 - update, new)
        torch.mul(d_new, reset, out=d_hidden_new)
        torch.mul(d_new, hidden_new, out=d_reset)
        torch.sub(previous, new, out=d_update)
        for derivative, gate in ((d_reset, reset), (d_update, update)):
            torch.ops.aten.sigmoid_backward(derivative, gate, grad_input=derivative)

        state, recurrent = gradients[0].clone(), weight.new_zeros(len(operands), len(weight))
        for rows, padded, size in reversed(_get_step_slices(context.sizes)):
            active = state[:size]
            recurrent[rows] = derivatives[rows].mul_(active[:, None]).flatten(1)
            torch.mul(d_new[rows], active, out=d_hidden_new[rows])
            active.mul_(update[rows]).add_((recurrent[padded] @ weight)[:size])
        inputs = derivatives.flatten(1).to(weight.dtype)
        return inputs, state, recurrent.T @ operands, recurrent.sum(dim=0), None


def _get_step_slices(sizes: list[int]) -> list[tuple[slice, slice, int]]:
    """Return each step's rows, its rows with padding, and its row count."""
    starts = accumulate(sizes[:-1], initial=0)
    return [
        (slice(start, start + size), slice(start, start + round_up(size, _STEP_MULTIPLE)), size)
        for start, size in zip(starts, sizes, strict=True)
    ]
