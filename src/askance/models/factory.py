"""From a system's name to its pipeline: the one place that loads an estimator's inputs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import chain
from typing import Any

import pandas as pd

from askance.core.config.features import ACOUSTIC_ENCODER, PAPER_AUDIO
from askance.core.config.params import Params
from askance.core.errors import AskanceError, format_list
from askance.core.registry import FEATURE_MODALITIES, PROBE, RECORDING_FORMAT
from askance.core.runtime import Runtime
from askance.core.system import TFIDF, WILDCARD, SystemSpec, add_references
from askance.core.tables import get_stream_vectors
from askance.data.gaze_corpus import GazeCorpus
from askance.data.recording_format import has_recording_formats
from askance.data.samples import Samples
from askance.data.store import CorpusStore
from askance.data.task import Task
from askance.models import transforms
from askance.models.base import Estimator, FitContext
from askance.models.gaze_regression import GazeRegressor
from askance.models.pipeline import SystemPipeline, Transform
from askance.models.predicted_gaze import CrossFittedGaze, PublishedGaze, TransferredGaze


class PipelineFactory:
    """Builds the pipelines of one stage, which share their tables and pretrained models.

    Args:
        params: The study's settings.
        store: Where the tables are read from.
        task: The corpus and label.
        runtime: The device and precision.
        cached: Whether the pipelines read and write the on-disk cache of fits.
    """

    def __init__(
        self,
        params: Params,
        store: CorpusStore,
        task: Task,
        runtime: Runtime,
        *,
        cached: bool = True,
    ) -> None:
        self._params, self._store, self._task, self._cached = params, store, task, cached
        self._context = FitContext(runtime, task.label, store.get_class_names(task))
        self._encoded_texts: dict[str, tuple[pd.DataFrame, dict[str, Any]]] = {}
        self._read_table = cache(partial(store.read_table, task.corpus))
        # The factory's own shared objects hold test items' gaze, so no estimator may reach them.
        self._shared_by_module: defaultdict[Any, dict[str, Any]] = defaultdict(dict)

    def expand_systems(self, names: Sequence[SystemSpec]) -> list[SystemSpec]:
        """Return `names`, with each `*` replaced by the combinations that the corpus allows."""
        systems = [system for name in names for system in self._expand_system(name)]
        if all(system.model == PROBE for system in systems):  # it costs seconds
            systems = list(dict.fromkeys(chain(*map(add_references, systems))))
        if not systems:
            raise AskanceError(f"{self._task.corpus} has no gaze for {format_list(names)}")
        return systems

    def validate_gaze(self, system: SystemSpec, samples: Samples) -> None:
        """Raise unless `samples`, those of one split, have the recorded gaze of `system`."""
        corpus, ids, has_gaze = self._task.corpus, samples.items["id"], samples.item_has_gaze
        reads_fixations = system.inputs & {"scanpaths", "fixations"}  # which nothing imputes
        if not system.reads_recorded_gaze or (system.imputes_gaze and not reads_fixations):
            return
        if not has_gaze.any():
            raise AskanceError(f"{system} needs recorded gaze, and {corpus} has none")
        if not has_gaze.all():
            raise AskanceError(
                f"{system} needs gaze for every item of {corpus}. "
                f"Add @d2 to leave out those with none: {format_list(ids[~has_gaze])}"
            )
        # `isin` on strings loops over its argument in Python.
        if reads_fixations and not ids.isin(self._read_table("fixations")["item"].unique()).all():
            raise AskanceError(f"{system} reads scanpaths, and {corpus} has only measures")

    def build_pipeline(self, system: SystemSpec) -> SystemPipeline:
        """Return the pipeline of `system`, or raise if the corpus lacks one of its inputs."""
        samples = self._task.samples.add_item_features(**dict(self._load_features(system)))
        system_transforms = list(self._build_transforms(system))
        # A transfer predicts gaze itself, and does not depend on that table.
        tables = (*FEATURE_MODALITIES, *["predicted_gaze"] * (not self._store.source))
        read_metadata = partial(self._store.read_metadata, self._task.corpus)
        metadata = {name: read_metadata(name) for name in tables if name in system.inputs}
        metadata |= {"paper_audio": {"encoder": ACOUSTIC_ENCODER}} if system.paper_audio else {}
        if system.encoder and "text" in system.inputs:
            is_tfidf = system.encoder == TFIDF
            metadata["text"] = (
                {"encoder": TFIDF} if is_tfidf else self._encode_texts(system.encoder)[1]
            )
        settings, *extra_settings = self._params.get_settings(system)
        if not issubclass(cls := system.spec.import_class(), Estimator):
            raise AskanceError(f"{system}: {cls} must subclass Estimator or SklearnEstimator")
        context = replace(
            self._context, shared=self._shared_by_module[cls.__module__, system.encoder]
        )
        context = replace(context, feature_metadata=metadata, extra_settings=extra_settings)
        estimator, seeds = cls(system, settings, context), self._params.get_seeds(system)
        return SystemPipeline(estimator, system_transforms, samples, seeds, cached=self._cached)

    def _expand_system(self, system: SystemSpec) -> list[SystemSpec]:
        if system.modalities != WILDCARD:
            return [system]
        subset, names = system.protocol.subset, {*system.spec.modalities}
        has_gaze = subset in ("d1", "d2") or (not subset and self._task.samples.item_has_gaze.all())
        names.discard("predicted_gaze" if has_gaze else "gaze")
        empty = {name for name in names - {"text", "gaze"} if self._read_table(name).empty}
        return system.expand_wildcard(tuple(names - empty))

    def _load_features(self, system: SystemSpec) -> Iterator[tuple[str, Any]]:
        corpus, ids = self._task.corpus, self._task.items["id"]
        for modality in filter(system.inputs.__contains__, FEATURE_MODALITIES):
            variant = {"audio": system.paper_audio, "text": system.encoder}.get(modality) or None
            if variant is None:
                table = self._read_table(modality)
            elif variant == TFIDF:  # which is fitted in each fold
                continue
            else:
                table = (
                    self._encode_texts(variant)[0]
                    if isinstance(variant, str)
                    else self._paper_audio
                )
            streams = {modality: "utterance"}
            if "context" in system.inputs and (table["stream"] == "context").any():
                streams[f"{modality}_context"] = "context"
            for name, stream in streams.items():
                missing = ids[~ids.isin(table["id"][table["stream"] == stream])]
                if len(missing) == len(ids):
                    raise AskanceError(f"{system} needs {name}, and {corpus} has no clips with any")
                if len(missing):
                    raise AskanceError(
                        f"{system} needs a {stream} clip for every item of {corpus}. Add them, or "
                        f"set `scenes: with_clips` to leave out: {format_list(missing)}"
                    )
                stack_vectors = partial(get_stream_vectors, table, stream, ids)
                yield name, self._context.get_shared(f"{name}/{variant}", stack_vectors)

    def _build_transforms(self, system: SystemSpec) -> Iterator[Transform]:
        inputs, corpus = system.inputs, self._task.corpus
        if RECORDING_FORMAT in inputs:
            if not has_recording_formats(self._task.items):
                raise AskanceError(
                    f"{system} needs an utterance clip for every item of {corpus}. Add them, or "
                    "set `scenes: with_clips`"
                )
            yield transforms.FormatEncoder()
        if "text" in inputs and system.encoder == TFIDF:
            yield transforms.TfidfEncoder()
        if "gaze" in inputs and system.model == PROBE:
            yield transforms.LogMeasures()
        elif "gaze" in inputs:
            yield transforms.MeasureSelector(self._params.gaze.select)
        if "mean_gaze" in inputs:
            yield transforms.MeanGazeTargets()
        if "scanpaths" in inputs:
            yield transforms.RecordedScanpaths(self._read_table("fixations"))
        if "fixations" in inputs:
            yield transforms.FixationScaler(self._read_table("fixations"))
        if system.predicts_gaze:
            yield self._build_gaze_transform(system)
        if system.generates_gaze:
            # Imported here, so that other systems do not wait for transformers.
            from askance.models.scanpath_generation import GeneratedScanpaths, GeneratorTrainer

            create = partial(GeneratorTrainer, self._params, self._store, self._context.runtime)
            yield GeneratedScanpaths(self._context.get_shared("generator", create), corpus)

    def _build_gaze_transform(self, system: SystemSpec) -> Transform:
        params, store, corpus = self._params, self._store, self._task.corpus
        if system.authors:
            table = self._read_table("reported")
            table = table[table["reader"].isna()].drop(columns="reader").set_index("item")
            if table.empty:
                raise AskanceError(f"{system} needs published predictions, and {corpus} has none")
            return PublishedGaze(system, table)
        source = store.source or params.corpora[corpus].gaze_from
        is_cross_fitted = store.source or source == corpus
        if is_cross_fitted and replace(store, source=None).read_table(source, "trials").empty:
            alternative = ", or add @no_gaze" * ("no_gaze" in system.spec.suffixes)
            raise AskanceError(
                f"{system} has no gaze to learn from, since {source} has none. Name a corpus with "
                f"recorded gaze as {'source' if store.source else 'gaze_from'}{alternative}"
            )
        regressor = GazeRegressor.from_settings(params.gaze_predictor, self._context.runtime)
        seeds = params.gaze_predictor.get_seeds(params.seed)
        load_corpus = partial(GazeCorpus.from_store, store)
        texts = self._context.get_shared("gaze_corpus", partial(load_corpus, corpus))
        arguments = (system, params.get_seeds(system), regressor, seeds, texts)
        if is_cross_fitted:
            # The table's own values have seen gaze that a fold holds out or hides.
            return CrossFittedGaze(*arguments)
        table = self._read_table("predicted_gaze")
        names = store.read_metadata(corpus, "predicted_gaze")["names"]
        return TransferredGaze(*arguments, table, names, partial(load_corpus, source))

    def _encode_texts(self, name: str) -> tuple[pd.DataFrame, dict[str, Any]]:
        """Return the table of vectors from the entry `name` of `encoders`, and its metadata."""
        if name not in self._encoded_texts:
            # Imported here, so that other systems do not wait for transformers.
            from askance.features.text import TextEncoder

            settings = replace(self._params.text, encoder=self._params.encoders[name])
            encoder = TextEncoder(settings, self._context.runtime)
            rows, features = encoder.encode_items(self._read_table("items"), f"{name} text")
            self._encoded_texts[name] = (
                rows.assign(vector=list(features.vectors)),
                features.metadata,
            )
        return self._encoded_texts[name]

    @cached_property
    def _paper_audio(self) -> pd.DataFrame:
        # Imported here, so that other systems load no decoder.
        from askance.features.audio.acoustic import extract_acoustic_features
        from askance.features.clip_tables import compute_clip_features

        extract = partial(extract_acoustic_features, settings=PAPER_AUDIO)
        rows, features = compute_clip_features(self._read_table("items"), "audio", extract)
        return rows.assign(vector=list(features.vectors))
