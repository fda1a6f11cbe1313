"""One epoch of PLM-AS on BERT-base, with every layer trained."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

from askance.core.config.models import PlmAsSettings
from askance.features.pretrained import Checkpoint
from askance.models.training import train_network
from benchmarks.baselines.plm_as import BaselinePlmAs, train_model
from benchmarks.benchmark import Benchmark, Options, Run
from benchmarks.encoders import count_layer_flop, get_bert_base
from benchmarks.readings import ReadingData

_TEXTS_PER_ROUND, _COMPARED_TEXT_COUNT = 48, 4


class PlmAs(Benchmark):
    """askance's training steps against `BaselinePlmAs`, which encodes a text for each reader."""

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        model, encoder = get_bert_base(options)
        self.data, self.settings = ReadingData(options), PlmAsSettings(encoder=encoder, epochs=1)
        self.rows = self.data.build_baseline_rows(encoder)
        size = 4 if options.toy else _TEXTS_PER_ROUND
        texts = np.random.default_rng(0).permutation(len(self.rows))
        *self.rounds, untimed = np.split(texts, [size, 2 * size])
        self.warm_up = untimed[:2]
        self.longest_texts = untimed[np.argsort(self.data.task.samples.word_counts[untimed])[-32:]]
        trial_count = sum(len(self.rows[text]) for text in np.concatenate(self.rounds))
        self.description = f"{trial_count} readings of {2 * size} {self.data.name}; {model}"

    def load_askance(self) -> Run:
        """Return a function that trains askance's network for one epoch on text indices."""
        runtime = self.get_runtime()
        job = self.data.build_job(self.settings, runtime)
        network = job.build_network(self.settings)

        def train_epoch(texts: np.ndarray) -> None:
            train_network(lambda: network, job.batches, texts, texts[:0], self.settings, 0, runtime)

        # A round samples 3 of a fit's hundreds of steps, so the heap first grows to its full size.
        train_epoch(self.longest_texts)
        return train_epoch

    def load_baseline(self) -> Run:
        """Return a function that trains `BaselinePlmAs` for one epoch on text indices."""
        model = BaselinePlmAs(self.settings.encoder, 2).to(self.get_device())

        def train_epoch(texts: np.ndarray) -> None:
            rows = [row for text in texts for row in self.rows[text]]
            train_model(model, rows, 1, self.settings.learning_rate)

        return train_epoch

    def compute_agreement(self, ours: list[Any], baseline: list[Any]) -> dict[str, float]:
        """Return the relative errors of askance's logits and gradients on one untimed batch.

        Both networks get the same weights, and run in fp32 without dropout. `ours` and `baseline`
        are unused: the timed rounds differ in their batches and dropout masks, and are too short
        to score. `plm_as_quality` compares trained models.
        """
        runtime = replace(self.get_runtime(), precision="fp32")
        job = self.data.build_job(self.settings, runtime)
        network: Any = job.build_network(self.settings).to(runtime.device).eval()
        reference = BaselinePlmAs(self.settings.encoder, 2).to(runtime.device).eval()
        reference.classifier.load_state_dict(network.classifier.state_dict())
        reference.gru.load_state_dict(network.reader.gru.state_dict())
        for gru in (network.reader.gru, reference.gru):
            gru.train()  # cuDNN has no backward pass in evaluation mode

        # The baseline replaces an empty scanpath, so its logits would differ.
        texts = [text for text in self.rounds[0] if all(row.scanpath for row in self.rows[text])]
        texts = texts[:_COMPARED_TEXT_COUNT]
        rows = [row for text in texts for row in self.rows[text]]
        targets = runtime.to_device(np.array([row.target for row in rows]))
        logits, expected = network(*job.batches.inputs(np.array(texts))), reference(rows)
        gradient = _compute_gradient(logits, targets, network.encoder.layers, network.reader.gru)
        layers = reference.encoder.encoder.layer
        expected_gradient = _compute_gradient(expected, targets, layers, reference.gru)
        return {
            "logit_error": _compute_relative_error(logits, expected),
            "gradient_error": _compute_relative_error(gradient, expected_gradient),
        }

    def check_agreement(self, agreement: dict[str, float]) -> bool:
        """Return whether both relative errors in `agreement` are at most 1e-3."""
        return agreement["logit_error"] <= 1e-3 and agreement["gradient_error"] <= 1e-3

    def count_flop(self) -> float:
        """Return the FLOP count of the forward and backward passes, with each text encoded once."""
        config = Checkpoint.resolve(self.settings.encoder).load_config()
        rows_by_text = [self.rows[text] for text in np.concatenate(self.rounds)]
        lengths = [len(rows[0].token_ids) for rows in rows_by_text]
        step_count = sum(len(row.scanpath) for rows in rows_by_text for row in rows)
        layer_flop = count_layer_flop(config.hidden_size, config.intermediate_size, lengths)
        gru_flop = 6 * config.hidden_size**2 * (sum(lengths) + step_count)
        return 3 * (config.num_hidden_layers * layer_flop + gru_flop)


def _compute_gradient(
    logits: torch.Tensor, targets: torch.Tensor, *modules: nn.Module
) -> torch.Tensor:
    """Return the flattened gradient of the cross-entropy, for the parameters of `modules`."""
    loss = nn.functional.cross_entropy(logits, targets)
    gradients = torch.autograd.grad(loss, list(nn.ModuleList(modules).parameters()))
    return parameters_to_vector(gradient.contiguous() for gradient in gradients)


def _compute_relative_error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    return ((actual - expected).norm() / expected.norm()).item()


BENCHMARK = PlmAs
