"""Streaming a model's predictions to the terminal or a CSV file."""

import csv
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from typer import echo

from askance.core.files import atomic_write

Predictions = Iterable[dict[str, Any]]
_CSV_HEADER = re.compile("(id\0)?text\0(reader\0)?label(\0p_[^\0]+){2,}")
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]+")


def print_json(predictions: Predictions) -> None:
    """Print `predictions`, of which there is at least one, as a JSON list."""
    for index, prediction in enumerate(predictions):
        echo((",\n " if index else "[") + json.dumps(prediction), nl=False)
    echo("]")


def print_predictions(predictions: Predictions) -> None:
    """Print the label, its probability and the text of each of `predictions`."""
    for prediction in predictions:
        label, probabilities = prediction["label"], prediction["probabilities"]
        names = "".join(f"[{prediction[key]}] " for key in ("id", "reader") if prediction.get(key))
        width = max(map(len, probabilities))
        print_line(f"{label:{width}}  {probabilities[label]:.2f}  {names}{prediction['text']}")


def print_scanpaths(predictions: Predictions) -> None:
    """Print the text, headline measures and scanpaths of each of a gaze model's `predictions`."""
    from askance.data.measures.trial import HEADLINE_MEASURES

    for prediction in predictions:
        print_line(prediction["text"])
        measures = prediction["measures"]
        print_line("  " + ", ".join(f"{name} {measures[name]:.1f}" for name in HEADLINE_MEASURES))
        for scanpath in prediction["scanpaths"]:
            print_line("  " + " > ".join(prediction["words"][word] for word in scanpath))


def write_csv(path: Path, predictions: Predictions) -> int:
    """Write `predictions` to the CSV file at `path`, and return the row count."""
    from askance.data.tabular.output import escape_formula

    count = 0
    # With the byte-order mark, Excel reads UTF-8.
    with atomic_write(path) as temp, temp.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        for count, prediction in enumerate(predictions, start=1):
            probabilities = prediction.pop("probabilities")
            if count == 1:
                writer.writerow([*prediction, *(f"p_{name}" for name in probabilities)])
            cells = [escape_formula(cell or "") for cell in prediction.values()]
            writer.writerow([*cells, *(f"{value:.6f}" for value in probabilities.values())])
    return count


def is_prediction_header(header: list[str]) -> bool:
    """Return whether `header` is one that `write_csv` writes."""
    return bool(_CSV_HEADER.fullmatch("\0".join(header)))


def print_line(line: str) -> None:
    """Print `line` with its control characters, which come from user data, as spaces."""
    echo(_CONTROL_CHARACTERS.sub(" ", line))
