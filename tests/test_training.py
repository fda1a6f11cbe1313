from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from askance.core.cache import ArrayCache
from askance.core.config.models import TrainingSettings
from askance.core.errors import AskanceError
from askance.models import training
from askance.models.nn.dropout import Dropout
from askance.models.nn.weights import get_weights
from askance.models.training import BatchSource, get_item_rows, predict_outputs, train_network

SETTINGS = TrainingSettings(
    epochs=60, patience=None, batch_size=8, learning_rate=0.05, weight_decay=0, dropout=0
)
NO_ITEMS = np.array([], int)


def build_constant_batches(targets, row_counts):
    counts = np.array(row_counts)
    targets = np.array(targets, np.float32)[:, None]
    return BatchSource(lambda items: (torch.ones(counts[items].sum(), 1),), targets, counts)


def fit_network(*arguments):
    return train_network(*arguments).network


def build_zero_network():
    network = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(network.weight)
    return network


def test_item_rows_follow_item_order():
    assert get_item_rows(np.array([2, 0]), np.array([2, 1, 3])).tolist() == [3, 4, 5, 0, 1]


def test_items_have_equal_weight_for_any_reader_count(fp32):
    settings = replace(SETTINGS, epochs=200, schedule="linear")
    network = fit_network(
        build_zero_network,
        build_constant_batches([0, 1], [9, 1]),
        np.arange(2),
        NO_ITEMS,
        settings,
        0,
        fp32,
    )
    assert network.weight.item() == pytest.approx(0.5, abs=0.01)


def test_early_stopping_restores_best_epoch(fp32):
    batches, settings = build_constant_batches([5, 1], [1, 1]), replace(SETTINGS, patience=10)
    network = fit_network(
        build_zero_network, batches, np.array([0]), np.array([1]), settings, 0, fp32
    )
    assert network.weight.item() == pytest.approx(1, abs=0.03)


def test_losses_are_recorded_by_epoch(fp32):
    batches, settings = build_constant_batches([5, 1], [1, 1]), replace(SETTINGS, epochs=2)
    losses = train_network(
        build_zero_network, batches, np.array([0]), np.array([1]), settings, 0, fp32
    ).losses
    assert losses.ravel() == pytest.approx([25, 0.95**2, 4.95**2, 0.9**2], abs=1e-3)


def test_outputs_are_in_row_order_after_length_batching(fp32):
    counts = np.array([2, 1, 3, 1, 2])
    rows = torch.arange(9.0)[:, None]
    lengths = np.array([9, 1, 5, 7, 2])
    batches = BatchSource(
        lambda items: (rows[get_item_rows(items, counts)],), np.zeros(5), counts, lengths
    )
    outputs = predict_outputs(nn.Identity(), batches, np.array([0, 2, 3, 4]), 2, fp32)
    assert outputs.ravel().tolist() == [0, 1, 3, 4, 5, 6, 7, 8]


def test_seed_determines_weights(fp32):
    batches, settings = build_constant_batches(range(20), [1] * 20), replace(SETTINGS, epochs=1)
    weights = [
        fit_network(
            lambda: nn.Linear(1, 1), batches, np.arange(20), NO_ITEMS, settings, seed, fp32
        ).weight
        for seed in (1, 1, 2)
    ]
    assert weights[0] == weights[1] != weights[2]


@pytest.mark.parametrize("patience", [None, 3])
def test_resumed_fit_matches_uninterrupted_fit(fp32, monkeypatch, patience):
    monkeypatch.setattr(training, "CHECKPOINT_INTERVAL_S", 0)
    # The validation loss rises from the first epoch, so the best weights precede the interruption.
    batches = build_constant_batches([*range(16), -5], [1] * 17)
    settings = replace(SETTINGS, epochs=4, patience=patience, schedule="linear")
    cache, calls = ArrayCache(training.__file__, ("torch",), "resume"), []

    def build_network():
        return nn.Sequential(Dropout(0.5), nn.Linear(1, 1))

    def run_fit(key, max_calls=None):
        calls.clear()

        def get_inputs(items):
            if len(calls) == max_calls:
                raise InterruptedError
            calls.append(items)
            return batches.inputs(items)

        def compute(checkpoint):
            source, items = replace(batches, inputs=get_inputs), (np.arange(16), np.array([16]))
            result = train_network(build_network, source, *items, settings, 0, fp32, checkpoint)
            return get_weights(result.network) | {"losses": result.losses}

        return cache.get_or_resume(key, compute)

    expected = run_fit("uninterrupted")
    with pytest.raises(InterruptedError):
        run_fit("resumed", max_calls=7)
    np.testing.assert_equal(run_fit("resumed"), expected)
    assert len(calls) == 2 * 3  # two epochs, each of two training batches and one for validation


def test_divergence_raises_error(fp32):
    settings = replace(SETTINGS, learning_rate=1e30)
    with pytest.raises(AskanceError, match="diverged"):
        train_network(
            build_zero_network,
            build_constant_batches([1], [1]),
            np.array([0]),
            NO_ITEMS,
            settings,
            0,
            fp32,
        )


@pytest.mark.parametrize("probability", [0.0, 0.1, 0.5, 0.9])
def test_dropout_is_independent_and_preserves_mean(probability):
    torch.manual_seed(0)
    dropout, ones = Dropout(probability), torch.ones(20_001, 7, requires_grad=True)
    outputs = dropout(ones)
    dropped = (outputs == 0).float()
    assert dropped.mean(dim=0).tolist() == pytest.approx([probability] * 7, abs=0.015)
    assert (dropped[:, 1:] * dropped[:, :-1]).mean().item() == pytest.approx(
        probability**2, abs=0.01
    )
    assert outputs.mean().item() == pytest.approx(1, abs=0.03)
    assert torch.equal(torch.autograd.grad(outputs.sum(), ones)[0], outputs)
    assert torch.equal(dropout.eval()(ones), ones)
