"""Decoding and size limits for input files."""

import unicodedata
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TextIO

from askance.core.errors import AskanceError
from askance.data.tabular.encoding import build_decode_error, select_codec

MAX_STREAMED_GB, MAX_IN_MEMORY_GB = 50, 2


def read_text(path: Path, encoding: str | None = None) -> str:
    """Return the normalized text of `path`. `encoding` is as in `open_text`."""
    validate_file(path, MAX_IN_MEMORY_GB)
    with open_text(path, encoding) as file:
        return normalize_text(file.read())


def open_text(path: Path, encoding: str | None = None) -> AbstractContextManager[TextIO]:
    """Open `path` as text. `encoding` is the user's setting, and applies unless it is Unicode."""
    return open_with_codec(path, select_codec(path, encoding))


@contextmanager
def open_with_codec(path: Path, codec: str) -> Iterator[TextIO]:
    """Open `path` with `codec`, from `select_codec`. Invalid bytes raise `AskanceError`."""
    try:
        with path.open(encoding=codec) as file:
            yield file
    except UnicodeDecodeError:
        raise build_decode_error(path, codec) from None


def normalize_text(text: str) -> str:
    """Return `text` in NFC without byte-order marks, which concatenated files also have midway."""
    return unicodedata.normalize("NFC", text.replace("\ufeff", ""))


def validate_file(path: Path, max_gb: int) -> None:
    """Raise `AskanceError` unless `path` is a file of at most `max_gb` gigabytes."""
    if not path.is_file():
        raise AskanceError(f"{path}: {'is a directory' if path.is_dir() else 'no such file'}")
    validate_size(path, path.stat().st_size, max_gb)


def validate_size(path: Path, size_bytes: int, max_gb: int) -> None:
    """Raise `AskanceError`, naming `path`, if `size_bytes` exceeds `max_gb` gigabytes."""
    if size_bytes > max_gb * 10**9:
        raise AskanceError(
            f"{path} is {size_bytes / 10**9:.1f} GB, and the limit for its format is {max_gb} GB. "
            "Split it, or save fewer columns"
        )
