"""Matching of media files to items."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from pathlib import Path, PureWindowsPath

import pandas as pd

from askance.core.errors import AskanceError, format_list
from askance.data.tabular.cells import match_values

_MEDIA_SUFFIXES = {
    *(".avi", ".m4v", ".mkv", ".mov", ".mp4", ".webm"),
    *(".aac", ".flac", ".m4a", ".mp3", ".ogg", ".opus", ".wav"),
}
_ID_SUFFIXES = {"utterance_clip": ("_u", ""), "context_clip": ("_c",)}


def list_media_files(directory: Path) -> list[Path]:
    """Return the audio and video files at any depth in `directory`, sorted, except hidden ones."""
    paths = directory.rglob("[!.]*")
    return sorted(path for path in paths if path.suffix.lower() in _MEDIA_SUFFIXES)


def find_clips(directories: Sequence[Path], items: pd.DataFrame) -> dict[str, pd.Series]:
    """Return each clip column of `items` as paths in `directories`, null for a missing clip.

    Files are matched by the column's values or, if the column is empty, by item id.
    """
    by_stem = defaultdict(set)
    for path in chain.from_iterable(map(list_media_files, directories)):
        by_stem[unicodedata.normalize("NFC", path.stem)].add(path)
    ids, clips = items["id"], {}
    for column, suffixes in _ID_SUFFIXES.items():
        if items[column].notna().any():
            matches = _match_file_names(items[column], by_stem)
        else:
            rows = zip(*(match_values(ids + suffix, by_stem) for suffix in suffixes), strict=True)
            matches = [{path for stem in row for path in by_stem.get(stem, ())} for row in rows]
        clips[column] = pd.Series(list(map(_get_single_clip, ids, matches)), ids.index, "str")
    if directories and clips["utterance_clip"].isna().all():
        names = items["utterance_clip"].dropna().tolist() or [f"{ids.iloc[0]}.mp4"]
        raise AskanceError(
            f"no clip in {format_list(directories)} is named after an item, as in {names[0]}. Set "
            "columns.id to the column of ids, or columns.clip to a column of file names"
        )
    return clips


def _match_file_names(cells: pd.Series, by_stem: dict[str, set[Path]]) -> list[set[Path]]:
    """Return the best matches of `cells`, which may lack a suffix or be another machine's paths."""
    names = [PureWindowsPath(cell) for cell in cells.fillna("")]
    stems = [name.stem if name.suffix.lower() in _MEDIA_SUFFIXES else name.name for name in names]
    matches: list[set[Path]] = []
    name_by_path: dict[Path, PureWindowsPath] = {}
    for name, stem in zip(names, match_values(pd.Series(stems), by_stem), strict=True):
        scores = {
            path: (name.parent.name == path.parent.name, name.suffix.lower() == path.suffix.lower())
            for path in by_stem.get(stem, ())
        }
        matches.append({path for path, score in scores.items() if score == max(scores.values())})
        for path in matches[-1]:
            if name_by_path.setdefault(path, name).with_suffix("") != name.with_suffix(""):
                raise AskanceError(
                    f"{path} is the only clip for both {name_by_path[path].as_posix()} and "
                    f"{name.as_posix()}. Add the missing file, or clear its cell"
                )
    return matches


def _get_single_clip(item_id: str, paths: set[Path]) -> str | None:
    names = sorted(path.as_posix() for path in paths)
    if len(names) > 1:
        raise AskanceError(f"{' and '.join(names)} all match item {item_id}. Keep one")
    return names[0] if names else None
