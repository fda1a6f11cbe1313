"""A Translog-II log: the displayed source text, and the fixations on it."""

from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from askance.core.errors import AskanceError

_SOURCE_WINDOW = "1"
_OLD_LOG_REMEDY = "Older logs lack it. Use one from a recent Translog-II, or remove this one"
_CORRUPT_REMEDY = "Replace it with a fresh copy"


@dataclass(frozen=True)
class Fixation:
    """One fixation.

    Attributes:
        cursor: The 0-based character offset in the source text, or None off the text.
        duration_ms: The duration in milliseconds.
        x: The horizontal position in pixels, if logged.
        y: The vertical position in pixels, if logged.
    """

    cursor: int | None
    duration_ms: float
    x: float | None
    y: float | None


@dataclass(frozen=True)
class Log:
    """The source `text` of a trial, and its `fixations` in chronological order."""

    text: str
    fixations: list[Fixation]


def read_log(path: Path) -> Log:
    """Parse the Translog-II XML file `path`, or raise `AskanceError` if it is incomplete."""
    try:
        root = ElementTree.parse(path).getroot()
    except ElementTree.ParseError as error:
        raise AskanceError(
            f"{path} is truncated or is not XML ({error}). {_CORRUPT_REMEDY}"
        ) from None
    text = root.findtext(".//SourceTextUTF8", "")
    if not text.strip():
        raise AskanceError(f"{path} has no text in SourceTextUTF8. {_OLD_LOG_REMEDY}")
    events = [event.attrib for event in root.iter("Fix")]
    # Each fixation is logged when it starts and when it ends, and only the start has a duration.
    starts = [event for event in events if "Dur" in event]
    if events and not starts:
        raise AskanceError(f"{path} has no fixation with a duration (Dur). {_OLD_LOG_REMEDY}")
    if _lacks_cursors(starts, text):
        raise AskanceError(f"{path} has no fixation with an offset (Cursor). {_OLD_LOG_REMEDY}")
    try:
        return Log(text, [_parse_fixation(event, text) for event in starts])
    except ValueError as error:
        raise AskanceError(f"{path} has an invalid fixation ({error}). {_CORRUPT_REMEDY}") from None


def _lacks_cursors(starts: list[dict[str, str]], text: str) -> bool:
    """Translog-II also omits a cursor of 0, but then the event's `Text` is a prefix of `text`."""
    return not any("Cursor" in event for event in starts) and any(
        "Text" not in event or not text.startswith(event["Text"])
        for event in starts
        if event.get("Win", _SOURCE_WINDOW) == _SOURCE_WINDOW
    )


def _parse_fixation(event: dict[str, str], text: str) -> Fixation:
    cursor, duration_ms = int(event.get("Cursor", 0)), float(event["Dur"])
    if not duration_ms >= 0:
        raise ValueError(f"Dur is {event['Dur']}")
    on_text = event.get("Win") == _SOURCE_WINDOW and 0 <= cursor < len(text)
    x, y = (float(event[axis]) if axis in event else None for axis in "XY")
    return Fixation(cursor if on_text else None, duration_ms, x, y)
