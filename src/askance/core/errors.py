"""The user-facing exception, and helpers that format and report it."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class AskanceError(Exception):
    """Invalid input or settings. The message names the location, the cause and the remedy."""


def format_list(names: Iterable[object], limit: int = 5) -> str:
    """Join the first `limit` of `names` with commas, and append the count of the remainder."""
    strings = [str(name) for name in names]
    suffix = f" and {len(strings) - limit} more" if len(strings) > limit else ""
    return ", ".join(strings[:limit]) + suffix


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Exit without a traceback on `AskanceError` or `OSError` (status 1) and Ctrl-C (130)."""
    try:
        yield
    except (AskanceError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)  # 128 + SIGINT, as a shell reports it
