"""The entries under `experiments` and `exports` in the params. Each is one stage."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from askance.core.config.base import Settings
from askance.core.registry import ESTIMATORS, MODALITIES, RECORDING_FORMAT
from askance.core.system import WILDCARD, SystemSpec

PredictorName = Literal["ffnn", "cnn", "svm", "roberta", "roberta_adapter"]
_STAGE_INPUTS = {"speaker", "reader", "fixations"}


@dataclass(frozen=True, kw_only=True)
class ExperimentSettings(Settings):
    """The `systems` to run on `corpus`, each with its first `repeats` seeds or with all."""

    corpus: str
    systems: tuple[str, ...]
    repeats: int | None = field(default=None, metadata={"ge": 1})

    def __post_init__(self) -> None:
        if not self.systems:
            raise ValueError("systems must name at least one; got []")


@dataclass(frozen=True, kw_only=True)
class PredictorExperiment(ExperimentSettings):
    """An experiment whose `systems` are gaze predictors."""

    systems: tuple[PredictorName, ...]


@dataclass(frozen=True, kw_only=True)
class Experiment(ExperimentSettings):
    """An experiment whose systems classify `label`."""

    label: str
    # For @d1, @d2 and @d3: all other gaze is hidden.
    recorded_items: int | None = field(default=None, metadata={"ge": 1})
    test_share: float = field(default=0.1, metadata={"ge": 0, "lt": 1})  # for @split

    def __post_init__(self) -> None:
        super().__post_init__()
        protocols = [system.protocol for system in self.parse_systems()]
        if self.recorded_items and not any(protocol.subset for protocol in protocols):
            raise ValueError(
                "recorded_items must be null, unless a system has @d1, @d2 or @d3; "
                f"got {self.recorded_items}"
            )
        has_split = any(protocol.held_out == "split" for protocol in protocols)
        if self.test_share != Experiment.test_share and not has_split:
            raise ValueError(
                f"test_share must stay {Experiment.test_share}, unless a system has @split; "
                f"got {self.test_share}"
            )

    def parse_systems(self) -> list[SystemSpec]:
        """Return `systems`, parsed."""
        return [SystemSpec.parse(name) for name in self.systems]

    def validate_group(self, group: str) -> None:
        """Raise unless every system can run under the key `group` of `experiments`."""
        source = getattr(self, "source", None)
        models = [
            name
            for name, spec in ESTIMATORS.items()
            if (spec.transferable if source else spec.group == group)
        ]
        for system in self.parse_systems():
            if system.model not in models:
                raise ValueError(
                    f"{system} is not one of these models: {', '.join(models) or 'none'}. "
                    f"It belongs under experiments.{system.spec.group}"
                )
            if source and (system.protocol.source != source or system.protocol.subset):
                raise ValueError(f"{system} must have the one suffix @from_{source}")
            if not source and system.protocol.source:
                raise ValueError(f"{system} belongs under experiments.transfer")


@dataclass(frozen=True, kw_only=True)
class TransferExperiment(Experiment):
    """An experiment that trains on the corpus `source`, which `dvc.yaml` needs as a key."""

    source: str


@dataclass(frozen=True, kw_only=True)
class ExportSettings(Settings):
    """One `system` to fit on `label` of all of `corpus`, and save."""

    corpus: str
    label: str  # or `gaze`, for the model that predicts reading
    system: str | None = None
    recorded_items: int | None = field(default=None, metadata={"ge": 1})

    def __post_init__(self) -> None:
        if (self.label == "gaze") != (self.system is None):
            raise ValueError(
                "a label needs a system, and `label: gaze` takes none; "
                f"got label {self.label} and system {self.system}"
            )
        if self.system is None:
            return
        [system] = self.to_experiment().parse_systems()
        exportable = ", ".join(name for name, spec in ESTIMATORS.items() if spec.exportable)
        reasons = {
            f"only {exportable} can be": not system.spec.exportable,
            "name one combination": system.modalities == WILDCARD,
            "@shuffled_gaze is only a control": system.shuffled_gaze,
            f"{RECORDING_FORMAT} is only a control": RECORDING_FORMAT in system.inputs,
            "new texts have no speaker, reader or scaled fixations": system.inputs & _STAGE_INPUTS,
            "remove @paper_audio and copy the audio settings of `paper`": system.paper_audio,
            "remove @encoder_NAME and set the model's own encoder": system.encoder,
            "@reader_mean is only for evaluation": system.protocol.reader_mean,
            "@authors has no predictor": system.authors,
            f"export it from {system.protocol.source}": system.protocol.source,
        }
        for reason, applies in reasons.items():
            if applies:
                raise ValueError(f"{system} cannot be exported: {reason}")

    def to_experiment(self) -> Experiment:
        """Return the experiment that gives the model's held-out scores."""
        names, count = (str(self.system),), self.recorded_items
        return Experiment(corpus=self.corpus, label=self.label, systems=names, recorded_items=count)


@dataclass(frozen=True, kw_only=True)
class Experiments(Settings):
    """The experiments of each stage, by name."""

    probe: dict[str, Experiment] = field(default_factory=dict)
    fusion: dict[str, Experiment] = field(default_factory=dict)
    classical: dict[str, Experiment] = field(default_factory=dict)
    plm_as: dict[str, Experiment] = field(default_factory=dict)
    best: dict[str, Experiment] = field(default_factory=dict)
    custom: dict[str, Experiment] = field(default_factory=dict)
    transfer: dict[str, TransferExperiment] = field(default_factory=dict)
    predictors: dict[str, PredictorExperiment] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for group, entries in vars(self).items():
            for entry in entries.values():
                if isinstance(entry, Experiment):
                    entry.validate_group(group)
        _validate_unique_runs(self.get_label_experiments(), list(self.predictors.values()))
        _validate_shared_rows(self.get_label_experiments())

    def get_label_experiments(self) -> list[Experiment]:
        """Return the experiments that classify a label."""
        entries = (entry for group in vars(self).values() for entry in group.values())
        return [entry for entry in entries if isinstance(entry, Experiment)]


def _validate_unique_runs(
    experiments: list[Experiment], predictors: list[PredictorExperiment]
) -> None:
    """Raise if `experiments` and `predictors` list one system twice for a corpus and label."""
    runs = [
        (experiment.corpus, experiment.label, str(system))
        for experiment in experiments
        for named in experiment.parse_systems()
        for system in named.expand_wildcard(MODALITIES)
    ] + [(entry.corpus, "gaze", system) for entry in predictors for system in entry.systems]
    for run, count in Counter(runs).items():
        if count > 1:
            raise ValueError(f"{' '.join(run)} is listed twice")


def _validate_shared_rows(experiments: list[Experiment]) -> None:
    """Raise unless the `experiments` that add to one table of results sample its items alike."""
    sampling: dict[str, tuple[int | None, float | None]] = {}
    for entry in experiments:
        for protocol in (system.protocol for system in entry.parse_systems()):
            table = f"{entry.corpus} {entry.label} {protocol}"
            recorded_items = entry.recorded_items if protocol.subset else None
            values = (recorded_items, entry.test_share if protocol.held_out == "split" else None)
            if sampling.setdefault(table, values) != values:
                raise ValueError(
                    f"the entries for {table} differ in recorded_items or test_share; "
                    f"got {sampling[table]} and {values}"
                )
