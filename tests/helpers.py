import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from askance.core.config.evaluation import FoldSettings
from askance.data.corpora.corpus import Corpus
from askance.data.corpora.user_tables import read_user_corpus
from askance.data.folds import assign_folds
from askance.data.measures.trial import compute_trial_measures
from askance.data.task import Task

ROOT = Path(__file__).parents[1]
RUN_STAGES = ROOT / "tests/run_stages.py"
TINY_BERT = "google/bert_uncased_L-2_H-128_A-2"
ROBERTA = "FacebookAI/roberta-base"
NLI_MODEL = "cross-encoder/nli-MiniLM2-L6-H768"
BART = "facebook/bart-base"
RESNET = "microsoft/resnet-50"
WHISPER = "openai/whisper-tiny"


def mark_slow(*values):
    """Return `values` as one parametrized case that runs only under `./check --all`."""
    return pytest.param(*values, marks=pytest.mark.slow)


def build_environment(**variables):
    """Return the environment of a user who has activated this virtual environment."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return os.environ | {"PATH": path} | {name: str(value) for name, value in variables.items()}


def run_command(*arguments, cwd=None, check=True, **variables):
    run = subprocess.run(
        list(map(str, arguments)),
        cwd=cwd,
        env=build_environment(**variables),
        capture_output=True,
        text=True,
    )
    assert not check or run.returncode == 0, run.stdout + run.stderr
    return run


def read_sample_corpus():
    return read_user_corpus(ROOT / "data/sample/read")


def compute_measures(corpus):
    return compute_trial_measures(corpus.fixations, corpus.items.set_index("id")["words"].map(len))


def assign_three_folds(corpus):
    return assign_folds(corpus.items, FoldSettings(count=3))


def build_task(corpus, label="sarcasm", folds=None):
    folds = assign_three_folds(corpus) if folds is None else folds
    return Task.from_tables("toy", label, corpus.items, folds, compute_measures(corpus))


def corrupt_items(corpus, ids):
    """Return `corpus` with other labels and other gaze for the items `ids`."""
    items, fixations = corpus.items.copy(), corpus.fixations.copy()
    mask = items["id"].isin(ids)
    opposite = {"sarcastic": "not_sarcastic", "not_sarcastic": "sarcastic"}
    items.loc[mask, "label:sarcasm"] = items.loc[mask, "label:sarcasm"].map(opposite)
    rows = fixations["item"].isin(ids)
    fixations.loc[rows, "duration_ms"] *= 9
    fixations.loc[rows, "word"] //= 2
    return Corpus(items, fixations)


def build_feature_table(ids, vectors, streams=("utterance",)):
    return pd.concat(
        pd.DataFrame({"id": ids, "stream": stream, "vector": list(vectors.astype(np.float32))})
        for stream in streams
    )
