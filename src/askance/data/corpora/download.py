"""Pinned files, from the network or from `ASKANCE_DATA`."""

import os
import shutil
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import quote

from askance.core.cache import get_cache_root
from askance.core.errors import AskanceError
from askance.core.files import atomic_write, hash_file
from askance.core.progress import show_progress
from askance.data.corpora.downloader import CONNECTION_COUNT, Downloader, DownloadError


@dataclass(frozen=True)
class Download:
    """A file that is pinned by its hash.

    Attributes:
        path: Its path relative to `ASKANCE_DATA`. The first component is the corpus's name.
        url: The address to download it from.
        sha256: The hexadecimal SHA-256 digest of its content.
    """

    path: str
    url: str
    sha256: str

    @classmethod
    def from_github(
        cls, directory: str, *, repository: str, commit: str, path: str, sha256: str
    ) -> "Download":
        """Pin `path` in `repository` at `commit` by its `sha256`, to be saved in `directory`."""
        url = f"https://raw.githubusercontent.com/{repository}/{commit}/{quote(path)}"
        return cls(f"{directory}/{Path(path).name}", url, sha256)

    def get_destination(self, corpus_directory: Path) -> Path:
        """Return the file's path under `corpus_directory`."""
        return corpus_directory.joinpath(*Path(self.path).parts[1:])


def pin_github_files(
    directory: str, *, repository: str, commit: str, path: str, digests: Mapping[str, str]
) -> tuple[Download, ...]:
    """Return the downloads of several files in one directory of a GitHub repository.

    Args:
        directory: Where the files are saved, relative to `ASKANCE_DATA`.
        repository: The GitHub repository, as `owner/name`.
        commit: The pinned commit.
        path: The directory of the files in the repository.
        digests: The SHA-256 digest of each file, by name.
    """
    pin_file = partial(Download.from_github, directory, repository=repository, commit=commit)
    return tuple(pin_file(path=f"{path}/{name}", sha256=digests[name]) for name in digests)


def read_manifest(manifest: Path, directory: str, **location: str) -> tuple[Download, ...]:
    """Return the downloads that `manifest`, a file in the format of `sha256sum`, lists.

    `directory` and `location` (`repository`, `commit` and `path`) are as in `pin_github_files`.
    """
    lines = map(str.split, manifest.read_text(encoding="ascii").splitlines())
    return pin_github_files(directory, digests={name: digest for digest, name in lines}, **location)


def fetch_files(downloads: Sequence[Download], output_directory: Path) -> list[Path]:
    """Put a verified copy of each of `downloads` in `output_directory`, and return their paths."""
    local_directory = os.environ.get("ASKANCE_DATA")
    downloader = Downloader(get_cache_root() / "downloads")
    output_directory.mkdir(parents=True, exist_ok=True)

    def fetch_file(download: Download) -> Path:
        destination = download.get_destination(output_directory)
        if destination.is_file() and hash_file(destination) == download.sha256:
            return destination
        if local_directory:
            source = _find_local_copy(download, Path(local_directory))
        else:
            source = _download_file(download, downloader)
        with atomic_write(destination) as temporary:
            shutil.copyfile(source, temporary)
        return destination

    with ThreadPoolExecutor(CONNECTION_COUNT) as pool:
        try:
            return list(show_progress(pool.map(fetch_file, downloads), "downloads", len(downloads)))
        finally:
            # After an error or Ctrl-C, the pool would wait for threads that are waiting to retry.
            downloader.cancel()


def _find_local_copy(download: Download, directory: Path) -> Path:
    path = directory / download.path
    if not path.is_file():
        raise AskanceError(f"ASKANCE_DATA has no {path}. Save {download.url} there")
    # DVC cannot see the variable, so it must not change what the stage writes.
    if hash_file(path) != download.sha256:
        raise AskanceError(
            f"{path} is not the pinned file: its SHA-256 differs. Replace it with {download.url}, "
            "or use your own version: set the corpus's `folder` to its directory, with `download: "
            "false` for a table, or `download_clips: false` and `clips` for clips"
        )
    return path


def _download_file(download: Download, downloader: Downloader) -> Path:
    try:
        return downloader.download_file(download.url, download.sha256)
    except DownloadError as error:
        raise AskanceError(
            f"cannot download {download.url}: {error}\n"
            "Finished files are kept, so run again to resume. To work offline, save it as "
            f"{download.path} in a directory named by ASKANCE_DATA."
        ) from None
