"""Detection of readers' ids in names that would reach Git."""

from collections.abc import Iterable


def contains_reader_id(name: str, readers: Iterable[str]) -> bool:
    """Return whether the file or column `name` contains any of the ids `readers`, in any case."""
    return any(reader.casefold() in name.casefold() for reader in readers)
