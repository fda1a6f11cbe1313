"""A user's files, validated and mapped to their paths in a new study."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from askance.core.config.corpora import CorpusEntry
from askance.core.config.evaluation import FoldSettings
from askance.core.config.loading import dump_settings, parse_params
from askance.core.errors import AskanceError, format_list
from askance.core.paths import STUDIES_DIRECTORY
from askance.core.privacy import contains_reader_id
from askance.core.tables import CLIP_COLUMNS, RESPONSES_PREFIX, get_label_names, get_responses
from askance.data.corpora.clips import list_media_files
from askance.data.corpora.corpus import Corpus
from askance.data.corpora.prepare import has_clips, prepare_corpus
from askance.data.eyetracking.files import is_listed_name, list_files
from askance.data.folds import assign_folds
from askance.data.measures.table8 import TABLE_8
from askance.project.default_study import build_default_study, is_label_of_readers
from askance.project.entries import GAZE_DIRECTORY, NAME

DATA_DIRECTORY = Path("data", NAME)
_MAX_FILES_LISTED = 6


@dataclass(frozen=True)
class UserStudy:
    """A user's `corpus`, its params `overrides`, and its `files`: sources by path in the study."""

    corpus: Corpus
    overrides: dict[str, Any]
    files: dict[Path, Path]

    @classmethod
    def from_entry(cls, entry: CorpusEntry, encoder: str) -> "UserStudy":
        """Read and validate the source files that `entry` names, and use `encoder` for text."""
        _validate_entry(entry)
        corpus = prepare_corpus(entry, Path())
        _validate_corpus(entry, corpus)
        tables = {key: Path(path) for key, path in entry.tables.items()}
        readers = corpus.trials["reader"].unique()
        names: dict[str, Any] = {
            key: key + path.suffix if contains_reader_id(path.stem, readers) else path.name
            for key, path in tables.items()
        }
        gaze = _map_files(GAZE_DIRECTORY, entry.gaze or (), lambda path: list_files([path]))
        # A file that was named alone may have a name that the listing of its directory skips.
        named = set(map(Path, entry.gaze or ()))
        gaze = [(_make_listable(path) if file in named else path, file) for path, file in gaze]
        gaze += [
            (path.parent / name, source)
            for path, file in gaze
            for name, source in corpus.dependencies.get(file, {}).items()
        ]
        clips = _map_files("clips", entry.clips, list_media_files)
        if entry.scenes == "all" and not entry.exclude.bad_clips:  # or `prepare` must count them
            used = set(corpus.items[list(CLIP_COLUMNS.values())].melt()["value"])
            clips = [(path, clip) for path, clip in clips if clip.as_posix() in used]
        files: dict[Path, Path] = {}
        for path, source in [*((Path(names[key]), tables[key]) for key in tables), *gaze, *clips]:
            if not (other := files.setdefault(DATA_DIRECTORY / path, source)).samefile(source):
                remedy = "Rename one, or give a directory that holds both"
                raise AskanceError(f"{other} and {source} have the same name. {remedy}")
        copied = replace(
            entry,
            folder=DATA_DIRECTORY.as_posix(),
            gaze=(GAZE_DIRECTORY,) if gaze else (),  # file names may be readers' ids
            clips=("clips",) if clips else (),
            **names,
        )
        return cls(corpus, _build_overrides(copied, corpus, encoder), files)

    def format_summary(self) -> Iterator[str]:
        """Yield sentences that say how the files were parsed, for the user to verify."""
        corpus, items, fixations = self.corpus, self.corpus.items, self.corpus.fixations
        for path, kind, columns in corpus.parsed_files[:_MAX_FILES_LISTED]:
            roles = ", ".join(f"{role}: {name}" for role, name in columns.items())
            yield f"{path} holds {kind} ({roles})."
        if others := corpus.parsed_files[_MAX_FILES_LISTED:]:
            yield f"Also read: {format_list(path for path, _, _ in others)}."
        yield f"{len(items)} items, such as {items['id'][0]}: {items['text'][0][:80]}"
        for label in get_label_names(items):
            level = "each reader's response" if RESPONSES_PREFIX + label in items else "by item"
            if is_label_of_readers(corpus, label):
                level = "constant within each reader, so whole readers are held out"
            count = get_responses(items, label)["item"].nunique()
            yield f"The label {label} is {level}, on {count} items."
        if len(trials := corpus.trials):
            reader_count, item_count = trials[["reader", "item"]].nunique()
            yield f"{len(trials)} trials by {reader_count} readers, on {item_count} of the items."
        if len(fixations):
            fraction = fixations["word"].notna().mean()
            yield f"{len(fixations)} fixations, {fraction:.0%} of them on the text."
        absent = [name for name in TABLE_8 if name not in corpus.reported]
        if len(corpus.reported) and absent:
            yield f"Of Table 8's measures, these are not used: {format_list(absent, 25)}."
        if len(sizes := items["split"].value_counts()):
            yield f"The given split trains on {sizes['train']} items and tests on {sizes['test']}."
        if clip_count := items["utterance_clip"].count():
            yield f"{clip_count} clips, and {items['context_clip'].count()} of context."
        for reason, count in corpus.removed.items():
            if count:
                yield f"Excluded as {reason.replace('_', ' ')}: {count}."
        yield f"The encoder is {self.overrides['text']['encoder']}."


def _build_overrides(entry: CorpusEntry, corpus: Corpus, encoder: str) -> dict[str, Any]:
    """Return the params overrides for `corpus`, or raise if a stage would reject them."""
    # Imported here, so that an error in the files does not wait for torch.
    from askance.project import preflight

    overrides = {"corpora": {NAME: dump_settings(entry)}}
    overrides |= build_default_study(NAME, corpus, preflight.pin_encoder(encoder))
    params = parse_params({"study": NAME, **overrides}, STUDIES_DIRECTORY / f"{NAME}.yaml")
    preflight.validate_experiments(params, corpus)
    preflight.validate_encoder(params, corpus)
    return overrides


def _make_listable(path: Path) -> Path:
    """Return `path`, renamed if `list_files` would skip it in a directory. Readers use its stem."""
    if is_listed_name(Path(path.name)):
        return path
    # Only JSON is recognized by its suffix.
    suffix = ".jsonl" if path.suffix.lower() in (".json", ".jsonl", ".ndjson") else ".txt"
    return path.with_name(path.stem.lstrip(".~$") + suffix)


def _map_files(
    kind: str, paths: Iterable[str], expand: Callable[[Path], list[Path]]
) -> list[tuple[Path, Path]]:
    """Return each file's path in the study, and its source. A directory keeps its layout."""
    pairs = ((path, file) for path in paths for file in expand(Path(path)))
    return [(_get_copy_path(kind, path) / file.relative_to(path), file) for path, file in pairs]


def _get_copy_path(kind: str, source: str) -> Path:
    return Path(kind, Path(source).name.strip("."))


def _validate_entry(entry: CorpusEntry) -> None:
    """Raise if `entry` would read other files than those that are copied into the study."""
    if entry.format != "tables" or entry.folder != "." or entry.gaze is None:
        raise AskanceError(
            "init sets format, folder and gaze itself. Name your files with --items and --gaze; "
            f"got format={entry.format}, folder={entry.folder}, gaze={entry.gaze}"
        )


def _validate_corpus(entry: CorpusEntry, corpus: Corpus) -> None:
    items = corpus.items
    if not (labels := get_label_names(items)):
        raise AskanceError(
            f"{entry.items or 'the gaze'} has no column named label. Name it with --label. "
            f"Its other columns: {format_list(corpus.columns, 60)}"
        )
    for label in labels:
        if (count := get_responses(items, label)["answer"].nunique()) < 2:
            raise AskanceError(f"{label} needs 2 or more classes; got {count}. Use another --label")
    if len(ids := items["id"][~has_clips(items)]):
        remedy = "Add the clips, or set scenes=with_clips"
        raise AskanceError(f"these items lack a clip: {format_list(ids)}. {remedy}")
    assign_folds(items, FoldSettings())
