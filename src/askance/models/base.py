"""The interface that every model implements, built in or a user's."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from askance.core.cache import CacheEntry
from askance.core.system import SystemSpec
from askance.data.samples import Level, Samples, TrainingSet
from askance.models.state import ModelState

if TYPE_CHECKING:  # every stage imports the plugins, and most need no torch
    from askance.core.runtime import Runtime


@dataclass(frozen=True)
class FitContext:
    """What an estimator may need besides its samples and its settings.

    Args:
        runtime: The device and precision.
        label: The name of the label.
        class_names: The name of each class, in the order of the logits.
        feature_metadata: By modality, the encoder and revision behind its vectors.
        extra_settings: The estimator's sections of the params after its first.
        checkpoint: Where a long fit can save its progress, and resume from.
        shared: What the fits of one stage and module share. It must not depend on a label.
    """

    runtime: "Runtime"
    label: str = ""
    class_names: Sequence[str] = ()
    feature_metadata: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    extra_settings: Sequence[Any] = ()
    checkpoint: CacheEntry | None = None
    shared: dict[str, Any] = field(default_factory=dict)

    def get_shared[Value](self, key: str, create: Callable[[], Value]) -> Value:
        """Return the shared object `key`, which the first caller makes with `create`."""
        if key not in self.shared:
            self.shared[key] = create()
        return self.shared[key]


class Estimator(ABC):
    """A classifier. Each fit gets a new instance, which never receives a test label.

    Args:
        system: The parsed name of the system, with its modalities.
        settings: Its section of the params: for a plugin, the dictionary under `estimators`.
        context: The runtime, and what the fits of a stage share.
    """

    def __init__(self, system: SystemSpec, settings: Any, context: FitContext) -> None:
        self.system, self.settings, self.context = system, settings, context
        self.history_ = np.empty((0, 2))  # by epoch: training and validation loss
        self.selected_params_: dict[str, float] = {}  # for search.csv
        # In a loaded model, the features to compute. `load_state` may leave some out.
        self.feature_names_: Sequence[str] | None = None
        self.reads_context_ = False  # whether it reads the turns in `items`

    @property
    def output_level(self) -> Level:
        """Whether `predict_logits` returns one row for each item, or for each of `rows`."""
        is_by_row = self.system.reads_recorded_gaze or "reader" in self.system.inputs
        return "row" if is_by_row else "item"

    @abstractmethod
    def fit(self, training_set: TrainingSet, seed: int) -> Self:
        """Learn from `training_set`, with all randomness from `seed`, and return `self`."""

    @abstractmethod
    def predict_logits(self, samples: Samples) -> np.ndarray:
        """Return the logits of `samples` at `output_level`, with a column for each class."""

    def prepare_inputs(self, samples: Samples) -> Samples:
        """Return `samples` with any further item features. It runs once for all folds.

        Each item's features must depend on that item alone, since `samples` holds test items too.
        """
        return samples

    def tune_settings(self, get_training_set: Callable[[], TrainingSet], seed: int) -> None:
        """Replace `settings` before `fit`, by a search on `get_training_set()` with `seed`.

        Both arguments are those of the first repeat, so that all repeats can share one search.
        """
        return

    def validate_inputs(self, samples: Samples) -> None:
        """Raise for `samples` that a loaded model cannot take, without loading any weights."""
        return

    def get_metadata(self) -> dict[str, Any]:
        """Return the encoders and revisions behind it, for the metrics and the cache key."""
        features = self.context.feature_metadata
        names = [name for name in (*self.system.modalities, "paper_audio") if name in features]
        metadata = {
            f"{key}s": {name: features[name][key] for name in names if key in features[name]}
            for key in ("encoder", "revision")
        }
        return metadata if names else {}

    def get_state(self) -> ModelState:
        """Return all that `fit` has learned. Only an exportable estimator needs it."""
        raise NotImplementedError(f"{type(self).__name__} is exportable, so it needs get_state")

    def load_state(self, state: ModelState) -> None:
        """Restore the `state` that `get_state` returned. Only an exportable estimator needs it."""
        raise NotImplementedError(f"{type(self).__name__} is exportable, so it needs load_state")
