"""The estimators that PLM-AS is compared with: three on TF-IDF, and a CNN."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import LinearSVC
from torch import nn
from torch.nn import functional

from askance.core.config.models import ClassicalSettings
from askance.core.runtime import Runtime
from askance.data.samples import Samples, TrainingSet
from askance.features.pretrained import Checkpoint, LazyLoadMixin
from askance.models.nn.convolutions import SequenceCnn, Windows
from askance.models.nn.feed_forward import build_feed_forward
from askance.models.sklearn_estimator import SklearnEstimator
from askance.models.trainer import NetworkEstimator, TrainingJob
from askance.models.training import BatchSource, get_item_rows

_MAX_TERMS = 20_000


class NaiveBayesClassifier(SklearnEstimator):
    """Multinomial naive Bayes on the TF-IDF of words and word pairs."""

    def fit(self, training_set: TrainingSet, seed: int) -> Self:
        """Fit the vocabulary to each text of `training_set` once, and the model with `seed`."""
        self._vectorizer = _fit_vectorizer(training_set.samples)
        return super().fit(training_set, seed)

    def get_features(self, samples: Samples) -> Any:
        """Return the TF-IDF matrix of `samples`."""
        return self._vectorizer.transform(samples.items["text"])

    def build_model(self, seed: int) -> Any:
        """Return the classifier, with equal class priors. `seed` has no effect."""
        return MultinomialNB(alpha=0.1, fit_prior=False)


class SvmClassifier(NaiveBayesClassifier):
    """A linear SVM on the same features."""

    def build_model(self, seed: int) -> Any:
        """Return the classifier, with balanced classes and `seed`."""
        return LinearSVC(class_weight="balanced", random_state=seed)


class MlpClassifier(NetworkEstimator):
    """One hidden layer on the same features."""

    def build_job(self, training_set: TrainingSet) -> TrainingJob:
        """Fit the vocabulary to `training_set`, and return the job that trains on it."""
        self._vectorizer = _fit_vectorizer(training_set.samples)
        return super().build_job(training_set)

    def build_network(self, settings: ClassicalSettings) -> nn.Module:
        """Return a new network of the size that `settings` give."""
        sizes = [len(self._vectorizer.vocabulary_), settings.hidden_size, len(self._class_sizes)]
        return build_feed_forward(sizes, settings.dropout)

    def build_batches(self, samples: Samples, targets: np.ndarray) -> BatchSource:
        """Return the TF-IDF rows of `samples`, with `targets`."""
        terms, runtime = self._vectorizer.transform(samples.items["text"]), self.context.runtime
        row_counts = np.ones_like(samples.row_counts)
        return BatchSource(
            lambda items: (runtime.to_device(terms[items].toarray()),), targets, row_counts
        )


class CnnClassifier(NetworkEstimator):
    """Max-pooled filters over word vectors, over fixations, or over both."""

    def get_metadata(self) -> dict[str, Any]:
        """Return the encoder whose word vectors it reads, if it reads text."""
        return self._words.checkpoint.get_metadata() if "text" in self.system.modalities else {}

    def build_network(self, settings: ClassicalSettings) -> nn.Module:
        """Return a new network of the size that `settings` give."""
        return SequenceCnn(self._channels, len(self._class_sizes), settings)

    def build_batches(self, samples: Samples, targets: np.ndarray) -> BatchSource:
        """Return windows over the tokens and fixations of `samples`, with `targets`."""
        runtime, row_counts = self.context.runtime, np.ones_like(samples.row_counts)
        # For each stream, a table of vectors and the sequences of indices in it.
        streams: dict[str, tuple[torch.Tensor, Sequence[Any]]] = {}
        if "text" in self.system.modalities:
            options = {"add_special_tokens": False, "verbose": False}
            tokens = self._words.tokenizer(samples.items["text"].tolist(), **options)
            streams["text"] = (self._words.vectors, tokens.input_ids)
        if fixations := samples.row_features.get("fixations"):
            values, row_counts = np.concatenate(fixations), samples.row_counts
            ends = np.cumsum([len(row) for row in fixations])
            table = _build_table(torch.from_numpy(values), runtime)
            streams["gaze"] = (table, np.split(np.arange(len(values)), ends[:-1]))
        self._channels = {name: table.shape[1] for name, (table, _) in streams.items()}
        width = max(self.settings.widths)

        def get_inputs(items: np.ndarray) -> tuple[Any, ...]:
            indices = {"text": items, "gaze": get_item_rows(items, row_counts)}
            windows = {
                name: Windows.from_sequences(
                    table, [sequences[i] for i in indices[name]], width, runtime
                )
                for name, (table, sequences) in streams.items()
            }
            return windows, runtime.to_device(np.arange(len(items)).repeat(row_counts[items]))

        return BatchSource(get_inputs, targets, row_counts)

    @property
    def _words(self) -> "_WordVectors":
        name, context = self.settings.embeddings, self.context
        return context.get_shared("word_vectors", lambda: _WordVectors(name, context.runtime))


class _WordVectors(LazyLoadMixin):
    def __init__(self, name: str, runtime: Runtime) -> None:
        self.checkpoint, self._runtime = Checkpoint.resolve(name), runtime

    @cached_property
    def tokenizer(self) -> Any:
        return self.checkpoint.load_tokenizer()

    @cached_property
    def vectors(self) -> torch.Tensor:
        model = self.checkpoint.load_model(dtype=torch.float32)
        vectors = model.get_input_embeddings().weight.detach()
        return _build_table(functional.normalize(vectors - vectors.mean(dim=0)), self._runtime)


def _fit_vectorizer(samples: Samples) -> TfidfVectorizer:
    return TfidfVectorizer(
        token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2), max_features=_MAX_TERMS, dtype=np.float32
    ).fit(samples.items["text"])


def _build_table(vectors: torch.Tensor, runtime: Runtime) -> torch.Tensor:
    """Append the row of zeros that pads a window."""
    return functional.pad(vectors, (0, 0, 0, 1)).to(runtime.device, runtime.dtype)
