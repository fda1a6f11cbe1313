"""The validated tables of a corpus, and the interface of a corpus format."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from askance.core.errors import AskanceError, format_list
from askance.core.tables import (
    CLIP_COLUMNS,
    FIXATIONS,
    ITEMS,
    LABEL_PREFIX,
    MISMATCHES,
    RESPONSES_PREFIX,
    TRIALS,
)
from askance.data.corpora.download import Download

_DEFAULT_CLASS_NAMES = {
    "sarcasm": {"1": "sarcastic", "0": "not_sarcastic", "Yes": "sarcastic", "No": "not_sarcastic"},
    "sentiment": {"1": "positive", "0": "neutral", "-1": "negative"},
}
_MAX_CHARACTERS = 100_000


@dataclass(frozen=True)
class Corpus:
    """The tables that a corpus format returns.

    Create one with `Corpus.build`, which completes and validates `items` and `fixations`. Set the
    other attributes afterwards, with `dataclasses.replace`.

    Attributes:
        items: One row for each text, with the columns that `build` describes.
        fixations: One row for each fixation, with the columns that `build` describes.
        reported: Precomputed trial measures: `item`, `reader` and one numeric column for each
            measure. A row with a null `reader` is a prediction by the corpus's authors.
        columns: The source's other columns, indexed by item id. The audit tests them for label
            leaks, and no model reads them.
        mismatches: The words where the eye tracker's display (`shown`) differs from the text
            (`word`) of an `item`.
        removed: The number of items, trials or fixations that were excluded, by reason.
        parsed_files: For the `tables` format, each input file's path, kind and columns by role.
        dependencies: For an input file that refers to other files, those by their relative path.
    """

    items: pd.DataFrame
    fixations: pd.DataFrame
    reported: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=[*TRIALS]))
    columns: pd.DataFrame = field(default_factory=pd.DataFrame)
    mismatches: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=[*MISMATCHES]))
    removed: dict[str, int] = field(default_factory=dict)
    parsed_files: list[tuple[Path, str, dict[str, str]]] = field(default_factory=list)
    dependencies: dict[Path, dict[Path, Path]] = field(default_factory=dict)

    @classmethod
    def build(cls, items: pd.DataFrame, fixations: pd.DataFrame | None = None) -> "Corpus":
        """Return a validated corpus. Optional columns are added, and unknown ones are dropped.

        Args:
            items: One row for each text. `id` (a unique string) and `text` are required.
                Optional columns:

                - `label:NAME`: the item's class for the label NAME, converted to a string. Null
                  or empty means unlabelled.
                - `answers:NAME`: each reader's response, as `core.tables.assign_responses` adds.
                - `words`: a list of words. The default is `text` split at whitespace.
                - `context`: a list of the preceding turns, oldest first. The default is empty.
                - `speaker`, `group`, `sarcasm_type`: strings, for baselines and breakdowns.
                - `version_of`: a string that the versions of one item share.
                - `split`: `train` or `test`, for a predefined split.
                - `utterance_clip` (or `clip`), `context_clip`: the name of a file in one of the
                  entry's `clips` directories. By default, clips are matched by `id`.
            fixations: One row for each fixation, chronological within a trial, or None for a
                corpus without gaze. The columns are `item` (an `id`), `reader`, `word` (a 0-based
                index into `words`, or null off the text) and `duration_ms`, and optionally `x`,
                `y` and `pupil` in the eye tracker's units.

        Raises:
            AskanceError: If there are no items, an id is empty or duplicated, a text is empty or
                exceeds 100,000 characters with its context, or a fixation has an unknown item or
                word, an empty reader, or a missing or negative duration.
        """
        if "words" not in items:
            items = items.assign(words=items["text"].str.split())
        if "context" not in items:
            items = items.assign(context=[[] for _ in range(len(items))])
        labels = [name for name in items if name.startswith(LABEL_PREFIX)]
        responses = [name for name in items if name.startswith(RESPONSES_PREFIX)]
        items = items.rename(columns={"clip": CLIP_COLUMNS["utterance"]})
        items = items.reindex(columns=[*ITEMS, *labels, *responses]).reset_index(drop=True)
        nullable = ["speaker", "group", "sarcasm_type", "split", "version_of"]
        nullable += [*CLIP_COLUMNS.values(), *labels]
        items[nullable] = items[nullable].astype("str").replace("", np.nan)
        fixations = (pd.DataFrame() if fixations is None else fixations).reindex(columns=FIXATIONS)
        fixations = fixations.astype({"item": "str", "reader": "str", "word": "Int32"})
        _validate_items(items)
        _validate_fixations(fixations, items)
        return cls(items, fixations.reset_index(drop=True))

    @property
    def trials(self) -> pd.DataFrame:
        """The distinct pairs of `item` and `reader` that have fixations or reported measures."""
        tables = (table[[*TRIALS]].drop_duplicates() for table in (self.fixations, self.reported))
        return pd.concat(tables).dropna().drop_duplicates()

    def drop_items(self, mask: pd.Series, reason: str) -> "Corpus":
        """Drop the items where `mask` is true, and count them in `removed` under `reason`."""
        items = self.items[~mask].reset_index(drop=True)
        if items.empty:
            raise AskanceError(f"no items remain after excluding the {reason.replace('_', ' ')}")
        tables = {name: getattr(self, name) for name in ("fixations", "reported", "mismatches")}
        for name, table in tables.items():
            tables[name] = table[table["item"].isin(items["id"])].reset_index(drop=True)
        removed = self.removed | {reason: int(mask.sum())}
        return replace(self, items=items, removed=removed, **tables)


@dataclass(frozen=True)
class RequiredFile:
    """A file that askance cannot download, and that a user must put in a corpus's directory.

    Attributes:
        pattern: A glob, relative to that directory.
        instructions: How to obtain the file.
    """

    pattern: str
    instructions: str

    @classmethod
    def from_download(cls, download: Download, prefix: str = "") -> "RequiredFile":
        """Require a manual copy of `download`, under the glob `prefix`, such as `**/`."""
        return cls(prefix + Path(download.path).name, f"Get it from {download.url}")

    def list_paths(self, directory: Path) -> list[Path]:
        """Return the matching files in `directory`, sorted."""
        return sorted(path for path in directory.glob(self.pattern) if path.is_file())

    def format_error(self, directory: Path) -> str:
        """Return the message for a `directory` that has no matching file."""
        scope = "anywhere under" if self.pattern.startswith("**/") else "in"
        return f"there is no {Path(self.pattern).name} {scope} {directory}. {self.instructions}"

    def require_paths(self, directory: Path) -> list[Path]:
        """Return the matching files in `directory`, or raise `AskanceError` if there is none."""
        if paths := self.list_paths(directory):
            return paths
        raise AskanceError(self.format_error(directory))

    def require_path(self, directory: Path) -> Path:
        """Return the only matching file in `directory`, or raise `AskanceError`."""
        return get_single_path(self.require_paths(directory), f"all match {self.pattern}")


@dataclass(frozen=True)
class CorpusFormat:
    """How to obtain and read one kind of corpus. `register_format` gives it a name.

    Attributes:
        read: Takes a directory and returns its `Corpus`. The directory holds the `downloads` if
            there are any and the entry's `download` is true, and is otherwise the entry's
            `folder`. Raise `AskanceError` for invalid files. The entry's `clips`, `scenes`,
            `unlabelled` and `exclude` are applied afterwards.
        downloads: The pinned files that the `fetch` stage downloads.
        citation: The corpus's name, authors and year, for the report.
        caveats: For each label, a sentence that is displayed with its scores.
        required_files: The files that the user must put in the entry's `folder`. Missing ones are
            reported before `read` is called.
        class_names: For each label, a map from class codes to class names. The default covers the
            common codes of `sarcasm` and `sentiment`.
        get_clip_downloads: Returns the clips for an entry with `download_clips`. It is a function
            so that a long manifest is read only on demand.
        clip_instructions: What to tell the user when a `clips` directory is missing or empty.

    Example:
        >>> def read_replies(directory: Path) -> Corpus:
        ...     items = pd.read_csv(directory / "replies.csv", dtype=str)  # id, text, sarcasm
        ...     return Corpus.build(items.rename(columns={"sarcasm": "label:sarcasm"}))
        >>> register_format("replies", CorpusFormat(read_replies, citation="Replies (Doe, 2026)"))
    """

    read: Callable[[Path], Corpus]
    downloads: tuple[Download, ...] = ()
    citation: str = ""
    caveats: dict[str, str] = field(default_factory=dict)
    required_files: tuple[RequiredFile, ...] = ()
    class_names: dict[str, dict[str, str]] = field(default_factory=_DEFAULT_CLASS_NAMES.copy)
    get_clip_downloads: Callable[[], tuple[Download, ...]] | None = None
    clip_instructions: str = "Put the clips there, or remove the directory from the entry's `clips`"


def _validate_items(items: pd.DataFrame) -> None:
    if items.empty:
        raise AskanceError("the corpus has no items")
    ids = items["id"]
    raise_if_any(items["text"][ids == ""], "these texts have no id")
    raise_if_any(ids[ids.duplicated()], "these ids occur more than once")
    raise_if_any(ids[items["words"].str.len() == 0], "these items have no text")
    too_long = items["text"].str.len() + items["context"].map("".join).map(len) > _MAX_CHARACTERS
    problem = f"shorten these items, whose text and context exceed {_MAX_CHARACTERS:,} characters"
    raise_if_any(ids[too_long], problem)


def _validate_fixations(fixations: pd.DataFrame, items: pd.DataFrame) -> None:
    ids, durations, words = fixations["item"], fixations["duration_ms"], fixations["word"]
    raise_if_any(ids[~ids.isin(items["id"])], "there are fixations for items that do not exist")
    raise_if_any(ids[fixations["reader"] == ""], "fixations on these items have no reader")
    invalid = ~(np.isfinite(durations) & (durations >= 0))
    raise_if_any(ids[invalid], "fixations on these items have a missing or negative duration")
    word_counts = ids.map(items["words"].str.len().set_axis(items["id"])).astype(float)
    raise_if_any(
        ids[((words < 0) | (words >= word_counts)).fillna(False)],
        "fixations on these items index a word that the text does not have "
        "(words are split at spaces and counted from 0)",
    )


def raise_if_any(values: Iterable[object], problem: str) -> None:
    """Raise `AskanceError` with `problem` and the distinct `values`, unless there are none."""
    if distinct := dict.fromkeys(values):
        raise AskanceError(f"{problem}: {format_list(distinct)}")


def get_single_path(paths: list[Path], conflict: str) -> Path:
    """Return the only one of `paths`, or raise `AskanceError` that describes their `conflict`."""
    if len(paths) > 1:
        raise AskanceError(f"{format_list(paths)} {conflict}. Keep one")
    return paths[0]
