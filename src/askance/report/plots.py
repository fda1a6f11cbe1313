"""Predicted scanpaths as an image file, with the report's layout."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from askance.core.files import atomic_write
from askance.report.drawing import ScanpathDrawing

_COLORS = {False: "#1f6fb2", True: "#d9730d"}  # by whether the saccade is a regression
_POINTS_PER_INCH = 72
_FONT = {"family": "monospace", "size": 12.4}  # matches the character width of the layout


def plot_scanpaths(path: Path, predictions: Sequence[dict[str, Any]]) -> None:
    """Plot each text's scanpath of median length, stacked vertically.

    Args:
        path: The output file. Its suffix selects the image format.
        predictions: For each text, its `words`, `scanpaths` and `durations_ms`.
    """
    drawings = list(map(_draw_median_scanpath, predictions))
    width, height = drawings[0].width, sum(drawing.height for drawing in drawings)
    figure = Figure((width / _POINTS_PER_INCH, height / _POINTS_PER_INCH))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    top = 0
    for drawing in drawings:
        for word, left, baseline, _ in drawing.words:
            axes.text(left, top + baseline, word, _FONT, parse_math=False)
        for (x, y, *_), (next_x, next_y, _, is_regression) in pairwise(drawing.fixations):
            color = _COLORS[is_regression]
            axes.plot([x, next_x], [top + y, top + next_y], color=color, linewidth=0.8, alpha=0.6)
        for x, y, radius, is_regression in drawing.fixations:
            color = _COLORS[is_regression]
            axes.add_patch(Circle((x, top + y), radius, color=color, alpha=0.6, linewidth=0))
        top += drawing.height
    with atomic_write(path) as temporary, rc_context({"svg.hashsalt": "askance"}):
        metadata = {"Creator": "askance gaze --plot"}  # by which the command knows its own file
        figure.savefig(temporary, format=path.suffix[1:].lower(), dpi=144, metadata=metadata)


def _draw_median_scanpath(prediction: dict[str, Any]) -> ScanpathDrawing:
    paths = zip(prediction["scanpaths"], prediction["durations_ms"], strict=True)
    by_length = sorted(paths, key=lambda pair: len(pair[0]))
    return ScanpathDrawing.from_scanpath(prediction["words"], *by_length[len(by_length) // 2])
