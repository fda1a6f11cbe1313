"""Settings of one entry under `corpora` in the params."""

from dataclasses import dataclass, field
from typing import Literal

from askance.core.config.base import Settings

ItemRole = Literal[
    "id", "text", "context", "speaker", "group", "sarcasm_type", "split", "clip", "context_clip",
    "reader", "version_of",
]  # fmt: skip
GazeRole = Literal[
    "reader", "item", "trial", "order", "duration", "start", "end", "word", "word_text",
    "x", "y", "pupil", "eye", "event", "character", "left", "top", "right", "bottom", "width",
    "height", "fixation_count", "dwell_ms", "first_fixation_ms", "first_pass_ms", "go_past_ms",
    "regressions_in", "regressions_out", "first_pass_regressions_out", "run_count", "skipped",
]  # fmt: skip
Cell = str | bool | int | float
# Matches the trials in which every named column has the value, or one of the listed values.
Condition = dict[str, Cell | tuple[Cell, ...]]


@dataclass(frozen=True, kw_only=True)
class Exclusions(Settings):
    """The data to exclude from a corpus.

    Attributes:
        fixations_under_ms: Exclude fixations shorter than this.
        fixations_over_ms: Exclude fixations longer than this.
        trials_under_fixations: Exclude trials with fewer fixations than this.
        trials: Exclude trials that match any of these conditions.
        rereadings: Exclude a reader's repeated trials of an item.
        unknown_items: Exclude trials whose item is not in the item table.
        bad_clips: Exclude items whose clips fail validation.
    """

    fixations_under_ms: float | None = field(default=None, metadata={"ge": 0})
    fixations_over_ms: float | None = field(default=None, metadata={"ge": 0})
    trials_under_fixations: int | None = field(default=None, metadata={"ge": 0})
    trials: tuple[Condition, ...] = ()
    rereadings: bool = False
    unknown_items: bool = False
    bad_clips: bool = False

    def __post_init__(self) -> None:
        lower, upper = self.fixations_under_ms or 0, self.fixations_over_ms
        if upper is not None and upper < lower:
            raise ValueError(f"fixations_over_ms must be at least {lower}; got {upper}")
        if not all(self.trials):
            raise ValueError("each entry of trials must name a column, like {reader: P07}; got {}")

    @property
    def filters_fixations(self) -> bool:
        """Whether any limit on fixation duration or count is set."""
        limits = (self.fixations_under_ms, self.fixations_over_ms, self.trials_under_fixations)
        return any(limit is not None for limit in limits)


@dataclass(frozen=True, kw_only=True)
class TableFormatSettings(Settings):
    """How to read a corpus with `format: tables`. Unset values are inferred from the files.

    Attributes:
        items: The file of items, or None to take them from the words in `gaze`.
        sheet: The worksheet, if `items` is a workbook.
        encoding: The encoding of text files that are not Unicode, such as `cp1250`.
        columns: The column of `items` for each role.
        labels: For each label, its column, or one column per reader.
        keep_classes: Null markers, such as `NA`, that are classes of a label.
        readers: A table with one row for each reader, whose columns may be labels.
        trial_folds: A table that gives each trial's role in each of a benchmark's folds.
        gaze: The eye tracker's export files, or directories of them.
        gaze_columns: The column of the exports for each role.
        eye: The eye to use from a binocular recording.
        first_word: The index that the exports give to a text's first word.
        time_unit: The unit of the exports' times and durations.
        trial_start: The message that starts a trial's reading in an ASC file.
        trial_end: The message that ends it.
        measures: The set of gaze measures.
        exclude: The data to exclude. It applies to every format.
    """

    items: str | None = "items.csv"
    sheet: str | None = None
    encoding: str | None = None
    columns: dict[ItemRole, str | None] = field(default_factory=dict)
    labels: dict[str, str | tuple[str, ...]] | None = None
    keep_classes: tuple[str, ...] = ()
    readers: str | None = None
    trial_folds: str | None = None
    gaze: tuple[str, ...] | None = None
    gaze_columns: dict[GazeRole, str | None] = field(default_factory=dict)
    eye: Literal["left", "right"] | None = None
    first_word: int | None = None
    time_unit: Literal["ms", "s", "us"] = "ms"
    trial_start: str | None = None
    trial_end: str | None = None
    measures: Literal["auto", "table8"] = "auto"
    exclude: Exclusions = field(default_factory=Exclusions)

    def __post_init__(self) -> None:
        for name, column in (self.labels or {}).items():
            if not column:
                raise ValueError(f"labels.{name} must name a column; got {column!r}")
            if name in ("gaze", "scanpath") or not name.replace("_", "a").isalnum():
                raise ValueError(
                    f"labels cannot have the name {name!r}. Use letters, digits and _, "
                    "and neither gaze nor scanpath, as in {tone: Its Column}"
                )

    @property
    def tables(self) -> dict[str, str]:
        """The files of the keys `items`, `readers` and `trial_folds` that are set, by key."""
        files = {"items": self.items, "readers": self.readers, "trial_folds": self.trial_folds}
        return {key: file for key, file in files.items() if file}


@dataclass(frozen=True, kw_only=True)
class CorpusSource(Settings):
    """The location and format of a corpus.

    Attributes:
        format: The name of a registered corpus format.
        folder: The directory of the corpus's files.
        gaze_from: The corpus whose gaze trains this corpus's gaze predictor.
        download: Whether to download a published corpus.
        download_clips: Whether to download its clips too.
        clips: The directories of local clips, inside `folder`.
        scenes: The items to use: all, those with clips, or a list of ids.
        unlabelled: For each label, the classes to treat as missing.
        note: A remark for the report.
    """

    # `dvc.yaml` reads `folder` and `gaze_from`, and DVC has no defaults.
    format: str
    folder: str
    gaze_from: str
    download: bool = True
    download_clips: bool = False
    clips: tuple[str, ...] = ()
    scenes: Literal["all", "with_clips"] | tuple[str, ...] = "all"
    unlabelled: dict[str, tuple[str, ...]] = field(default_factory=dict)
    note: str = ""


@dataclass(frozen=True, kw_only=True)
class CorpusEntry(TableFormatSettings, CorpusSource):
    """One entry under `corpora`: a `CorpusSource` with its `TableFormatSettings`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.download_clips and self.clips:
            raise ValueError(f"download_clips must be false if clips is set; got {[*self.clips]}")
        for name, default in vars(TableFormatSettings(exclude=self.exclude)).items():
            if self.format != "tables" and (value := getattr(self, name)) != default:
                raise ValueError(
                    f"{name} needs format: tables, and {self.format} would ignore it; got {value!r}"
                )

    @property
    def has_clips(self) -> bool:
        """Whether the corpus has local or downloaded clips."""
        return self.download_clips or bool(self.clips)

    @property
    def paths(self) -> tuple[str, ...]:
        """The configured files and directories, relative to `folder`."""
        return (*self.tables.values(), *(self.gaze or ()), *self.clips)
