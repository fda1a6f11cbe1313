"""Fitting the scanpath generator on several corpora, and sampling texts that it never saw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from askance.core.cache import compute_fingerprint
from askance.core.config.models import GeneratorSettings
from askance.core.config.params import Params
from askance.core.errors import AskanceError
from askance.core.runtime import Runtime
from askance.data.folds import normalize_text_key
from askance.data.samples import Samples, Split
from askance.data.store import CorpusStore
from askance.features.pretrained import Checkpoint
from askance.features.text import WordEncoder
from askance.models.nn.generator import ScanpathGenerator, sample_scanpaths
from askance.models.nn.generator_batch import Scanpath, build_generator_batches, build_slots
from askance.models.nn.weights import get_weights, load_weights
from askance.models.persistence import get_pinned_name
from askance.models.pipeline import Transform
from askance.models.state import ModelState
from askance.models.trainer import CachedTrainer, TrainingJob
from askance.models.training import BatchSource, predict_outputs


class GeneratorTrainer:
    """Fits generators to subsets of the trials, which a `mask` selects.

    Args:
        params: The study's settings.
        store: Where the scanpaths of `generator.corpora` are read from.
        runtime: The device, and the precision of the word encoder.
    """

    def __init__(self, params: Params, store: CorpusStore, runtime: Runtime) -> None:
        settings = params.generator
        tables = {name: store.read_scanpaths(params.study, name) for name in settings.corpora}
        if not tables:
            raise AskanceError("generator.corpora must name a corpus with scanpaths; got []")
        for corpus, table in tables.items():
            if table.empty:
                raise AskanceError(f"generator.corpora names {corpus}, which has no scanpaths")
        self.trials = pd.concat(tables, names=["corpus"]).reset_index(0).reset_index(drop=True)
        self.trials["key"] = self.trials["text"].map(normalize_text_key)
        self.settings, self.seeds, self.corpora = (
            settings,
            settings.get_seeds(params.seed),
            [*tables],
        )
        self.checkpoint = Checkpoint.resolve(settings.encoder)
        self._encoder = WordEncoder(self.checkpoint, runtime)
        # The last digits of a word's vector depend on the other texts of its batch.
        texts = sorted(set(map(tuple, self.trials["words"])))
        self._vectors_key = compute_fingerprint(self.checkpoint.revision, runtime.precision, texts)
        self._runtime = replace(runtime, precision="fp32")  # too small to gain from bf16

    def exclude_folds(self, *folds: int) -> np.ndarray:
        """Return the mask of the trials whose text is in none of `folds`, in any corpus."""
        keys = self.trials["key"]
        return ~keys.isin(keys[self.trials["fold"].isin(folds)]).to_numpy()

    def fit_network(
        self, mask: np.ndarray, seed: int, *, baseline: bool = False
    ) -> ScanpathGenerator:
        """Return a generator fitted in `mask` with `seed`. The `baseline` reads no word vectors."""
        trials = self.trials[mask]
        items = trials.drop_duplicates(["corpus", "item"])
        if len(items) < 2:
            raise AskanceError(f"the generator needs 2 texts with scanpaths; got {len(items)}")
        vector_size = 0 if baseline else self.checkpoint.load_config().hidden_size

        def build_network(settings: GeneratorSettings) -> ScanpathGenerator:
            sizes = (len(self.corpora), vector_size, settings.hidden_size)
            return ScanpathGenerator(*sizes, settings.dropout)

        steps = [np.concatenate(trials[name].tolist()) for name in ("path", "durations_ms")]
        texts = list(zip(items["corpus"], map(list, items["words"]), strict=True))
        inputs = (self._vectors_key, self.corpora, vector_size, texts)
        cache_key = (inputs, steps, list(map(len, trials["path"])))
        batches, training_mask = self._build_batches(trials), np.ones(len(items), bool)
        job = TrainingJob(build_network, batches, items["part"], training_mask, self._runtime)
        trainer = CachedTrainer(__file__, job, cache_key)
        weights = trainer.fit_weights(replace(self.settings, samples=1), seed)
        return load_weights(lambda: build_network(self.settings), weights, self._runtime)

    def fit_state(self, mask: np.ndarray, corpus: str) -> ModelState:
        """Return a generator fitted in `mask` that imitates `corpus`, for a `ScanpathSampler`."""
        metadata = self.checkpoint.get_metadata() | {
            "corpora": self.corpora,
            "reads_like": self.select_corpus(mask, corpus),
            "hidden_size": self.settings.hidden_size,
            "samples": self.settings.samples,
        }
        return ModelState(metadata, get_weights(self.fit_network(mask, self.seeds[0])))

    def compute_likelihoods(self, network: ScanpathGenerator, mask: np.ndarray) -> np.ndarray:
        """Return each trial's log likelihood of jumps and of durations in `mask`, by `network`."""
        batches = self._build_batches(self.trials[mask])
        items = np.arange(len(batches.targets))
        return predict_outputs(network, batches, items, self.settings.batch_size, self._runtime)

    def sample_scanpaths(
        self, network: ScanpathGenerator, corpus: str, items: pd.DataFrame, count: int, seed: int
    ) -> list[list[Scanpath]]:
        """Return `count` scanpaths for each of `items`, as readers of `corpus` would make them.

        They are drawn from `network` with `seed`.
        """
        words = list(items["words"])
        slots = self._build_slots(items["id"], words, [corpus] * len(words))
        return sample_scanpaths(network, words, slots, count, seed, self._runtime)

    def select_corpus(self, mask: np.ndarray, corpus: str) -> str:
        """Return whose readers to imitate: `corpus` if `mask` has any, or else the first corpus."""
        corpora = self.trials["corpus"][mask].unique()
        return corpus if corpus in corpora else corpora[0]

    @cached_property
    def _vectors(self) -> dict[tuple[str, ...], np.ndarray]:
        items = self.trials.drop_duplicates(["corpus", "item"])
        ids = items["corpus"] + ": " + items["item"]
        return self._encode_words(dict(zip(ids, items["words"], strict=True)))

    def _encode_words(
        self, texts: Mapping[str, Sequence[str]]
    ) -> dict[tuple[str, ...], np.ndarray]:
        return dict(zip(map(tuple, texts.values()), self._encoder.encode(texts), strict=True))

    def _build_slots(
        self, ids: pd.Series, texts: Sequence[Sequence[str]], corpora: Sequence[str]
    ) -> list[np.ndarray]:
        vectors, pairs = self._vectors, zip(ids, texts, strict=True)
        if new_texts := {item: words for item, words in pairs if tuple(words) not in vectors}:
            # Not stored: floats depend on their batch, which would depend on the earlier calls.
            vectors = vectors | self._encode_words(new_texts)
        return [
            build_slots(words, vectors[tuple(words)], np.equal(self.corpora, corpus))
            for words, corpus in zip(texts, corpora, strict=True)
        ]

    def _build_batches(self, trials: pd.DataFrame) -> BatchSource:
        items = trials.drop_duplicates(["corpus", "item"])
        return build_generator_batches(
            self._build_slots(items["item"], list(items["words"]), list(items["corpus"])),
            list(map(Scanpath, trials["path"], trials["durations_ms"])),
            trials.groupby(["corpus", "item"], sort=False).size().to_numpy(),
            self._runtime,
        )


@dataclass(frozen=True)
class GeneratedScanpaths(Transform):
    """Adds the item feature `scanpaths`, sampled by `trainer` for the items of `corpus`."""

    trainer: GeneratorTrainer
    corpus: str

    def get_training_mask(self, split: Split) -> np.ndarray:
        """Return the mask of the trials that `split` neither tests nor hides."""
        trials, allowed, samples = self.trainer.trials, split.auxiliary_trials, split.samples
        columns = ["item", "reader"]
        keys, allowed_keys = map(pd.MultiIndex.from_frame, (trials[columns], allowed[columns]))
        # Corpora from one lab may share their readers.
        unseen_readers = set(samples.rows["reader"]) - set(allowed["reader"])
        is_other = (trials["corpus"] != self.corpus) & ~trials["reader"].isin(unseen_readers)
        is_excluded = trials["key"].isin(split.excluded_text_keys).to_numpy()
        mask = (keys.isin(allowed_keys) | is_other.to_numpy()) & ~is_excluded
        if is_excluded.any() and (samples.items["fold"][~split.training_mask] == split.index).all():
            # Leaving out that fold of every corpus lets all experiments share their fits.
            return mask & self.trainer.exclude_folds(split.index)
        return mask

    def fit_transform(self, samples: Samples, split: Split, seed: int) -> Samples:
        """Return `samples` with scanpaths drawn with `seed`.

        Each item's come from a model that saw neither it nor the test items of `split`.
        """
        trainer, training_mask = self.trainer, self.get_training_mask(split)
        fold_by_key = trainer.trials[training_mask].groupby("key")["fold"].first()
        folds = samples.text_keys.map(fold_by_key).fillna(-1).to_numpy(int)
        count, paths = trainer.settings.samples, dict[str, list[Scanpath]]()
        for fold in np.unique(folds):
            mask = training_mask & trainer.exclude_folds(fold)
            network = trainer.fit_network(mask, trainer.seeds[0])
            corpus, items = trainer.select_corpus(mask, self.corpus), samples.items[folds == fold]
            sampled = trainer.sample_scanpaths(network, corpus, items, count, seed)
            paths.update(zip(items["id"], sampled, strict=True))
        words = [[path.words for path in paths[item]] for item in samples.items["id"]]
        return samples.add_item_features(scanpaths=words)

    def get_state(self, split: Split) -> ModelState:
        """Return the generator of the test items of `split`."""
        state = self.trainer.fit_state(self.get_training_mask(split), self.corpus)
        return ModelState().with_children(generator=state)

    def get_metadata(self) -> dict[str, Any]:
        """Return the generator's encoder and its revision."""
        return {"generator": self.trainer.checkpoint.get_metadata()}


class ScanpathSampler:
    """The generator in `state`, loaded to run on `runtime`."""

    def __init__(self, state: ModelState, runtime: Runtime) -> None:
        metadata, self._runtime = state.metadata, replace(runtime, precision="fp32")
        checkpoint, corpora = Checkpoint.resolve(get_pinned_name(metadata)), metadata["corpora"]
        sizes = (len(corpora), checkpoint.load_config().hidden_size, metadata["hidden_size"])
        self._network = load_weights(lambda: ScanpathGenerator(*sizes, 0), state.arrays, runtime)
        self._corpus_mask = np.equal(corpora, metadata["reads_like"])
        self.encoder = WordEncoder(checkpoint, runtime, cached=False)

    def sample_scanpaths(
        self, texts: Mapping[str, list[str]], count: int, seed: int
    ) -> list[list[Scanpath]]:
        """Return `count` scanpaths, drawn with `seed`, for the words of each of `texts` by id."""
        words, vectors = list(texts.values()), self.encoder.encode(texts)
        slots = [build_slots(*text, self._corpus_mask) for text in zip(words, vectors, strict=True)]
        return sample_scanpaths(self._network, words, slots, count, seed, self._runtime)
