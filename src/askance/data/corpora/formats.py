"""The registry of corpus formats, and the files that a corpus entry downloads or requires."""

from importlib.util import find_spec
from pathlib import Path

from askance.core.config.corpora import CorpusEntry
from askance.core.config.params import Params
from askance.core.errors import AskanceError
from askance.data.corpora import (
    copco,
    etsa1,
    etsa2,
    mustard,
    mustard_gaze,
    user_tables,
    zuco,
    zuco_matlab,
)
from askance.data.corpora.corpus import CorpusFormat, RequiredFile
from askance.data.corpora.download import Download

FORMATS: dict[str, CorpusFormat] = {
    "copco": copco.COPCO,
    "etsa1": etsa1.ETSA1,
    "etsa2": etsa2.ETSA2,
    "mustard": mustard.MUSTARD,
    "mustardpp": mustard.MUSTARDPP,
    "mustardpp_balanced": mustard.MUSTARDPP_BALANCED,
    "mustardpp_gaze": mustard_gaze.MUSTARDPP_GAZE,
    "tables": user_tables.TABLES,
    "zuco_matlab": zuco_matlab.ZUCO_MATLAB,
    "zuco_nr": zuco.ZUCO_NR,
    "zuco_sr": zuco.ZUCO_SR,
}


def register_format(name: str, corpus_format: CorpusFormat) -> None:
    """Register `corpus_format`, so that a corpus entry can select it with `format: <name>`.

    Raises:
        AskanceError: If `name` is already registered. The existing format is not replaced.
    """
    if name in FORMATS:
        raise AskanceError(f"corpus format {name!r} is already registered. Choose another name")
    FORMATS[name] = corpus_format


def get_format(entry: CorpusEntry) -> CorpusFormat:
    """Return the format that `entry` names, or raise `AskanceError` if it is not registered."""
    if entry.format not in FORMATS:
        raise AskanceError(f"there is no format {entry.format!r}. Choose from {', '.join(FORMATS)}")
    return FORMATS[entry.format]


def get_downloads(entry: CorpusEntry) -> tuple[Download, ...]:
    """Return the files other than clips that `entry` downloads."""
    return get_format(entry).downloads if entry.download else ()


def get_clip_downloads(entry: CorpusEntry) -> tuple[Download, ...]:
    """Return the clips that `entry` downloads."""
    if not entry.download_clips:
        return ()
    if list_downloads := get_format(entry).get_clip_downloads:
        return list_downloads()
    supported = " or ".join(name for name in FORMATS if FORMATS[name].get_clip_downloads)
    raise AskanceError(f"download_clips needs the format {supported}; got {entry.format}")


def validate_required_files(params: Params) -> None:
    """Raise one `AskanceError` that lists every file or extra that `params` needs and lacks."""
    entries = params.corpora.items()
    errors = [f"{name}: {error}" for name, entry in entries for error in list_missing_files(entry)]
    if params.video.selector == "katna" and not find_spec("Katna"):
        command = 'pip install -c constraints.txt -e ".[katna]"'
        errors.append(f"video.selector: Katna is an extra: {command}")
    if errors:
        raise AskanceError("\n  ".join([f"the {params.study} study cannot start:", *errors]))


def list_missing_files(entry: CorpusEntry) -> list[str]:
    """Return one message, with a remedy, for each file or clip directory that `entry` lacks."""
    root, corpus_format = Path(entry.folder), get_format(entry)
    files, remedy = list(corpus_format.required_files), corpus_format.clip_instructions
    if not entry.download:
        files += map(RequiredFile.from_download, corpus_format.downloads)
    errors = [file.format_error(root) for file in files if not file.list_paths(root)]
    if entry.format == "tables":
        paths = (root / name for name in (*entry.tables.values(), *(entry.gaze or ())))
        errors += [f"there is no {path}. Check the name" for path in paths if not path.exists()]
    for directory in (root / name for name in entry.clips):
        if not directory.is_dir():
            errors.append(f"there is no clip directory {directory}. {remedy}")
        elif not any(directory.iterdir()):
            errors.append(f"the clip directory {directory} is empty. {remedy}")
    return errors
