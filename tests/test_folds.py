from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

from askance.core.config.evaluation import FoldSettings
from askance.core.config.models import FusionSettings
from askance.core.errors import AskanceError
from askance.data.folds import assign_folds, normalize_text_key
from askance.models import trainer


def generate_items(seed, count=200):
    rng = np.random.default_rng(seed)
    numbers = rng.integers(count, size=count)
    templates = rng.choice(["Text {}.", "text  {}!", "TEXT {}"], count)
    return pd.DataFrame(
        {
            "id": [f"i{index}" for index in range(count)],
            "text": [
                template.format(number) for template, number in zip(templates, numbers, strict=True)
            ],
            "label:sarcasm": np.where(numbers % 3, "no", "yes"),
            "number": numbers,
        }
    )


@pytest.mark.parametrize("seed", range(10))
def test_folds_are_stratified_and_grouped_by_text(seed, fp32, monkeypatch):
    items = generate_items(seed)
    folds = assign_folds(items, FoldSettings(seed=seed))
    assert (folds.groupby(items["number"])[["fold", "part"]].nunique() == 1).all(axis=None)
    texts = items["number"].groupby([items["label:sarcasm"], folds["fold"]]).nunique().unstack()
    assert (texts.max(axis=1) - texts.min(axis=1) <= 1).all()

    # Return the training and validation indices, without training.
    monkeypatch.setattr(trainer, "train_network", lambda *arguments: arguments[2:4])
    test_indices = []
    for fold in range(5):
        training_mask = (folds["fold"] != fold).to_numpy()
        job = trainer.TrainingJob(Mock(), Mock(), folds["part"], training_mask, fp32)
        training, validation = job.fit_network(FusionSettings(), seed, None, validate=True)
        test = np.flatnonzero(~training_mask)
        partitions = [set(items["number"][indices]) for indices in (training, validation, test)]
        assert all(partitions)
        assert sum(map(len, partitions)) == len(set.union(*partitions)) == items["number"].nunique()
        test_indices += test.tolist()
    assert sorted(test_indices) == list(range(len(items)))


def test_folds_depend_on_seed_not_row_order():
    items = generate_items(0)
    folds = assign_folds(items, FoldSettings())
    assert assign_folds(items[::-1], FoldSettings()).sort_index().equals(folds)
    assert not assign_folds(items, FoldSettings(seed=1)).equals(folds)


def test_text_keys_distinguish_non_latin_and_punctuation_only_texts():
    assert len({normalize_text_key(text) for text in ("好", "坏", "...", "?!", "कि", "की")}) == 6


def test_class_smaller_than_fold_count_is_rejected():
    items = generate_items(0)
    items.loc[0, "label:sarcasm"] = "yse"
    with pytest.raises(AskanceError, match=r"class 'yse' has too few .* in the items i0"):
        assign_folds(items, FoldSettings())
