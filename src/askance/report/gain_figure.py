"""The layout of the figure "When does gaze help?": three panels with one axis of gain."""

import math
from dataclasses import dataclass

import pandas as pd

from askance.core.registry import PROBE
from askance.core.system import SystemSpec
from askance.evaluation.comparison import Row
from askance.report.drawing import Axis
from askance.report.tables import ScoreTable

_TITLES = {"training_items": "training items", "readers": "readers averaged"}


@dataclass(frozen=True)
class Panel:
    """A panel's `title`, its `ticks` by label, and each system's points, at `x` from 0 to 100."""

    title: str
    ticks: dict[str, float]
    series: dict[str, list[Row]]


@dataclass(frozen=True)
class GainFigure:
    """The `panels` of the table with `title`, and their shared `axis` of gain in bits."""

    title: str
    systems: list[str]
    axis: Axis
    panels: list[Panel]


def build_gain_figures(tables: list[ScoreTable], curves: pd.DataFrame) -> list[GainFigure]:
    """Return a figure for each of `tables` whose probes have rows in `curves`."""
    figures = []
    for table in tables:
        gains = {row["system"]: row for row in table.systems if row["gain"]}
        is_task = (curves["corpus"] == table.corpus) & (curves["label"] == table.label)
        if (rows := curves[is_task & curves["system"].isin(gains)]).empty:
            continue
        probes = {name: row for name, row in gains.items() if SystemSpec.parse(name).model == PROBE}
        panels = [_build_strength_panel(probes)]
        panels += [_build_count_panel(*group) for group in rows.groupby("axis", sort=False)]
        points = [point for panel in panels for series in panel.series.values() for point in series]
        axis = Axis.from_values(point[key] for point in points for key in ("low", "high"))
        figures.append(GainFigure(table.title, list(probes), axis, panels))
    return figures


def _build_strength_panel(probes: dict[str, Row]) -> Panel:
    series = {}
    for name, row in probes.items():
        gain = row["gain"]
        strength = row["metrics"]["auroc"]["value"] - gain["changes"]["auroc"]["value"]
        interval = {"value": gain["gain_bits"], "low": gain["gain_low"], "high": gain["gain_high"]}
        series[name] = [interval | {"x": strength}]
    return Panel("AUROC without gaze", {str(x): x for x in range(0, 101, 25)}, series)


def _build_count_panel(axis: str, rows: pd.DataFrame) -> Panel:
    counts = sorted(set(rows["count"]))
    span = math.log(counts[-1] / counts[0]) or 1
    positions = {count: 100 * math.log(count / counts[0]) / span for count in counts}
    by_system = rows.assign(x=rows["count"].map(positions)).groupby("system", sort=False)
    series = {system: points.to_dict("records") for system, points in by_system}
    return Panel(_TITLES[axis], {f"{count:.0f}": x for count, x in positions.items()}, series)
