"""Arguments and options that several commands share."""

import csv
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, BadParameter, Option

from askance.core.config.features import Selector

_MAX_HEADER_CHARACTERS = 2**16


def _validate_parquet(path: Path) -> Path:
    # Also stops `-o *.mp4` from overwriting the first clip.
    if path.suffix.lower() != ".parquet":
        raise BadParameter(f"--output must end in .parquet; got {path}")
    return path


def validate_csv_output(
    output: Path,
    inputs: Iterable[Path | None],
    *,
    is_previous_output: Callable[[Path], bool],
    force: bool,
) -> None:
    """Raise `BadParameter` unless a command may write the CSV file `output`.

    Args:
        output: The path to write. It must end in .csv.
        inputs: The command's input files, which are never replaced.
        is_previous_output: Whether an existing file is the command's earlier output.
        force: Whether to replace any other existing file.
    """
    if output.suffix.lower() != ".csv":
        raise BadParameter(f"--output must end in .csv; got {output}")
    if output.exists() and any(path and path.exists() and output.samefile(path) for path in inputs):
        raise BadParameter(f"{output} is an input, and would be lost")
    validate_overwrite(output, is_previous_output, force=force)


def validate_overwrite(
    output: Path, is_previous_output: Callable[[Path], bool], *, force: bool
) -> None:
    """Raise `BadParameter` if `output` has content, unless `force` or it `is_previous_output`."""
    if not force and output.exists() and output.stat().st_size and not is_previous_output(output):
        raise BadParameter(
            f"{output} exists and is not this command's output, so it would be lost. "
            "Name another file, or add --force"
        )


def read_header(path: Path) -> list[str]:
    """Return the cells of the first line of the CSV file `path`."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return next(csv.reader([file.readline(_MAX_HEADER_CHARACTERS)]), [])


Clips = Annotated[list[str], Argument(help="Media files.")]
_OUTPUT = partial(Option, "--output", "-o", dir_okay=False)
Output = Annotated[Path, _OUTPUT(help="The Parquet file to write.", callback=_validate_parquet)]
CSV_OUTPUT = _OUTPUT(help="The CSV file to write.")
Force = Annotated[bool, Option("--force", help="Replace a file that this command did not write.")]
_SET_HELP = "A key of the corpus's entry, like gaze_columns.item=sentence_id. Repeatable."
Overrides = Annotated[list[str] | None, Option("--set", "-S", metavar="KEY=VALUE", help=_SET_HELP)]
Encoding = Annotated[str | None, Option(help="For files that are not Unicode, such as cp1250.")]
Model = Annotated[str, Option(help="A Hugging Face name, name@revision, or a directory.")]
Device = Annotated[Literal["auto", "cpu", "cuda"], Option(help="auto prefers CUDA.")]
Precision = Annotated[Literal["auto", "fp32", "bf16"], Option(help="auto prefers native bf16.")]
SelectorOption = Annotated[Selector, Option(help="The key-frame selection method.")]
MaxFrames = Annotated[int, Option(min=1, help="The maximum key frames per clip.")]
