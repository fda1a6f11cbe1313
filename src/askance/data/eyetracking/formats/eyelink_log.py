"""One streamed pass over an EyeLink ASC file, which keeps its fixations and useful messages."""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from askance.core.config.corpora import TableFormatSettings
from askance.core.errors import AskanceError
from askance.data.eyetracking.boxes import EDGES
from askance.data.eyetracking.formats.ias import (
    NUMBER,
    Area,
    find_area_file,
    parse_area,
    read_areas,
)
from askance.data.tabular.text import normalize_text, open_text

# The sources of areas. Where a trial has several, the lowest is used.
INTEREST_AREA, WORD_REGION, CHARACTER_REGION = range(3)
_BLOCK_CHARACTERS = 2**22
# Samples start with a digit, so nearly every line fails at its first character.
_RECORD = re.compile(r"\n(MSG|EFIX|START|END|EVENTS)[ \t]+(.*)")
_MESSAGE = re.compile(rf"({NUMBER})\s*((?:([-+]?\d+)\s+)?(.*))")
_CHARACTER = re.compile(r"CHAR\s+(\d+)\s+\d+\s(.*?)" + rf"\s+({NUMBER})" * 4)
_WORD = re.compile(r"n=(\d+) label=(.*)" + "".join(f" {edge}=({NUMBER})" for edge in EDGES))
_FIXATION_COLUMNS = ["start", "end", "duration_ms", "x", "y", "pupil"]
_AREA_COLUMNS = ["row", "time", "source", "starts_file", "area", *EDGES]


class EyeLinkLog:
    """The records of the ASC file `path`. A `row` is a line number, and a `time` is in ms.

    Attributes:
        markers: The row, time and argument of each `START`, `END`, `TRIALID`, `TRIAL_RESULT`,
            `trial_start` and `trial_end`, by that name.
        variables: The row, name and value of each assignment to a trial variable.
        area_files: The interest-area files that exist, by their name in the messages.
        onset_message: The first of the usual messages for a display's onset, if there is one.
        other_shape_count: The number of interest areas that are not rectangles.
    """

    def __init__(self, path: Path, settings: TableFormatSettings) -> None:
        """Read `path`, with the encoding and the trial messages in `settings`."""
        self.path, self._encoding = path, settings.encoding
        self.markers: dict[str, list[tuple[int, float, str]]] = defaultdict(list)
        self.variables: list[tuple[int, str, str]] = []
        self.area_files: dict[str, Path] = {}
        self.onset_message: str | None = None
        self.other_shape_count = 0
        self._patterns = {
            key: re.compile(r"\s+".join(map(re.escape, message.split())) + r"(?!\w)")
            for key in ("trial_start", "trial_end")
            if (message := getattr(settings, key))
        }
        self._fixations, self._areas = array("d"), array("d")
        self._labels: list[str] = []
        self._variable_names: list[str] = []
        self._read_areas = cache(partial(read_areas, encoding=settings.encoding))
        for row, kind, text in self._read_records():
            try:
                self._add_record(row, kind, text.strip())
            except ValueError:
                raise AskanceError(
                    f"{path}, row {row}: this {kind} is incomplete or damaged; got {text[:80]!r}. "
                    "Convert the EDF file again, or delete that row"
                ) from None

    def get_fixations(self) -> pd.DataFrame:
        """Return the `eye`, times, position and pupil size of each `EFIX`, indexed by row."""
        values = np.frombuffer(self._fixations).reshape(-1, 2 + len(_FIXATION_COLUMNS))
        table = pd.DataFrame(values[:, 2:], values[:, 0].astype(int), _FIXATION_COLUMNS)
        return table.assign(eye=np.where(values[:, 1], "R", "L"))

    def get_areas(self) -> pd.DataFrame:
        """Return each area's definition. A missing file is a null `area`, labelled by its name."""
        values = np.frombuffer(self._areas).reshape(-1, len(_AREA_COLUMNS))
        return pd.DataFrame(values, columns=_AREA_COLUMNS).assign(
            label=pd.Series(self._labels, dtype="str")
        )

    def _read_records(self) -> Iterator[tuple[int, str, str]]:
        row = 0
        with open_text(self.path, self._encoding) as file:
            while block := file.read(_BLOCK_CHARACTERS):
                block = "\n" + (block + file.readline(_BLOCK_CHARACTERS)).removesuffix("\n")
                block, offset = block if block.isascii() else normalize_text(block), 0
                for match in _RECORD.finditer(block):
                    row += block.count("\n", offset, offset := match.end())
                    yield row, match[1], match[2]
                row += block.count("\n", offset)

    def _add_record(self, row: int, kind: str, text: str) -> None:
        if kind == "MSG":
            if not (match := _MESSAGE.match(text)):
                raise ValueError(text)
            # A number before the text is the delay with which the message was sent.
            time = float(match[1]) - float(match[3] or 0)
            for key, pattern in self._patterns.items():
                if pattern.match(match[4]):
                    self.markers[key].append((row, time, ""))
                elif pattern.match(match[2]):
                    self.markers[key].append((row, float(match[1]), ""))
            self._add_message(row, time, match[4])
        elif kind == "EFIX":
            eye, start, end, duration, x, y, pupil = text.replace(",", ".").split()[:7]
            values = (np.nan if cell == "." else float(cell) for cell in (x, y, pupil))
            times = map(float, (start, end, duration))
            self._fixations.extend((row, ["L", "R"].index(eye), *times, *values))
        elif kind != "EVENTS":
            time_text, *_ = text.split()
            self.markers[kind].append((row, float(time_text), ""))
        elif not text.startswith("GAZE"):
            raise AskanceError(
                f"{self.path}, row {row}: events must have GAZE positions; got {text[:4]}. "
                "Convert the EDF file again, with edf2asc -eg"
            )

    def _add_message(self, row: int, time: float, text: str) -> None:
        command, argument = _split_word(text)
        if command == "!V":
            command, argument = _split_word(argument)
        if command == "REGION":
            if match := _CHARACTER.fullmatch(argument) or _WORD.fullmatch(argument):
                source = CHARACTER_REGION if match.re is _CHARACTER else WORD_REGION
                index, left, top, right, bottom = map(float, match.group(1, 3, 4, 5, 6))
                self._add_area(row, time, source, (index, left, top, right, bottom, match[2]))
        elif command == "IAREA":
            self._add_interest_areas(row, time, argument)
        elif command in ("TRIALID", "TRIAL_RESULT"):
            self.markers[command].append((row, time, argument))
        elif command in ("TRIAL_VAR", "var"):
            name, value = _split_word(argument)
            # Experiment Builder writes a space as ^.
            self.variables.append((row, name, value.replace("^", " ")))
        elif command == "TRIAL_VAR_LABELS":
            self._variable_names = argument.split()
        elif command == "TRIAL_VAR_DATA":
            # With a value missing or split at a space, no value's name is known.
            if len(values := argument.split()) == len(self._variable_names):
                pairs = zip(self._variable_names, values, strict=True)
                self.variables += [(row, name, value) for name, value in pairs]
        elif command in ("SYNCTIME", "STIMONSET"):
            self.onset_message = command

    def _add_interest_areas(self, row: int, time: float, argument: str) -> None:
        shape, name = _split_word(argument)
        if shape.upper() != "FILE":
            areas = [parse_area(argument, self.path, row)]
        elif path := find_area_file(self.path.parent, name):
            self.area_files[name], areas = path, list(self._read_areas(path).values())
        else:
            areas = [(np.nan, np.nan, np.nan, np.nan, np.nan, name)]
        self.other_shape_count += areas.count(None)
        for index, area in enumerate(filter(None, areas)):
            self._add_area(row, time, INTEREST_AREA, area, shape.upper() == "FILE" and not index)

    def _add_area(
        self, row: int, time: float, source: int, area: Area, starts_file: bool = False
    ) -> None:
        self._areas.extend((row, time, source, starts_file, *area[:5]))
        self._labels.append(area[5].strip())


def _split_word(text: str) -> tuple[str, str]:
    first, rest, *_ = (*text.split(maxsplit=1), "", "")
    return first, rest
