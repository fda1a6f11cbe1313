"""`askance predict` and `askance gaze`: calling an exported model."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option, Typer, echo

import askance
from askance.cli.options import (
    CSV_OUTPUT,
    Device,
    Encoding,
    Force,
    Precision,
    read_header,
    validate_csv_output,
    validate_overwrite,
)
from askance.cli.printing import (
    is_prediction_header,
    print_json,
    print_predictions,
    print_scanpaths,
    write_csv,
)
from askance.core.errors import AskanceError
from askance.core.plugins import load_plugins
from askance.core.process import configure_runtime

app = Typer()

Model = Annotated[Path, Argument(metavar="MODEL", help="Such as models/public/sarcasm.")]
Json = Annotated[bool, Option("--json", help="Print a JSON list.")]
_TEXTS = Argument(metavar="TEXT...", help="Each in quotes. Put -- before one that starts with -.")
_CONTEXT = Option(help="A turn before every text. Repeatable, oldest first.")
_CLIP = Option(help="One for each text, in order.")
_FIXATIONS = Option(help="A table of item, reader, word and duration_ms. Texts count from 1.")
_TABLE = Option(help="Instead of texts: text, and any of id, context, clip, context_clip.")
_PLOT = Option(help="Plot a typical scanpath of each text, as PNG, SVG or PDF.", dir_okay=False)
_TABLE_NAME = re.compile(r"\S{1,200}\.(csv|tsv|txt|xlsx|jsonl|parquet)", re.IGNORECASE)
_MAX_PLOTTED_TEXTS = 40
_PLOT_CREATOR = b"askance gaze --plot"  # in the metadata that `plot_scanpaths` writes


@app.command("predict")
def predict_labels(
    directory: Model,
    texts: Annotated[list[str] | None, _TEXTS] = None,
    context: Annotated[list[str] | None, _CONTEXT] = None,
    clip: Annotated[list[Path] | None, _CLIP] = None,
    context_clip: Annotated[list[Path] | None, _CLIP] = None,
    fixations: Annotated[Path | None, _FIXATIONS] = None,
    table: Annotated[Path | None, _TABLE] = None,
    encoding: Encoding = None,
    output: Annotated[Path | None, CSV_OUTPUT] = None,
    force: Force = False,
    as_json: Json = False,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Label texts with an exported model."""
    if bool(texts) == bool(table) or (table and (context or clip or context_clip)):
        raise BadParameter("give a model, then texts or a --table with their context and clips")
    if output and as_json:
        raise BadParameter(f"--output {output} cannot be combined with --json")
    if output:
        inputs = (table, fixations)
        validate_csv_output(output, inputs, is_previous_output=_is_prediction_table, force=force)
    for text in texts or ():
        if _TABLE_NAME.fullmatch(text) and Path(text).is_file():
            raise BadParameter(f"{text} is a file. Write --table {text}")
    from askance.data.user_input import UserInput

    turns = [context] * len(texts) if texts and context else None
    if table:
        user_input = UserInput.from_table(table, fixations, encoding)
    else:
        user_input = UserInput.from_texts(
            texts or [], turns, clip, context_clip, fixations, encoding
        )
    model = _load_model(directory, device, precision, "predict")
    predictions = model.stream_predictions(user_input, with_ids=bool(table))
    if output:
        echo(f"{output}: {write_csv(output, predictions)} rows")
    else:
        (print_json if as_json else print_predictions)(predictions)


@app.command("gaze")
def predict_gaze(
    directory: Model,
    texts: Annotated[list[str], _TEXTS],
    samples: Annotated[int, Option(min=1, help="Scanpaths per text.")] = 5,
    seed: Annotated[int, Option(help="The seed for sampling scanpaths.")] = 0,
    plot: Annotated[Path | None, _PLOT] = None,
    force: Force = False,
    as_json: Json = False,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Predict scanpaths and reading measures for texts."""
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise BadParameter(f"--plot must end in .png, .svg or .pdf; got {plot}")
    if plot and len(texts) > _MAX_PLOTTED_TEXTS:
        raise BadParameter(f"--plot takes up to {_MAX_PLOTTED_TEXTS} texts; got {len(texts)}")
    if plot:
        validate_overwrite(plot, lambda path: _PLOT_CREATOR in path.read_bytes(), force=force)
    model = _load_model(directory, device, precision, "gaze")
    predictions = model.predict(texts, samples=samples, seed=seed)
    if plot:
        from askance.report.plots import plot_scanpaths

        plot_scanpaths(plot, predictions)
    (print_json if as_json else print_scanpaths)(predictions)


def _is_prediction_table(path: Path) -> bool:
    return is_prediction_header(read_header(path))


def _load_model(directory: Path, device: str, precision: str, command: str) -> Any:
    load_plugins()
    model = askance.load(directory, device=device, precision=precision)
    configure_runtime(device, precision)
    label = model.metadata["label"]
    if (expected := "gaze" if label == "gaze" else "predict") != command:
        raise AskanceError(f"{directory} is a {label} model. Call it with askance {expected}")
    return model
