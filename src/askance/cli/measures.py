"""`askance measures`: reading measures from an eye tracker's files."""

import re
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, BadParameter, Option, Typer

from askance.cli.options import CSV_OUTPUT, Force, Overrides, validate_csv_output
from askance.cli.printing import print_line

app = Typer()

_MEASURE_KEY = re.compile(
    r"gaze_columns\.|(encoding|eye|first_word|time_unit|trial_start|trial_end)="
    r"|exclude\.(fixations|trials|rereadings)"
)


@app.command("measures")
def write_measures(
    files: Annotated[list[Path], Argument(help="An eye tracker's exports, or directories.")],
    output: Annotated[Path, CSV_OUTPUT],
    level: Annotated[Literal["word", "trial"], Option(help="The unit of a row.")] = "trial",
    overrides: Overrides = None,
    force: Force = False,
) -> None:
    """Compute reading measures, with no model and no pipeline."""
    from askance.data.eyetracking.files import is_measure_table, list_files
    from askance.data.eyetracking.measures import measure_files
    from askance.data.tabular.output import write_csv_table
    from askance.project.entries import build_entry, parse_overrides

    validate_csv_output(output, list_files(files), is_previous_output=is_measure_table, force=force)
    for override in overrides or ():
        if not _MEASURE_KEY.match(override):
            raise BadParameter(f"-S {override} does not affect measures")
    entry = build_entry(settings=parse_overrides(overrides or ()))
    table, removed = measure_files(files, level, entry)
    write_csv_table(output, table)
    notes = [f"excluded {n} {reason.replace('_', ' ')}" for reason, n in removed.items() if n]
    print_line("; ".join([f"{output}: {len(table)} rows", *notes]))
