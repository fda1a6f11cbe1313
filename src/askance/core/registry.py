"""The estimators that a system's name can refer to, and what each one reads."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from operator import attrgetter
from os.path import isfile
from pkgutil import resolve_name
from traceback import extract_stack
from typing import TYPE_CHECKING, Any

from askance.core.errors import AskanceError

if TYPE_CHECKING:
    from askance.core.system import SystemSpec

CLIP_MODALITIES = ("audio", "video")
GAZE_MODALITIES = ("gaze", "predicted_gaze")
FEATURE_MODALITIES = ("text", *CLIP_MODALITIES)  # each has a table of vectors
MODALITIES = (*FEATURE_MODALITIES, *GAZE_MODALITIES)
SCANPATH_CONTROLS = ("random_words", "shuffled_order", "natural_order")
GENERATED, RECORDING_FORMAT = "generated", "recording_format"
INPUTS: tuple[str, ...] = (*MODALITIES, "context", "scanpaths", GENERATED)
INPUTS += ("fixations", "mean_gaze", RECORDING_FORMAT, "speaker", "reader")
BASELINE_GROUP, CUSTOM_GROUP, PROBE = "baseline", "custom", "probe"
Variant = tuple[str, ...]


def list_combinations(names: Variant) -> tuple[Variant, ...]:
    """Return every non-empty subset of `names`, smallest first, with each subset in order."""
    return tuple(subset for size in range(len(names)) for subset in combinations(names, size + 1))


def _remove_gaze(system: "SystemSpec") -> "SystemSpec":
    modalities = tuple(name for name in system.modalities if name not in GAZE_MODALITIES)
    if modalities or system.model == PROBE:
        return replace(system, modalities=modalities, authors=False)
    # No model is left without gaze, and text length is the main correlate of gaze.
    return type(system)("length", protocol=system.protocol)


@dataclass(frozen=True)
class EstimatorSpec:
    """An entry of the registry.

    Args:
        name: What a system's name starts with.
        target: The `Estimator` subclass, or `"module:Class"` to import it on first use.
        modalities: What may follow the colon, joined by `+` in this order.
        variants: The valid tuples of modalities. By default, every non-empty combination.
        get_inputs: From a system to the names of the inputs that its estimator receives.
        get_reference: From a system with gaze to the same model without gaze.
        suffixes: Which it takes of no_context, paper_audio, authors and no_gaze.
        group: For a built-in, its key under `experiments`, which is also its stage.
        settings_keys: For a built-in, its sections of the params.
        exportable: Whether it implements `get_state` and `load_state`.
        calibrated: Whether its probabilities need no temperature scaling.
        transferable: Whether it can run under `experiments.transfer`.
        convex: Whether a fit has no random initialisation, so that a verdict needs one seed.
    """

    name: str
    target: str | type
    modalities: Variant = ()
    variants: tuple[Variant, ...] = ()
    get_inputs: Callable[["SystemSpec"], Collection[str]] = attrgetter("modalities")
    get_reference: Callable[["SystemSpec"], "SystemSpec"] = _remove_gaze
    suffixes: Collection[str] = ()
    group: str = CUSTOM_GROUP
    settings_keys: tuple[str, ...] = ()
    exportable: bool = False
    calibrated: bool = False
    transferable: bool = False
    convex: bool = False

    def list_variants(self) -> tuple[Variant, ...]:
        """Return the tuples of modalities that a system of this estimator may have."""
        return self.variants or list_combinations(self.modalities) or ((),)

    def import_class(self) -> Any:
        """Return the estimator's class."""
        return resolve_name(self.target) if isinstance(self.target, str) else self.target


ESTIMATORS: dict[str, EstimatorSpec] = {}
PLUGIN_FILES: dict[str, list[str]] = {}  # by name, the module that registered it, for the cache key


def register_estimator(spec: EstimatorSpec) -> None:
    """Make the estimator that `spec` describes available to systems, under `spec.name`."""
    if not (spec.name.isascii() and spec.name.isidentifier()):
        raise AskanceError(f"an estimator's name must be letters, digits and _; got {spec.name!r}")
    if spec.name in ESTIMATORS:
        raise AskanceError(f"the estimator name {spec.name!r} is already registered")
    if not set(spec.modalities) <= set(MODALITIES):
        raise AskanceError(
            f"{spec.name}: modalities must be among {MODALITIES}; got {spec.modalities!r}"
        )
    # Only the stage `custom` reruns when a plugin or its settings change.
    if spec.group != CUSTOM_GROUP or spec.settings_keys:
        raise AskanceError(f"{spec.name}: a plugin cannot set group or settings_keys")
    files = [frame.filename for frame in extract_stack() if frame.name == "<module>"]
    ESTIMATORS[spec.name], PLUGIN_FILES[spec.name] = spec, [*filter(isfile, files[-1:])]


def _register_builtin(group: str, name: str, class_name: str, **options: Any) -> None:
    # By name, so that reading the params imports no model, and no cache key covers them all.
    module = {"best": "stacking", BASELINE_GROUP: "baselines"}.get(group, group)
    options = {"group": group, "settings_keys": (group,)} | options
    ESTIMATORS[name] = EstimatorSpec(name, f"askance.models.{module}:{class_name}", **options)


_PROBE_MODALITIES = ("text", *GAZE_MODALITIES)
_register_builtin(
    PROBE,
    PROBE,
    "ProbeClassifier",
    modalities=_PROBE_MODALITIES,
    variants=((), *list_combinations(_PROBE_MODALITIES)),
    get_inputs=lambda probe: [*probe.modalities, "reader", *["context"] * (not probe.no_context)],
    suffixes=("no_context",),
    calibrated=True,
    convex=True,
)

_register_builtin(
    "fusion",
    "fusion",
    "FusionClassifier",
    modalities=MODALITIES,
    get_inputs=lambda system: [*system.modalities, *["context"] * (not system.no_context)],
    suffixes=("no_context", "paper_audio", "authors"),
    settings_keys=("fusion", "gaze"),
    exportable=True,
)

_register_tuned = partial(
    _register_builtin,
    "plm_as",
    get_reference=lambda system: replace(system, model="text_only", modalities=()),
    exportable=True,
    transferable=True,
)
_register_tuned("text_only", "PlmAsClassifier")
_CONTROL_VARIANTS = ((), *zip(SCANPATH_CONTROLS))
_register_tuned(
    "plm_as",
    "PlmAsClassifier",
    variants=(*_CONTROL_VARIANTS, *((GENERATED, *control) for control in _CONTROL_VARIANTS)),
    get_inputs=lambda system: [GENERATED if GENERATED in system.modalities else "scanpaths"],
)
_register_tuned(
    "multitask",
    "MultitaskClassifier",
    get_inputs=lambda _: ["mean_gaze"],
    settings_keys=("plm_as", "multitask"),
)

_register_stacked = partial(_register_builtin, "best", transferable=True)
_CLIP_VARIANTS = list_combinations((*CLIP_MODALITIES, RECORDING_FORMAT))
_register_stacked(
    "best",
    "StackingClassifier",
    variants=((), *(("text", *rest) for rest in _CLIP_VARIANTS)),
    get_inputs=lambda best: ["text", *best.modalities, *["predicted_gaze"] * (not best.no_gaze)],
    get_reference=lambda system: replace(system, no_gaze=True),
    suffixes=("no_gaze",),
    exportable=True,
    calibrated=True,
)
_register_stacked("zero_shot", "ZeroShotClassifier", get_inputs=lambda _: ["text"])

_register_builtin("classical", "naive_bayes", "NaiveBayesClassifier")
_register_builtin("classical", "mlp", "MlpClassifier")
_register_builtin("classical", "svm", "SvmClassifier")
_register_builtin(
    "classical",
    "cnn",
    "CnnClassifier",
    modalities=("text", "gaze"),
    get_inputs=lambda system: ["fixations"] * ("gaze" in system.modalities),
)

_register_baseline = partial(_register_builtin, BASELINE_GROUP, settings_keys=(), calibrated=True)
_register_baseline("majority", "MajorityClassifier")
_register_baseline("length", "LengthClassifier")
_register_baseline("speaker", "IdentityClassifier", get_inputs=lambda _: ["speaker"])
_register_baseline("reader", "IdentityClassifier", get_inputs=lambda _: ["reader"])
_register_baseline(RECORDING_FORMAT, "FormatClassifier", get_inputs=lambda _: [RECORDING_FORMAT])
