"""The stages' checks of a user's corpus and encoder, run before `init` writes anything."""

import warnings

from askance.core.config.encoders import find_directory
from askance.core.config.params import Params
from askance.core.errors import AskanceError
from askance.core.runtime import Runtime
from askance.core.tables import get_label_names
from askance.data.corpora.corpus import Corpus
from askance.data.folds import assign_folds
from askance.data.memory_store import MemoryStore
from askance.evaluation.experiment import plan_experiment
from askance.evaluation.splitters import build_folds
from askance.features.pretrained import Checkpoint
from askance.features.text import TextEncoder
from askance.features.tokenization import tokenize_words
from askance.models.factory import PipelineFactory
from askance.models.nn.encoder import load_encoder
from askance.models.transforms import MeasureSelector
from askance.project.entries import NAME


def pin_encoder(reference: str) -> str:
    """Return the encoder `reference` as an absolute directory, or as `name@commit` on the Hub."""
    checkpoint = Checkpoint.resolve(reference)
    return str(find_directory(reference) or checkpoint)


def validate_experiments(params: Params, corpus: Corpus) -> None:
    """Raise if a fold of an experiment in `params` lacks a class or the gaze of `corpus`."""
    store = MemoryStore.from_corpus(NAME, corpus, assign_folds(corpus.items, params.folds))
    runtime, selector = Runtime.select("cpu", "fp32"), MeasureSelector(params.gaze.select)
    for entry in params.experiments.get_label_experiments():
        task = store.load_task(NAME, entry.label)
        plan_experiment(params, entry, task, PipelineFactory(params, store, task, runtime))
    for label in get_label_names(corpus.items):
        if (task := store.load_task(NAME, label)).samples.item_has_gaze.any():
            with warnings.catch_warnings(action="ignore"):  # the stage `selection` prints them
                for fold in build_folds(task, params.folds):
                    selector.select_names(fold.split)


def validate_encoder(params: Params, corpus: Corpus) -> None:
    """Raise unless the text encoder in `params` loads, and accepts every text of `corpus`."""
    items = corpus.items.set_index("id")
    encoder = TextEncoder(params.text, Runtime.select("cpu", "fp32"), cached=False)
    tokens = encoder.tokenize_utterances(items["text"].to_dict())
    encoder.encode([max(tokens, key=len)])
    if params.experiments.plm_as:
        checkpoint = Checkpoint.resolve(params.plm_as.encoder)
        tokenize_words(checkpoint.load_tokenizer(), items["words"].to_dict())
        layer_count = load_encoder(checkpoint).config.num_hidden_layers
        if layer_count < (required := params.plm_as.trained_layers or 0):
            raise AskanceError(
                f"--encoder needs {required} or more layers for PLM-AS; got {layer_count}"
            )
