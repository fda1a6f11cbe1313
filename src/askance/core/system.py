"""System names: their syntax, their inputs, and the systems that each is compared with."""

import re
from collections.abc import Container
from dataclasses import dataclass, field, replace

from askance.core.registry import (
    BASELINE_GROUP,
    CLIP_MODALITIES,
    ESTIMATORS,
    GAZE_MODALITIES,
    GENERATED,
    INPUTS,
    RECORDING_FORMAT,
    SCANPATH_CONTROLS,
    EstimatorSpec,
)

GENERATOR, GENERATOR_BASELINE = "generator", "generator:baseline"
THESE_READERS, NEW_READERS = "these readers", "new readers"  # the scopes of a verdict
TFIDF = "tfidf"  # the encoder that every study has
WILDCARD = ("*",)
_RECORDED_INPUTS = frozenset({"gaze", "scanpaths", "fixations"})
_FLAGS = ("paper_audio", "no_context", "authors", "shuffled_gaze", "no_gaze")
_NAME = re.compile(
    r"(?P<model>\w+)(?::(?P<modalities>[\w+*]+))?(?:@encoder_(?P<encoder>[\w-]+))?"
    r"(?P<paper_audio>@paper_audio)?(?P<no_context>@no_context)?(?:@(?P<subset>d[123]))?"
    r"(?:@(?P<held_out>split|given_split|unseen_reader|unseen_group|from_[\w-]+))?"
    r"(?P<reader_mean>@reader_mean)?"
    r"(?P<authors>@authors)?(?:(?P<shuffled_gaze>@shuffled_gaze)|(?P<no_gaze>@no_gaze))?"
)


@dataclass(frozen=True)
class EvaluationProtocol:
    """The `subset` of items, and how test items are `held_out`. By default, all items in folds.

    With `reader_mean`, an item has one row, which holds the mean of its readers' gaze.
    """

    subset: str | None = None
    held_out: str | None = None
    reader_mean: bool = False

    @property
    def source(self) -> str | None:
        """The other corpus that a system is trained on."""
        return (self.held_out or "").partition("from_")[2] or None

    def __str__(self) -> str:
        parts = (self.subset, self.held_out, "reader_mean" * self.reader_mean)
        return "".join(f"@{part}" for part in parts if part)


@dataclass(frozen=True)
class SystemSpec:
    """A parsed system name: the estimator `model`, its `modalities`, `protocol` and suffixes."""

    model: str
    modalities: tuple[str, ...] = ()  # for PLM-AS, the source of its scanpaths and their control
    protocol: EvaluationProtocol = field(default_factory=EvaluationProtocol)
    paper_audio: bool = False  # Predict and Use's audio recipe in place of the study's
    no_context: bool = False
    authors: bool = False  # predicted gaze as it was published, fitted outside our folds
    shuffled_gaze: bool = False
    no_gaze: bool = False
    encoder: str | None = None  # a key of `encoders`, in place of the model's own

    @classmethod
    def parse(cls, name: str) -> "SystemSpec":
        """Return the system that `name` stands for, or raise `ValueError`."""
        match = _NAME.fullmatch(name)
        if match is None:
            raise ValueError(
                f"{name!r} is not a system name. Suffixes go in this order: @encoder_NAME; "
                "@paper_audio; @no_context; @d1, @d2 or @d3; @split, @given_split, @unseen_reader, "
                "@unseen_group or @from_CORPUS; @reader_mean; @authors; @shuffled_gaze or @no_gaze"
            )
        modalities = tuple(match["modalities"].split("+")) if match["modalities"] else ()
        protocol = EvaluationProtocol(
            match["subset"], match["held_out"], bool(match["reader_mean"])
        )
        flags = {flag: bool(match[flag]) for flag in _FLAGS}
        system = cls(match["model"], modalities, protocol, encoder=match["encoder"], **flags)
        if error := system._find_error():
            raise ValueError(f"{name!r} {error}")
        return system

    @property
    def spec(self) -> EstimatorSpec:
        """The registry entry of its estimator."""
        return ESTIMATORS[self.model]

    @property
    def inputs(self) -> frozenset[str]:
        """The names of the inputs that its estimator receives."""
        return frozenset(self.spec.get_inputs(self))

    @property
    def scanpath_controls(self) -> tuple[str, ...]:
        """The controls of PLM-AS that apply to its scanpaths."""
        return tuple(name for name in self.modalities if name in SCANPATH_CONTROLS)

    @property
    def uses_gaze(self) -> bool:
        """Whether gaze of any kind reaches it, in training or in testing."""
        return bool(self.inputs & {*_RECORDED_INPUTS, "predicted_gaze", "mean_gaze", GENERATED})

    @property
    def reads_recorded_gaze(self) -> bool:
        """Whether it reads recorded gaze of its test items."""
        return bool(self.inputs & _RECORDED_INPUTS)

    @property
    def reads_only_gaze(self) -> bool:
        """Whether all its modalities are gaze."""
        return bool(self.modalities) and set(self.modalities) <= set(GAZE_MODALITIES)

    @property
    def generates_gaze(self) -> bool:
        """Whether it reads generated scanpaths."""
        return GENERATED in self.inputs

    @property
    def imputes_gaze(self) -> bool:
        """Whether predicted gaze replaces recorded gaze that is missing."""
        return self.protocol.subset == "d1" and "gaze" in self.inputs

    @property
    def predicts_gaze(self) -> bool:
        """Whether it needs a gaze predictor."""
        return self.imputes_gaze or "predicted_gaze" in self.inputs

    def expand_wildcard(self, available: tuple[str, ...]) -> list["SystemSpec"]:
        """Return the systems that it stands for in a corpus with the `available` modalities."""
        if self.modalities != WILDCARD:
            return [self]
        variants = [variant for variant in self.spec.list_variants() if {*variant} <= {*available}]
        return [
            system
            for system in (replace(self, modalities=variant) for variant in variants)
            if (system.uses_gaze or not (self.authors or self.shuffled_gaze))
            and not (self.no_context and system.reads_only_gaze)  # gaze has no context
            and (not self.encoder or "text" in system.modalities)
        ]

    def __str__(self) -> str:
        suffixes = [f"@{flag}" * getattr(self, flag) for flag in _FLAGS]
        name = ":".join(filter(None, [self.model, "+".join(self.modalities)]))
        name += f"@encoder_{self.encoder}" * bool(self.encoder)
        return "".join([name, *suffixes[:2], str(self.protocol), *suffixes[2:]])

    def _find_error(self) -> str | None:
        if self.model not in ESTIMATORS:
            return f"names no registered estimator. Choose from {', '.join(ESTIMATORS)}"
        spec, is_wildcard = self.spec, self.modalities == WILDCARD and self.spec.modalities
        if not is_wildcard and self.modalities not in spec.list_variants():
            if spec.modalities:
                modalities = "+".join(spec.modalities)
                return f"must be '{self.model}:', then any of {modalities} in that order"
            names = (str(SystemSpec(self.model, variant)) for variant in spec.list_variants())
            return f"must start with one of {', '.join(names)}"
        if unknown := sorted(self.inputs - {*INPUTS, *WILDCARD}):
            return f"declares the inputs {unknown}. Choose from {', '.join(INPUTS)}"
        for flag in _FLAGS:
            if getattr(self, flag) and flag not in (*spec.suffixes, "shuffled_gaze"):
                owners = [name for name, other in ESTIMATORS.items() if flag in other.suffixes]
                return f"cannot take @{flag}, which is for {', '.join(owners)}"
        is_synthetic = self.generates_gaze or self.scanpath_controls
        if self.shuffled_gaze and (is_synthetic or not (self.uses_gaze or is_wildcard)):
            return "has no gaze to shuffle"
        has_encoder = "text" in self.inputs or is_wildcard or spec.group == "plm_as"
        if self.encoder and (not has_encoder or spec.group == "best" or self.protocol.source):
            return "cannot take @encoder_NAME, which needs text, and neither best nor a transfer"
        if self.encoder == TFIDF and spec.group == "plm_as":
            return f"fine-tunes its encoder, so cannot take @encoder_{TFIDF}"
        if self.protocol.reader_mean and self.inputs & {"scanpaths", "fixations"}:
            return "reads scanpaths, which have no mean, so cannot take @reader_mean"
        if self.protocol.reader_mean and self.protocol.held_out == "unseen_reader":
            return "cannot take both @unseen_reader and @reader_mean"
        if self.paper_audio and "audio" not in self.inputs:
            return "has no audio, so cannot take @paper_audio"
        can_predict = self.predicts_gaze or (is_wildcard and self.protocol.subset in ("d1", "d3"))
        if self.authors and not can_predict:
            return "has no predicted gaze, so cannot take @authors"
        if self.protocol.source and self.inputs & {*CLIP_MODALITIES, RECORDING_FORMAT}:
            return "cannot take @from_CORPUS, since a transfer reads no clips"
        if self.protocol.subset == "d3" and self.reads_recorded_gaze:
            return "has no recorded gaze to read in D3. Write predicted_gaze or plm_as:generated"
        if self.uses_gaze and spec.get_reference(self).uses_gaze:
            return "has no reference without gaze. Pass get_reference to its EstimatorSpec"
        return None


@dataclass(frozen=True)
class References:
    """The names of a system's model `without_gaze`, and of its `controls`."""

    without_gaze: str
    controls: tuple[str, ...]


def get_references(name: str, available: Container[str] = ()) -> References | None:
    """Return what the system `name` is compared with, or None if it has no intact gaze.

    A scanpath identifies its reader, and the scanpath controls do not. So the shuffled control is
    added to those if it or the `reader` baseline is among the `available` systems.
    """
    system = SystemSpec.parse(name)
    if not system.uses_gaze or system.shuffled_gaze or system.scanpath_controls:
        return None
    variants = [(*system.modalities, control) for control in SCANPATH_CONTROLS]
    variants = [variant for variant in variants if variant in system.spec.variants]
    controls = [str(replace(system, modalities=variant)) for variant in variants]
    shuffled = str(replace(system, shuffled_gaze=True))
    identifies_reader = shuffled in available or f"reader{system.protocol}" in available
    if not controls or (identifies_reader and not system.generates_gaze):
        controls.append(shuffled)
    return References(str(system.spec.get_reference(system)), tuple(controls))


def add_references(system: SystemSpec) -> list[SystemSpec]:
    """Return `system`, between its reference and its controls if it has any."""
    if (references := get_references(str(system))) is None:
        return [system]
    names = (references.without_gaze, str(system), *references.controls)
    return list(map(SystemSpec.parse, names))


def is_baseline(name: str) -> bool:
    """Return whether the system `name` is one of the trivial baselines."""
    return SystemSpec.parse(name).spec.group == BASELINE_GROUP
