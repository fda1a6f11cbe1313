"""The result of `askance.evaluate`, for a program, a terminal and a notebook."""

from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from typing import Any, Self

import pandas as pd

from askance.core.markdown import format_table
from askance.report.headlines import build_headlines
from askance.report.tables import build_score_tables

_METRICS = ("macro_f1", "auroc", "log_loss")


@dataclass(frozen=True, repr=False)
class Evaluation:
    """Whether gaze helps one system.

    Attributes:
        verdict: helps, informative, unconfirmed, negligible, no evidence or worse.
        scope: Whom it holds for: these readers, or new readers.
        gain_bits: The `value`, `low` and `high` of the fall in log-loss that gaze gives.
        with_gaze: The system's `macro_f1`, `auroc` and `log_loss`.
        without_gaze: Those of the same model without gaze.
        tables: `scores`, `seeds`, `differences` and `verdicts`, as in a study's results.
        predictions: Every system's held-out prediction of each row, with its `gold` label.
    """

    verdict: str
    scope: str
    gain_bits: dict[str, float]
    with_gaze: dict[str, float]
    without_gaze: dict[str, float]
    tables: Mapping[str, pd.DataFrame]
    predictions: pd.DataFrame
    _sentences: list[str]
    _cells: list[tuple[list[str], list[list[str]]]]

    @classmethod
    def from_tables(
        cls, tables: Mapping[str, pd.DataFrame], predictions: pd.DataFrame, notes: list[str]
    ) -> Self:
        """Return the one comparison in `tables` and `predictions`, with further `notes`."""
        [table] = build_score_tables(tables)
        [headline] = build_headlines([table])
        gain, rows = headline.gain, table.systems + table.baselines
        scores = {
            row["system"]: {name: row["metrics"][name]["value"] for name in _METRICS}
            for row in rows
        }
        return cls(
            verdict=gain["verdict"],
            scope=gain["scope"],
            gain_bits={
                "value": gain["gain_bits"],
                "low": gain["gain_low"],
                "high": gain["gain_high"],
            },
            with_gaze=scores[gain["system"]],
            without_gaze=scores[gain["reference"]],
            tables=tables,
            predictions=predictions,
            _sentences=[headline.sentence, *headline.list_details(), *notes],
            _cells=[
                cells
                for cells in (table.format_scores(rows), table.format_breakdowns())
                if cells[1]
            ],
        )

    def to_dict(self) -> dict[str, Any]:
        """Return what `askance evaluate --json` prints."""
        names = ("verdict", "scope", "gain_bits", "with_gaze", "without_gaze")
        return {name: getattr(self, name) for name in names}

    def __repr__(self) -> str:
        tables = (format_table(*cells) for cells in self._cells)
        return "\n\n".join(["\n".join(self._sentences), *tables])

    def _repr_html_(self) -> str:
        first, *others = map(escape, self._sentences)
        tables = (pd.DataFrame(rows, columns=header) for header, rows in self._cells)
        html = "".join(table.to_html(index=False) for table in tables)
        return f"<p><b>{first}</b> {' '.join(others)}</p>{html}"
