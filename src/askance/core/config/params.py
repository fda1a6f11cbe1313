"""The top level of `params.yaml`."""

import re
from dataclasses import dataclass, field, replace
from itertools import filterfalse
from pathlib import PurePath
from typing import Any, Literal

from askance.core.config import models
from askance.core.config.base import Settings, validate_distinct_numbers
from askance.core.config.corpora import CorpusEntry
from askance.core.config.evaluation import CompareSettings, FoldSettings
from askance.core.config.experiments import Experiments, ExportSettings
from askance.core.config.features import AudioSettings, TextSettings, VideoSettings
from askance.core.registry import BASELINE_GROUP, CUSTOM_GROUP, ESTIMATORS
from askance.core.system import TFIDF, SystemSpec

# Names become file names and stage names.
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_-]*")


@dataclass(frozen=True, kw_only=True)
class GazeSettings(Settings):
    """How many measures to `select` in each training fold."""

    select: int = field(default=25, metadata={"ge": 1})


@dataclass(frozen=True, kw_only=True)
class Params(Settings):
    """Every setting of a study. docs/params.md explains each key."""

    study: str
    seed: int = field(default=42, metadata={"ge": 0, "lt": 2**32})
    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    corpora: dict[str, CorpusEntry] = field(metadata={"min_length": 1})
    experiments: Experiments = field(default_factory=Experiments)
    exports: dict[str, ExportSettings] = field(default_factory=dict)
    estimators: dict[str, dict[str, Any]] = field(default_factory=dict)  # of users' estimators
    folds: FoldSettings = field(default_factory=FoldSettings)
    text: TextSettings = field(default_factory=TextSettings)
    encoders: dict[str, str] = field(default_factory=dict)  # for @encoder_NAME
    encoder_directory: str = "data/none"  # a dependency in dvc.yaml, so it must exist
    audio: AudioSettings = field(default_factory=AudioSettings)
    video: VideoSettings = field(default_factory=VideoSettings)
    gaze: GazeSettings = field(default_factory=GazeSettings)
    gaze_predictor: models.GazePredictorSettings = field(
        default_factory=models.GazePredictorSettings
    )
    gaze_encoder: models.GazeEncoderSettings = field(default_factory=models.GazeEncoderSettings)
    probe: models.ProbeSettings = field(default_factory=models.ProbeSettings)
    fusion: models.FusionSettings = field(default_factory=models.FusionSettings)
    classical: models.ClassicalSettings = field(default_factory=models.ClassicalSettings)
    plm_as: models.PlmAsSettings = field(default_factory=models.PlmAsSettings)
    multitask: models.MultitaskSettings = field(default_factory=models.MultitaskSettings)
    generator: models.GeneratorSettings = field(default_factory=models.GeneratorSettings)
    best: models.BestSettings = field(default_factory=models.BestSettings)
    compare: CompareSettings = field(default_factory=CompareSettings)

    def __post_init__(self) -> None:
        groups = {f"experiments.{key}": entries for key, entries in vars(self.experiments).items()}
        names = {"study": [self.study], "corpora": self.corpora, "exports": self.exports, **groups}
        names["encoders"] = self.encoders
        for key, values in names.items():
            for name in filterfalse(_NAME.fullmatch, values):
                raise ValueError(f"{key}: a name must match {_NAME.pattern}; got {name!r}")
        for name in self.estimators:
            if name not in ESTIMATORS or ESTIMATORS[name].group != CUSTOM_GROUP:
                raise ValueError(f"estimators.{name} names no estimator that a plugin registers")
            self.get_seeds(SystemSpec(name))
        self._validate_corpora()
        self._validate_encoders()
        for key, entries in groups.items():
            for name, entry in entries.items():
                for system in entry.systems:
                    self._validate_repeats(f"{key}.{name}", entry.repeats or 0, system)

    def get_settings(self, system: SystemSpec) -> list[Any]:
        """Return the sections of the params that configure the estimator of `system`."""
        sections = [getattr(self, key) for key in system.spec.settings_keys]
        if system.encoder and sections and hasattr(sections[0], "encoder"):
            sections[0] = replace(sections[0], encoder=self.encoders[system.encoder])
        return sections or [self.estimators.get(system.model, {})]

    def get_seeds(self, system: SystemSpec) -> list[int]:
        """Return the seed of each repeat of `system`."""
        if system.spec.group == BASELINE_GROUP:
            return [0]  # nothing in a baseline is random
        settings = self.get_settings(system)[0]
        if isinstance(settings, dict):
            offsets = settings.get("seed_offsets", models.SeedSettings().seed_offsets)
            key = f"estimators.{system.model}.seed_offsets"
            if not (isinstance(offsets, list | tuple) and all(isinstance(n, int) for n in offsets)):
                raise ValueError(f"{key} must list integers; got {offsets}")
            validate_distinct_numbers(key, tuple(offsets), minimum=0)
            settings = models.SeedSettings(seed_offsets=tuple(offsets))
        return settings.get_seeds(self.seed)

    def _validate_repeats(self, key: str, repeats: int, system: str) -> None:
        if key.startswith("experiments.predictors."):
            section = get_predictor_section(system)
            seed_count = len(getattr(self, section).seed_offsets)
        else:
            parsed = SystemSpec.parse(system)
            section = (*parsed.spec.settings_keys, f"estimators.{parsed.model}")[0]
            seed_count = len(self.get_seeds(parsed))
        if repeats > seed_count:
            raise ValueError(
                f"{key} asks for {repeats} repeats, and {section}.seed_offsets has {seed_count}. "
                "Add offsets there"
            )

    def validate_encoder(self, system: SystemSpec) -> None:
        """Raise `ValueError` if `system` names an encoder that the params lack."""
        if system.encoder not in (None, TFIDF, *self.encoders):
            names = ", ".join([TFIDF, *self.encoders])
            raise ValueError(f"{system} needs encoders.{system.encoder}; got {names}")

    def _validate_encoders(self) -> None:
        if TFIDF in self.encoders:
            raise ValueError(f"encoders.{TFIDF} is built in. Choose another name")
        for entry in self.experiments.get_label_experiments():
            for system in entry.parse_systems():
                self.validate_encoder(system)

    def _validate_corpora(self) -> None:
        for name, corpus in self.corpora.items():
            for path in map(PurePath, corpus.paths):
                if path.is_absolute() or ".." in path.parts:
                    raise ValueError(
                        f"corpora.{name}: {path} must lie inside folder, where DVC sees changes"
                    )
        groups = [self.exports, *vars(self.experiments).values()]
        names = [corpus.gaze_from for corpus in self.corpora.values()]
        names += [entry.source for entry in self.experiments.transfer.values()]
        names += [entry.corpus for entries in groups for entry in entries.values()]
        for name in (*names, *self.generator.corpora):
            if name not in self.corpora:
                raise ValueError(f"{name!r} is not one of the corpora: {', '.join(self.corpora)}")


def get_predictor_section(name: str) -> str:
    """Return the key of the params section that trains the gaze predictor `name`."""
    return "gaze_encoder" if name.startswith("roberta") else "gaze_predictor"
