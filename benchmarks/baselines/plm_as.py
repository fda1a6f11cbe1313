"""PLM-AS on shuffled (text, reader) rows in fp32, padded by batch, with a packed `nn.GRU`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence
from torch.utils.data import DataLoader
from transformers import AutoModel, get_linear_schedule_with_warmup


@dataclass(frozen=True)
class Row:
    """One trial: its text's `token_ids`, fixated token indices (`scanpath`) and `target` class."""

    token_ids: list[int]
    scanpath: list[int]
    target: int


class BaselinePlmAs(nn.Module):
    """PLM-AS on the pretrained encoder `name`, with `class_count` outputs."""

    def __init__(self, name: str, class_count: int) -> None:
        super().__init__()
        encoder = AutoModel.from_pretrained(name, dtype=torch.float32)
        width = encoder.config.hidden_size
        self.encoder, self.gru = encoder, nn.GRU(width, width, batch_first=True)
        self.classifier = nn.Sequential(nn.Dropout(0.1), nn.Linear(width, class_count))

    def forward(self, rows: list[Row]) -> torch.Tensor:
        """Return the logits for a batch of `rows`."""
        ids = _pad_sequences([row.token_ids for row in rows]).to(self.encoder.device)
        # A packed sequence cannot be empty, so a trial with no fixation uses the first token.
        paths = [row.scanpath or [0] for row in rows]
        hidden = self.encoder(input_ids=ids, attention_mask=ids != 0).last_hidden_state
        gathered = hidden[torch.arange(len(rows))[:, None], _pad_sequences(paths)]
        initial = hidden[None, :, 0].contiguous()
        return self.classifier(self.compute_final_states(gathered, list(map(len, paths)), initial))

    def compute_final_states(
        self, steps: torch.Tensor, lengths: list[int], initial: torch.Tensor
    ) -> Any:
        """Return the GRU's states after `lengths` of the padded `steps`, starting at `initial`."""
        packed = pack_padded_sequence(steps, lengths, True, enforce_sorted=False)
        return self.gru(packed, initial)[1][0]


class PaddedPlmAs(BaselinePlmAs):
    """The same model without packing: several times faster if small. Used to compare scores."""

    def compute_final_states(
        self, steps: torch.Tensor, lengths: list[int], initial: torch.Tensor
    ) -> Any:
        """Run the GRU from `initial` over all `steps`, and return its states at `lengths`."""
        return self.gru(steps, initial)[0][torch.arange(len(lengths)), torch.tensor(lengths) - 1]


def train_model(
    model: BaselinePlmAs,
    rows: list[Row],
    epochs: int,
    learning_rate: float,
    fused: bool | None = None,
) -> float:
    """Train `model` on `rows` for `epochs`, and return the last batch's loss.

    `learning_rate` and `fused` are passed to AdamW.
    """
    batches: Any = DataLoader(rows, batch_size=16, shuffle=True, collate_fn=list)  # type: ignore[arg-type]
    optimiser = torch.optim.AdamW(model.parameters(), learning_rate, fused=fused)
    steps = epochs * len(batches)
    schedule = get_linear_schedule_with_warmup(optimiser, steps // 10, steps)
    model.train()
    for _ in range(epochs):
        for batch in batches:
            outputs = model(batch)
            targets = torch.tensor([row.target for row in batch], device=outputs.device)
            loss = nn.functional.cross_entropy(outputs, targets)
            loss.backward()
            optimiser.step()
            schedule.step()
            optimiser.zero_grad()
    return loss.item()


@torch.inference_mode()
def predict_logits(model: BaselinePlmAs, rows: list[Row]) -> np.ndarray:
    """Return the logits of `model` for `rows`."""
    model.eval()
    outputs = [model(rows[start : start + 16]) for start in range(0, len(rows), 16)]
    return torch.cat(outputs).cpu().numpy()


def _pad_sequences(sequences: list[list[int]]) -> torch.Tensor:
    return pad_sequence(list(map(torch.tensor, sequences)), batch_first=True)
