"""Fast dropout on a CPU, where `nn.Dropout` generates one random number per element."""

import math

import torch
from torch import nn


class Dropout(nn.Dropout):
    """A replacement for `nn.Dropout` whose probability `p` has 16-bit resolution on a CPU."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        """In training mode, zero elements of `input` with probability `p` and rescale the rest."""
        if not (self.training and self.p and input.is_cpu):
            return super().forward(input)
        # Each 64-bit random integer provides four 16-bit samples.
        bits = torch.empty(math.ceil(input.numel() / 4), dtype=torch.int64).random_(-(2**63), None)
        uniform = bits.view(torch.int16)[: input.numel()].view(input.shape)
        mask = torch.ge(uniform, int(self.p * 2**16) - 2**15, out=input.new_empty(input.shape))
        return input * mask / (1 - self.p)
