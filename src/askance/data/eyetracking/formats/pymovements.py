"""Event tables that pymovements saves, as Feather or CSV."""

from askance.data.eyetracking.export import GazeFile, TrackerExport, TrackerFormat
from askance.data.eyetracking.formats.table import read_table
from askance.data.tabular.frames import open_frame

_NAMES = {"event": ("name",), "x": ("location_x",), "y": ("location_y",)}
_ITEM_NAMES = ("text_id+page_id", "text_id")


def _read_file(file: GazeFile) -> list[TrackerExport]:
    table, names = file.table, dict[str, tuple[str, ...]](_NAMES)
    if location := table.find_column("location"):
        cells = table.read()
        pairs = cells.pop(location).str.extract(r"^\[?([^\s,]+)[\s,]+([^\s,\]]+)\]?$")
        table = open_frame(file.path, cells.assign(location_x=pairs[0], location_y=pairs[1]))
    if not table.find_column(file.id_column or "item", "item", "item_id"):
        names["item"] = _ITEM_NAMES
    return [read_table(file, table, names)]


def _matches(file: GazeFile) -> bool:
    others = (name for role, name in file.overrides.items() if name and role != "event")
    has_columns = all(map(file.table.find_column, ("name", "onset", "duration")))
    return (
        has_columns and "name" not in map(str.lower, others) and not file.table.find_column("word")
    )


FORMAT = TrackerFormat(_matches, _read_file)
