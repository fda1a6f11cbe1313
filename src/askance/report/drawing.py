"""The geometry of the report's figures. The templates and `plots` render it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

_WIDTH, _CHARACTER_WIDTH, _LINE_HEIGHT, _MARGIN = 340, 7.5, 58, 8  # pixels


@dataclass(frozen=True)
class Axis:
    """A linear axis with evenly spaced, round `ticks`."""

    ticks: list[float]

    @classmethod
    def from_values(cls, values: Iterable[float]) -> "Axis":
        """Return an axis of about 5 steps that covers `values` and zero."""
        values = [0, *values]
        low, high = min(values), max(values)
        min_step = (high - low or 1) / 5
        decade = 10 ** math.floor(math.log10(min_step))
        step = next(decade * factor for factor in (1, 2, 5, 10) if decade * factor >= min_step)
        first = math.floor(low / step)
        return cls([step * n for n in range(first, max(math.ceil(high / step), first + 1) + 1)])

    def to_percent(self, value: float) -> float:
        """Return the position of `value` as a percentage of the axis's length."""
        return round(100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 2)


@dataclass(frozen=True)
class ScanpathDrawing:
    """The layout of a scanpath over its text, in pixels.

    Attributes:
        width: The width of the figure.
        height: The height of the figure.
        words: Each word's text, left edge, baseline and width.
        fixations: Each fixation's x, y and radius, and whether it follows a regression.
    """

    width: int
    height: int
    words: list[tuple[str, float, float, float]]
    fixations: list[tuple[float, float, float, bool]]

    @classmethod
    def from_scanpath(
        cls, words: Sequence[str], path: Sequence[int], durations_ms: Sequence[float]
    ) -> "ScanpathDrawing":
        """Lay out `words`, with fixations on the word indices `path` that last `durations_ms`."""
        boxes, left, baseline = [], float(_MARGIN), _LINE_HEIGHT
        for word in words:
            width = min(len(word) * _CHARACTER_WIDTH, _WIDTH - 2 * _MARGIN)
            if left + width > _WIDTH - _MARGIN:
                left, baseline = _MARGIN, baseline + _LINE_HEIGHT
            boxes.append((word, left, float(baseline), width))
            left += width + _CHARACTER_WIDTH
        fixations = []
        for step, (position, duration) in enumerate(zip(path, durations_ms, strict=True)):
            _, left, line, width = boxes[position]
            # Later fixations are drawn higher, so that a second pass does not hide the first.
            y = line - 17 - 20 * step / len(path)
            radius = float(np.sqrt(min(duration, 1000)) / 4)
            is_regression = step > 0 and position < path[step - 1]
            fixations.append((left + width / 2, round(y, 1), round(radius, 1), is_regression))
        return cls(_WIDTH, baseline + _MARGIN, boxes, fixations)
