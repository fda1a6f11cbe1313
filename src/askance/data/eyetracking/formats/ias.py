"""SR Research's interest-area files, whose lines are also the syntax of `!V IAREA` messages."""

import re
from pathlib import Path, PureWindowsPath

import pandas as pd

from askance.core.errors import AskanceError
from askance.data.eyetracking.boxes import EDGES
from askance.data.eyetracking.export import GazeFile, TrackerExport, TrackerFormat
from askance.data.tabular.text import read_text

NUMBER = r"[-+]?\d+(?:\.\d*)?"
# A line may start with the times between which its area applies.
_SHAPE = re.compile(r"(?:-?\d+\s+){0,2}(?:IAREA\s+)?(RECTANGLE|ELLIPSE|FREEHAND)\s+", re.IGNORECASE)
_RECTANGLE = re.compile(r"\s+".join([f"({NUMBER})"] * 5) + r"(?:\s+(.*))?")
_SIGNATURE = re.compile(rb"[\x80-\xff]*+(?:\s|#.*)*+" + _SHAPE.pattern.encode() + rb"\d")

type Area = tuple[float, float, float, float, float, str]  # the id, the edges and the label


def parse_area(line: str, path: Path, line_number: int) -> Area | None:
    """Return the rectangle that `line` of `path` defines, or None if it defines another shape."""
    if (shape := _SHAPE.match(line)) and shape[1].upper() != "RECTANGLE":
        return None
    if not (match := shape and _RECTANGLE.fullmatch(line, shape.end())):
        raise AskanceError(
            f"{path}, row {line_number}: an interest area must be like RECTANGLE 1 80 20 150 60 "
            f"word; got {line[:80]!r}. Correct or delete that row"
        )
    index, left, top, right, bottom = map(float, match.groups()[:5])
    return index, left, top, right, bottom, match[6] or ""


def read_areas(path: Path, encoding: str | None) -> dict[int, Area | None]:
    """Return the result of `parse_area` for each line of the file `path`, by line number."""
    lines = enumerate(map(str.strip, read_text(path, encoding).split("\n")), start=1)
    return {n: parse_area(line, path, n) for n, line in lines if line and not line.startswith("#")}


def get_nested_path(name: str) -> Path:
    """Return the path `name`, from a message, without its drive and its `..` components.

    Its directories are kept, since Experiment Builder gives every reader an `IA_1.ias`.
    """
    path = PureWindowsPath(name)
    return Path(*(part for part in path.parts if part not in ("..", path.anchor)))


def find_area_file(directory: Path, name: str) -> Path | None:
    """Return the file that a recording in `directory` refers to as `name`, if it exists."""
    paths = (directory / get_nested_path(name), directory / PureWindowsPath(name).as_posix())
    return next((path for path in paths if path.is_file()), None)


def _read_file(file: GazeFile) -> list[TrackerExport]:
    areas = read_areas(file.path, file.settings.encoding)
    if not (rectangles := {number: area for number, area in areas.items() if area}):
        raise AskanceError(f"{file.path} has no RECTANGLE. Give a file with one for each word")
    rows = pd.DataFrame(rectangles.values(), list(rectangles), ["area", *EDGES, "word_text"])
    count = len(areas) - len(rows)
    removed = {"areas_other_than_rectangles": count} if count else {}
    return [TrackerExport(file.path, "areas", {"word": "RECTANGLE"}, rows, removed=removed)]


def _matches(file: GazeFile) -> bool:
    return bool(_SIGNATURE.match(file.head))


FORMAT = TrackerFormat(_matches, _read_file)
