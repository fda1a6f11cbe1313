import numpy as np
import pytest
import torch
from sklearn.preprocessing import normalize
from torch import nn

from askance.core.config.models import FusionSettings
from askance.core.tables import Features
from askance.models.nn.gating import CollaborativeGating
from tests.helpers import build_feature_table
from tests.systems import IDS, NOISE, build_pipeline, override_params, run_systems


@pytest.mark.parametrize("gate", ["sigmoid", "softmax"])
@pytest.mark.parametrize(
    "streams", [["gaze"], ["text", "text_context"], ["text", "text_context", "audio", "gaze"]]
)
def test_gating_matches_pairwise_reference(streams, gate):
    torch.manual_seed(0)
    sizes = {stream: 3 + index for index, stream in enumerate(streams)}
    modalities = [stream for stream in streams if not stream.endswith("_context")]
    settings = FusionSettings(shared_size=8, projection_size=5, gate=gate)
    model = CollaborativeGating(sizes, modalities, 3, settings).double().eval()
    item_of_row = torch.tensor([0, 0, 1, 2, 2])
    by_item = {name: torch.randn(3, sizes[name]).double() for name in streams if name != "gaze"}
    by_row = {name: torch.randn(5, sizes[name]).double() for name in streams if name == "gaze"}

    rows = {name: values[item_of_row] for name, values in by_item.items()} | by_row
    h = {name: model.projections[name](values) for name, values in rows.items()}
    w1 = torch.cat([model.own.weight, model.other.weight], dim=1)
    f = torch.sigmoid if gate == "sigmoid" else nn.Softmax(dim=1)
    gated = []
    for i in modalities:
        partners = [j for j in streams if j != i] or [i]
        total = sum(f(torch.cat([h[i], h[j]], dim=1) @ w1.T + model.own.bias) for j in partners)
        gated.append(h[i] * f(model.attend(total)))

    expected = model.head(torch.cat(gated, dim=1))
    torch.testing.assert_close(model(by_item, by_row, item_of_row), expected, atol=1e-12, rtol=0)
    widths = [layer.in_features for layer in model.head if isinstance(layer, nn.Linear)]
    assert widths == [8 * len(modalities), 24, 16, 512, 128]


@pytest.mark.parametrize("test_dropout", [False, True])
def test_evaluation_dropout_setting_affects_dropout_but_not_batch_norm(test_dropout):
    settings = FusionSettings(shared_size=8, projection_size=4, test_dropout=test_dropout)
    model = CollaborativeGating({"text": 5}, ["text"], 2, settings).eval()
    inputs = ({"text": torch.randn(6, 5)}, {}, torch.arange(6))
    assert torch.equal(model(*inputs), model(*inputs)) != test_dropout
    assert not model.projections["text"][-1].training


@pytest.mark.parametrize(
    ("losses", "expected_epoch_count"),
    [
        ([3, 2, *[1] * 9], 8),
        ([3, 3, 2, 1, 3, 2, 1, 0], 6),
        ([3, 3, 2, 2, 1, 3, 2, 1, 0], 8),  # a second plateau restarts the count
        (list(range(12)), None),
    ],
)
def test_convergence_is_five_epochs_after_plateau_start(losses, expected_epoch_count):
    settings, counts = FusionSettings(loss_tolerance=1e-4), range(1, len(losses) + 1)
    converged_counts = [count for count in counts if settings.has_converged(losses[:count])]
    assert min(converged_counts, default=None) == expected_epoch_count
    assert not FusionSettings().has_converged(losses)


def test_loss_tolerance_stops_fit_without_validation_set(fp32):
    epochs = run_systems(fp32, "fusion:text", epochs=50, patience=None, loss_tolerance=10).epochs
    assert epochs["epoch"].max() == 6
    assert epochs["validation_loss"].isna().all()


def get_item_streams(pipeline, split):
    """Return the network's inputs by item for the training items, and for the test items."""
    estimator, training_set, test_samples = pipeline.prepare_fit(split, 42)
    estimator.build_job(training_set)
    streams = []
    for samples in (training_set.samples, test_samples):
        indices = np.arange(len(samples.items))
        streams.append(estimator.build_batches(samples, indices).inputs(indices)[0])
    return streams


def test_max_abs_scaling_divides_each_vector_by_its_maximum(fp32):
    params = override_params("fusion", scaling="max_abs")
    pipeline, [fold, *_] = build_pipeline(fp32, "fusion:audio", params=params)
    training, test = get_item_streams(pipeline, fold.split)
    expected, mask = normalize(NOISE, "max"), fold.split.training_mask
    np.testing.assert_allclose(training["audio"], expected[mask], rtol=1e-6)
    np.testing.assert_allclose(test["audio"], expected[~mask], rtol=1e-6)


def test_paper_audio_suffix_replaces_only_audio_vectors(fp32, monkeypatch):
    rows = build_feature_table(IDS, NOISE).drop(columns="vector")
    monkeypatch.setattr(
        "askance.features.clip_tables.compute_clip_features",
        lambda *_: (rows, Features(NOISE[:, :3], {})),
    )
    pipeline, [fold, *_] = build_pipeline(fp32, "fusion:text+audio@paper_audio")
    for streams in get_item_streams(pipeline, fold.split):
        sizes = {name: values.shape[1] for name, values in streams.items()}
        assert sizes == {"text": 12, "text_context": 12, "audio": 3}
