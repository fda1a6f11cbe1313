"""Detection of an export's kind and of the role of each column."""

from collections.abc import Collection, Mapping
from typing import Literal

from askance.core.errors import AskanceError
from askance.data.measures.table8 import TABLE_8
from askance.data.measures.trial import HEADLINE_MEASURES
from askance.data.tabular.reader import TableReader

Kind = Literal["fixations", "areas", "trials"]

WORD_MEASURES = {
    "fixation_count": "IA_FIXATION_COUNT",
    "dwell_ms": "IA_DWELL_TIME",
    "first_fixation_ms": "IA_FIRST_FIXATION_DURATION",
    "first_pass_ms": "IA_FIRST_RUN_DWELL_TIME",
    "go_past_ms": "IA_REGRESSION_PATH_DURATION",
    "regressions_in": "IA_REGRESSION_IN_COUNT",
    "regressions_out": "IA_REGRESSION_OUT_FULL_COUNT",
    "first_pass_regressions_out": "IA_REGRESSION_OUT_COUNT",
    "run_count": "IA_RUN_COUNT",
    "skipped": "IA_SKIP",
}
READER_NAMES = (
    *("RECORDING_SESSION_LABEL", "reader", "reader_id", "participant_id", "participant"),
    *("subject_id", "subject", "subj", "DATA_FILE"),
)
# Default column names by role, in order of precedence.
KEY_ROLES = {
    "reader": READER_NAMES,
    "trial": ("TRIAL_INDEX", "trial", "trial_id", "trial_number"),
    "item": ("item", "item_id"),
}
EVENT_NAMES = (
    *("event", "event_type", "eye_event", "eye_movement_type", "event_name"),
    *("type", "kind", "name", "category", "label"),
)
STIMULUS_NAMES = ("Presented Stimulus name", "Presented Media name", "MediaName")
_WORD_INDEX = ("word_index", "word_idx", "word_id", "word_number", "word_position")
_AREA_INDEX = (*_WORD_INDEX, "aoi", "aoi_id", "word")
_PERIOD = ("IP_LABEL", "IP_INDEX")
_ROLES: dict[Kind, dict[str, tuple[str, ...]]] = {
    "fixations": {
        **KEY_ROLES,
        "duration": (
            *("CURRENT_FIX_DURATION", "duration_ms", "fixation_duration", "fix_duration"),
            *("duration", "dur"),
        ),
        "start": ("CURRENT_FIX_START", "start_ms", "start", "start_time", "onset"),
        "end": ("CURRENT_FIX_END", "end_ms", "end", "end_time", "offset"),
        "order": ("CURRENT_FIX_INDEX", "fixation_index", "fixation_number", "fix_index"),
        "word": ("CURRENT_FIX_INTEREST_AREA_ID", "CURRENT_FIX_INTEREST_AREA_INDEX", *_AREA_INDEX),
        "word_list": ("CURRENT_FIX_INTEREST_AREAS",),
        "word_text": ("CURRENT_FIX_INTEREST_AREA_LABEL", "word_text", "word"),
        "x": ("CURRENT_FIX_X", "x", "fixation_x", "fix_x"),
        "y": ("CURRENT_FIX_Y", "y", "fixation_y", "fix_y"),
        "eye": ("EYE_USED", "eye", "which_eye"),
        "event": (),  # by default, a column of `EVENT_NAMES` whose cells name events
        "period": _PERIOD,
        "page": ("page", "page_id", "page_number"),
        "pupil": ("CURRENT_FIX_PUPIL", "pupil", "pupil_size"),
    },
    "areas": {
        **KEY_ROLES,
        "item": (*KEY_ROLES["item"], *STIMULUS_NAMES),
        "period": _PERIOD,
        "character": ("char", "character", "letter"),
        "word": ("IA_ID", *_AREA_INDEX),
        "word_text": ("IA_LABEL", "word_text", "word", "text", "label", "word_id"),
        "left": ("IA_LEFT", "left", "x1", "x_min", "xmin", "start_x", "top_left_x", "x"),
        "top": ("IA_TOP", "top", "y1", "y_min", "ymin", "start_y", "top_left_y", "y"),
        "right": ("IA_RIGHT", "right", "x2", "x_max", "xmax", "end_x"),
        "bottom": ("IA_BOTTOM", "bottom", "y2", "y_max", "ymax", "end_y"),
        "width": ("width", "w"),
        "height": ("height", "h"),
        **{measure: (column,) for measure, column in WORD_MEASURES.items()},
        "trial_fixation_count": ("TRIAL_FIXATION_COUNT",),
        "trial_dwell_ms": ("TRIAL_DWELL_TIME",),
    },
    "trials": {
        **KEY_ROLES,
        "trial": ("TRIAL_INDEX", "INDEX", *KEY_ROLES["trial"][1:]),
        "period": _PERIOD,
        **{measure: (column,) for measure, column in TABLE_8.items() if column},
    },
}
DEFAULT_NAMES = {name for roles in _ROLES.values() for names in roles.values() for name in names}


def detect_columns(
    table: TableReader,
    overrides: Mapping[str, str | None],
    id_column: str | None,
    ignored: Collection[str] = (),
    *,
    has_events: bool = False,
) -> tuple[Kind, dict[str, str]]:
    """Return the kind of export that `table` is, and its column names by role.

    Args:
        table: The opened file.
        overrides: Column names by role, which precede the defaults. None disables a role.
        id_column: The item table's id column, which is the first default for the `item` role.
        ignored: Columns that are no role's default.
        has_events: Whether a column names kinds of events, so that rows need no position.
    """

    def resolve_roles(roles: Mapping[str, tuple[str, ...]]) -> dict[str, str]:
        return resolve_columns(table, roles, overrides, id_column, ignored)

    fixations = resolve_roles(_ROLES["fixations"])
    has_duration = "duration" in fixations or {"start", "end"} <= set(fixations)
    has_position = has_events or {"word", "word_list", "x", "event"} & set(fixations)
    if has_duration and (has_position or is_data_viewer(fixations)):
        return "fixations", fixations
    if is_data_viewer(fixations):
        raise AskanceError(
            f"{table.path} has no durations. Export CURRENT_FIX_DURATION, or CURRENT_FIX_START "
            "and CURRENT_FIX_END"
        )
    if (name := overrides.get("duration")) and table.find_column(name):
        raise AskanceError(
            f"{table.path} has durations, but not where each fixation is. Set gaze_columns.word "
            f"to a column of word indices, or gaze_columns.x and .y. {table.column_summary}"
        )
    roles = _ROLES["areas"]
    areas = resolve_roles(roles)
    if is_data_viewer(areas) or set(areas) & set(WORD_MEASURES):
        if "character" not in overrides:  # in a report of measures, it is a variable
            areas.pop("character", None)
        return "areas", areas
    if {"right", "width"} & set(areas):
        roles = roles | {"item": (*roles["item"], "page")}
        # Beside a character, aoi numbers the characters.
        return "areas", resolve_roles(
            roles | ({"word": _WORD_INDEX} if "character" in areas else {})
        )
    if len(list(filter(table.find_column, HEADLINE_MEASURES))) > 1:
        raise AskanceError(
            f"{table.path} must hold fixations; got trial measures, as from compute_measures or "
            "askance measures. Give the eye tracker's files instead"
        )
    trials = resolve_roles(_ROLES["trials"])
    if set(trials) & set(TABLE_8) - {"trial_ms", "rt_ms"}:
        return "trials", trials
    raise AskanceError(
        f"{table.path} is not a Data Viewer report, and has neither fixations (a duration, with a "
        "word or x and y) nor word boxes (left, top, right and bottom). Name its columns, as in "
        f"gaze_columns.duration and gaze_columns.word. {table.column_summary}"
    )


def is_data_viewer(columns: Mapping[str, str]) -> bool:
    """Return whether `columns`, the column names by role, include a Data Viewer variable."""
    return any(name.upper().startswith(("CURRENT_FIX_", "IA_")) for name in columns.values())


def resolve_columns(
    table: TableReader,
    roles: Mapping[str, tuple[str, ...]],
    overrides: Mapping[str, str | None],
    id_column: str | None,
    ignored: Collection[str] = (),
) -> dict[str, str]:
    """Return the columns of `table` for `roles`, which gives each role's default names.

    The other arguments are as in `detect_columns`.
    """
    if "word" in overrides:  # also overrides the list of areas
        roles = {role: names for role, names in roles.items() if role != "word_list"}
    columns = {
        role: table.find_column(name) for role, name in overrides.items() if name and role in roles
    }
    for role, defaults in roles.items():
        # A file that lacks the configured item column must not fall back to a default.
        allows_default = role not in overrides or (overrides[role] and role != "item")
        if columns.get(role) is None and allows_default:
            names = (id_column, *defaults) if role == "item" and id_column else defaults
            taken = {*columns.values(), *ignored}
            unused = (name for name in map(table.find_column, names) if name not in taken)
            columns[role] = next(filter(None, unused), None)
    return {role: name for role, name in columns.items() if name}
