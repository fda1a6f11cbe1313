"""`askance.evaluate`: the pipeline's comparison of one system, in memory and with no project."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from sklearn.base import clone

from askance.core.config.experiments import Experiment
from askance.core.config.features import DEFAULT_ENCODER
from askance.core.config.loading import parse_params
from askance.core.config.params import Params
from askance.core.errors import AskanceError
from askance.core.plugins import load_plugins
from askance.core.registry import CLIP_MODALITIES, ESTIMATORS, EstimatorSpec
from askance.core.resources import ADDRESS_VARIABLE, get_ray_address
from askance.core.runtime import Runtime
from askance.core.system import TFIDF, SystemSpec, add_references, is_baseline
from askance.core.tables import get_label_names
from askance.data.corpora.corpus import Corpus
from askance.data.folds import assign_folds
from askance.data.memory_store import MemoryStore
from askance.evaluation.comparison import compare_systems, group_comparable_runs
from askance.evaluation.experiment import evaluate_systems
from askance.models.base import Estimator
from askance.models.sklearn_estimator import SklearnEstimator
from askance.project.dataframes import File, Settings, Table, load_corpus
from askance.project.default_study import build_model_settings, get_default_protocol
from askance.project.entries import NAME, apply_settings
from askance.report.evaluation import Evaluation
from askance.report.methods import list_encoders

DEFAULT_SYSTEM = "probe:text+gaze"
_UNREGISTERED_NAME = "estimator"
# `gaze` is also a key of a corpus entry. The others are set by the arguments.
_SECTIONS = {field.name for field in fields(Params)} - {"gaze", "study", "corpora", "experiments"}


def evaluate(
    items: Table | None,
    gaze: Table | Sequence[File],
    *,
    label: str,
    text: str | None = None,
    readers: Table | None = None,
    encoder: str = DEFAULT_ENCODER,
    estimator: Any = DEFAULT_SYSTEM,
    settings: Settings = None,
) -> Evaluation:
    """Return whether gaze helps to predict a label, beyond the text and its length.

    Args:
        items: A file or DataFrame with one row for each text, or None to take them from the areas.
        gaze: An eye tracker's exports, or a DataFrame of fixations.
        label: The column of labels, in `items`, `readers` or `gaze`.
        text: The column of texts, if it has no usual name.
        readers: A file or DataFrame with one row for each participant.
        encoder: A Hugging Face name or a directory, or `tfidf`.
        estimator: A system's name, an `Estimator` subclass or a scikit-learn classifier.
        settings: Keys of a corpus entry or of the params, such as `{"folds.count": 10}`.
    """
    entry = dict(settings or {})
    keys = [key for key in entry if key.partition(".")[0] in _SECTIONS or key == "gaze.select"]
    sections = {key: entry.pop(key) for key in keys}
    corpus = load_corpus(items, gaze, text=text, labels=[label], readers=readers, settings=entry)
    if corpus.trials.empty:
        raise AskanceError("gaze must name an eye tracker's export with trials; got none")
    with _resolve_estimator(estimator) as system:
        if encoder == TFIDF:
            system = _add_tfidf(system)
        values = {"study": NAME} | build_model_settings(len(corpus.items), encoder)
        values["corpora"] = {NAME: {"format": "tables", "folder": ".", "gaze_from": NAME}}
        params = parse_params(apply_settings(values, sections), Path("settings"))
        try:
            params.validate_encoder(system)
        except ValueError as error:
            raise AskanceError(str(error)) from None
        runtime = Runtime.select(params.device, params.precision)
        with runtime.activate():
            store = build_store(corpus, params)
            if system.predicts_gaze or ("text" in system.inputs and not system.encoder):
                store = _add_text_vectors(store, params, runtime)
            return evaluate_corpus(corpus, system, params, store, runtime)


def build_store(corpus: Corpus, params: Params) -> MemoryStore:
    """Return the tables of `corpus`, with the folds of `params`."""
    return MemoryStore.from_corpus(NAME, corpus, assign_folds(corpus.items, params.folds))


def evaluate_corpus(
    corpus: Corpus,
    system: SystemSpec,
    params: Params,
    store: MemoryStore,
    runtime: Runtime,
    *,
    with_baselines: bool = True,
) -> Evaluation:
    """Return the verdict on `system` for the first label of `corpus`, whose tables are in `store`.

    The settings are `params`, and the models run on `runtime`. The trivial baselines are added
    `with_baselines`.
    """
    label, protocol = get_label_names(corpus.items)[0], system.protocol
    default = get_default_protocol(corpus, label)
    subset, held_out = protocol.subset or default.subset, protocol.held_out or default.held_out
    system = replace(system, protocol=replace(protocol, subset=subset, held_out=held_out))
    systems = [other for other in add_references(system) if not is_baseline(str(other))]
    if store.load_task(NAME, label).is_by_reader:  # where PLM-AS needs a fourth control
        systems.append(replace(system, shuffled_gaze=True))
    entry = Experiment(corpus=NAME, label=label, systems=tuple(dict.fromkeys(map(str, systems))))
    result, metadata = evaluate_systems(
        params, entry, store, runtime, cached=False, with_baselines=with_baselines
    )
    predictions = result.predictions
    tables = compare_systems(group_comparable_runs(predictions), None, None, params.compare)
    item_count, reader_count = predictions[["item", "reader"]].nunique()
    counts = f"{item_count} of {len(corpus.items)} items" + f" and {reader_count} readers" * bool(
        reader_count
    )
    notes = [f"Tested on {counts}.", *(f"Encoder: {name}." for name in list_encoders(metadata))]
    notes += [
        f"Excluded as {key.replace('_', ' ')}: {n}." for key, n in corpus.removed.items() if n
    ]
    return Evaluation.from_tables(tables, predictions, notes)


def _add_text_vectors(store: MemoryStore, params: Params, runtime: Runtime) -> MemoryStore:
    # Imported here, so that TF-IDF does not wait for transformers.
    from askance.features.text import TextEncoder

    items = store.read_table(NAME, "items")
    rows, features = TextEncoder(params.text, runtime).encode_items(items, "text")
    table = rows.assign(vector=list(features.vectors))
    return store.add_tables(NAME, {"text": table}, **features.metadata)


def _add_tfidf(system: SystemSpec) -> SystemSpec:
    if system.encoder not in (None, TFIDF) or system.predicts_gaze or system.spec.group == "plm_as":
        raise AskanceError(f"{system} needs a pretrained encoder; got {TFIDF}")
    return _parse_system(str(replace(system, encoder=TFIDF))) if "text" in system.inputs else system


def _parse_system(name: str) -> SystemSpec:
    try:
        system = SystemSpec.parse(name)
    except ValueError as error:
        raise AskanceError(str(error)) from None
    needs_study = system.inputs & {*CLIP_MODALITIES, "*"} or system.protocol.source
    if len(add_references(system)) == 1 or needs_study or system.generates_gaze:
        raise AskanceError(
            f"the system must read intact gaze and need no clips, generator or other corpus, as "
            f"{DEFAULT_SYSTEM} does; got {name}"
        )
    return system


@contextmanager
def _resolve_estimator(estimator: Any) -> Iterator[SystemSpec]:
    """Yield the system of `estimator`. One without a name is registered within the block."""
    load_plugins()
    if isinstance(estimator, str):
        yield _parse_system(estimator)
        return
    if get_ray_address():
        raise AskanceError(
            f"Ray's workers know only registered estimators. Unset {ADDRESS_VARIABLE}, or write a "
            "plugin and pass its system's name"
        )
    if not (isinstance(estimator, type) and issubclass(estimator, Estimator)):
        estimator = _wrap_classifier(estimator)
    name = _UNREGISTERED_NAME + "_" * (_UNREGISTERED_NAME in ESTIMATORS)
    ESTIMATORS[name] = EstimatorSpec(name, estimator, modalities=("text", "gaze"))
    try:
        yield SystemSpec(name, ("text", "gaze"))
    finally:
        del ESTIMATORS[name]


def _wrap_classifier(classifier: Any) -> type[Estimator]:
    if isinstance(classifier, type) or not hasattr(classifier, "get_params"):
        raise AskanceError(
            "estimator must be a system's name, an Estimator subclass or an instance of a "
            f"scikit-learn classifier; got {classifier!r}"
        )
    seed_keys = [key for key in classifier.get_params() if key.endswith("random_state")]

    class WrappedClassifier(SklearnEstimator):
        def build_model(self, seed: int) -> Any:
            return clone(classifier).set_params(**dict.fromkeys(seed_keys, seed))

    return WrappedClassifier
