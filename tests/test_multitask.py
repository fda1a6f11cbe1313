import numpy as np
import pytest
import torch

from askance.core.errors import AskanceError
from askance.data.corpora.corpus import Corpus
from askance.models.nn.plm_as import compute_multitask_losses
from tests.helpers import corrupt_items
from tests.systems import CORPUS, IDS, IN_FIRST_FOLD, override_params, predict_systems


def predict_probabilities(*arguments, **options):
    return np.stack(predict_systems(*arguments, **options)["probabilities"])


def test_zero_gaze_weight_matches_text_only_model(fp32):
    expected = predict_probabilities(fp32, "text_only")
    params = override_params("multitask", gaze_weight=0)
    assert np.array_equal(predict_probabilities(fp32, "multitask", params=params), expected)
    assert not np.allclose(predict_probabilities(fp32, "multitask"), expected, atol=1e-3)


@pytest.mark.parametrize("system", ["multitask", "multitask@shuffled_gaze"])
def test_held_out_gaze_and_labels_do_not_change_weights(fp32, fits, system, monkeypatch, tmp_path):
    predict_systems(fp32, system)
    monkeypatch.setenv("ASKANCE_CACHE", str(tmp_path / "empty_cache"))  # or fold 0 is a hit
    predict_systems(fp32, system, corpus=corrupt_items(CORPUS, IDS[IN_FIRST_FOLD]))
    assert torch.equal(fits[0], fits[3])
    assert not torch.equal(fits[1], fits[4])


def test_item_without_gaze_has_only_label_loss():
    outputs = torch.tensor([[0.0, 0, 1, 3], [0, 0, 1, 3]], requires_grad=True)
    losses = compute_multitask_losses(0.5, outputs, torch.tensor([[1, 0, 1], [0, np.nan, np.nan]]))
    losses.sum().backward()
    assert losses.tolist() == pytest.approx([np.log(2) + 0.5 * (1 + 4) / 2, np.log(2)])
    assert outputs.grad[1].tolist() == [-0.5, 0.5, 0, 0]


def test_training_requires_gaze_on_some_items(fp32):
    corpus = Corpus(CORPUS.items, CORPUS.fixations[CORPUS.fixations["item"].isin(IDS[:30])])
    assert set(predict_systems(fp32, "multitask", corpus=corpus)["item"]) == set(IDS)
    with pytest.raises(AskanceError, match="needs recorded gaze"):
        predict_systems(fp32, "multitask@d3", recorded_items=30)
