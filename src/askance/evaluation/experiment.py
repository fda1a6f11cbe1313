"""Running an entry under `experiments` that classifies, beside the trivial baselines."""

from functools import partial, reduce

from askance.core.config.experiments import Experiment
from askance.core.config.params import Params
from askance.core.paths import get_output_path
from askance.core.registry import PROBE, RECORDING_FORMAT
from askance.core.runtime import Runtime
from askance.core.stage import Metrics
from askance.core.system import EvaluationProtocol, SystemSpec
from askance.core.tables import EPOCHS, LABEL_PREDICTIONS, write_table
from askance.data.recording_format import has_recording_formats
from askance.data.store import CorpusStore
from askance.data.task import Task
from askance.evaluation.classification import build_full_scorer
from askance.evaluation.cross_validation import CrossValidationResult, cross_validate
from askance.evaluation.fold import Fold
from askance.evaluation.gain_curves import compute_gain_curves
from askance.evaluation.splitters import build_folds
from askance.models.factory import PipelineFactory
from askance.models.pipeline import SystemPipeline
from askance.models.state import merge_metadata


def run_experiment(params: Params, stage: str, name: str, runtime: Runtime) -> Metrics:
    """Run the entry `name` of `stage` in `params` on `runtime`, write its tables, and score it."""
    entry = getattr(params.experiments, stage)[name]
    store = CorpusStore(getattr(entry, "source", None))
    result, metadata = evaluate_systems(params, entry, store, runtime)
    get_path = partial(get_output_path, params.study, stage, name)
    provenance = metadata | {"hardware": runtime.get_metadata()}
    write_table(get_path("predictions"), result.predictions, LABEL_PREDICTIONS, provenance)
    write_table(get_path("epochs"), result.epochs, EPOCHS, provenance)
    if stage == PROBE:
        write_table(get_path("gain_curves"), compute_gain_curves(params, entry, store, runtime))
    return metadata | {
        system: build_full_scorer(rows).summarize_scores()
        for system, rows in result.predictions.groupby("system", sort=False)
    }


def evaluate_systems(
    params: Params,
    entry: Experiment,
    store: CorpusStore,
    runtime: Runtime,
    *,
    cached: bool = True,
    with_baselines: bool = True,
) -> tuple[CrossValidationResult, Metrics]:
    """Return the cross-validation of `entry` by `params`, and the encoders behind its systems.

    The tables come from `store`, and the models run on `runtime`. Fits are stored if `cached`.
    The trivial baselines are added `with_baselines`.
    """
    task = store.load_task(entry.corpus, entry.label)
    factory = PipelineFactory(params, store, task, runtime, cached=cached)
    systems, folds = plan_experiment(params, entry, task, factory)
    names = list_baselines(task) if with_baselines else []
    systems += [SystemSpec(name, protocol=protocol) for protocol in folds for name in names]
    pipelines = [factory.build_pipeline(system) for system in systems]
    metadata = reduce(merge_metadata, map(_get_metadata, pipelines))
    for key in metadata.keys() & {"encoders", "revisions"}:
        metadata[key] = dict(sorted(metadata[key].items()))
    return cross_validate(pipelines, folds, entry.repeats), metadata


def plan_experiment(
    params: Params, entry: Experiment, task: Task, factory: PipelineFactory
) -> tuple[list[SystemSpec], dict[EvaluationProtocol, list[Fold]]]:
    """Return the systems of `entry` that `factory` expands, and the folds of `task` by protocol.

    It trains nothing, and raises if a fold under `params` lacks a class or a system's gaze.
    """
    systems = factory.expand_systems(entry.parse_systems())
    folds = {
        protocol: build_folds(task, params.folds, protocol, entry.recorded_items, entry.test_share)
        for protocol in dict.fromkeys(system.protocol for system in systems)
    }
    for system in systems:
        for fold in folds[system.protocol]:
            factory.validate_gaze(system, fold.split.samples)
    return systems, folds


def _get_metadata(pipeline: SystemPipeline) -> Metrics:
    """Return the encoders of `pipeline`, under keys that those of `@encoder_NAME` do not share."""
    metadata, name = pipeline.metadata, pipeline.system.encoder
    if name is None:
        return metadata
    keys = {"encoder": "encoders", "revision": "revisions"}
    values = {key: metadata.get(key) or metadata.get(keys[key], {}).get("text") for key in keys}
    return {keys[key]: {f"encoder_{name}": value} for key, value in values.items() if value}


def list_baselines(task: Task) -> list[str]:
    """Return the names of the baselines that `task` has the inputs for."""
    optional = {"speaker": task.items["speaker"].notna().any(), "reader": task.is_by_reader}
    optional[RECORDING_FORMAT] = has_recording_formats(task.items)
    return ["majority", "length", *filter(optional.get, optional)]
