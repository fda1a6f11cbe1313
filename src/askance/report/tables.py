"""Results for display: tables of scores and of gains from clips, by corpus, label and protocol."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import pandas as pd

from askance.core.registry import RECORDING_FORMAT
from askance.core.system import EvaluationProtocol, SystemSpec, is_baseline
from askance.evaluation.comparison import KEY_COLUMNS, Row
from askance.evaluation.modalities import get_format_comparisons, get_text_system

BITS = "+z.4f"  # the format of a gain in bits
_OVER_TEXT, _OVER_FORMAT, _NESTED = "Over text", "Over text and format", "With format in both"


@dataclass(frozen=True)
class ScoreTable:
    """The scores of the `systems` and `baselines` of one `corpus`, `label` and `protocol`.

    A row is a system's macro-F1, with all its `metrics` by name and its `verdict`. Its `gain` is
    None, or its row of `verdicts.csv` with the `changes` from its reference by metric.
    """

    corpus: str
    label: str
    protocol: EvaluationProtocol
    systems: list[Row]
    baselines: list[Row]

    @property
    def title(self) -> str:
        """The table's heading."""
        return format_title(self.corpus, self.label, self.protocol)

    def format_scores(self, rows: list[Row]) -> tuple[list[str], list[list[str]]]:
        """Return a header and the cells of `rows`, with columns on gaze if any system has it."""
        header, cells = (
            ["System", "Macro-F1", "AUROC", "Log-loss", "Gain in bits", "Gaze helps?"],
            [],
        )
        for row in rows:
            auroc, loss = (row["metrics"][name]["value"] for name in ("auroc", "log_loss"))
            scores = [format_interval(row), f"{auroc:.1f}", f"{loss:.3f}"]
            cells.append([row["system"], *scores, format_gain(row), row["verdict"]])
        width = len(header) if any(row["verdict"] for row in rows) else header.index("Gain in bits")
        return header[:width], [row[:width] for row in cells]

    def format_breakdowns(self) -> tuple[list[str], list[list[str]]]:
        """Return a header and a row for each system's scores by reader and by regime."""
        rows = [
            [row["system"], name, format_interval(score)]
            for row in self.systems
            if not SystemSpec.parse(row["system"]).shuffled_gaze
            for name, score in row["metrics"].items()
            if name.startswith(("fold_mean_auroc", "macro_f1:", "auroc:"))
        ]
        return ["System", "Metric", "Score"], rows


def format_title(corpus: str, label: str, protocol: EvaluationProtocol) -> str:
    """Return the heading of the table for `corpus`, `label` and `protocol`."""
    return f"{corpus}, {label} {protocol}".rstrip()


def build_score_tables(tables: Mapping[str, pd.DataFrame]) -> list[ScoreTable]:
    """Return the classifiers' tables from the `scores`, `differences` and `verdicts` `tables`."""
    scores = _index_rows(tables["scores"], KEY_COLUMNS)
    differences = _index_rows(tables["differences"], [*KEY_COLUMNS, "against"])
    verdicts = tables["verdicts"].set_index(KEY_COLUMNS, drop=False).to_dict("index")
    result: dict[tuple[str, str, EvaluationProtocol], ScoreTable] = {}
    for (corpus, label, system), metrics in scores.items():
        if "macro_f1" not in metrics:
            continue
        key = (corpus, label, SystemSpec.parse(system).protocol)
        table = result.setdefault(key, ScoreTable(*key, [], []))
        verdict = verdicts.get((corpus, label, system), {})
        changes = differences.get((corpus, label, system, verdict.get("reference")))
        row = {"metrics": metrics, "verdict": verdict.get("verdict", "")}
        row["gain"] = changes and verdict | {"changes": changes}
        (table.baselines if is_baseline(system) else table.systems).append(
            metrics["macro_f1"] | row
        )
    corpora = list(dict.fromkeys(tables["scores"]["corpus"]))
    return sorted(result.values(), key=lambda table: corpora.index(table.corpus))


def _index_rows(table: pd.DataFrame, columns: list[str]) -> dict[tuple[Any, ...], dict[str, Row]]:
    """Return the rows of `table` by the values of `columns`, and then by metric."""
    rows: dict[tuple[Any, ...], dict[str, Row]] = {}
    for row in table.to_dict("records"):
        rows.setdefault(tuple(row[column] for column in columns), {})[row["metric"]] = row
    return rows


def split_differences(differences: pd.DataFrame) -> tuple[pd.DataFrame, list[dict[str, Row]]]:
    """Return the classifiers' `differences` due to gaze, and by metric those due to an encoder."""
    rows = differences[differences["label"] != "scanpath"]
    get_base = cache(lambda name: replace(SystemSpec.parse(name), encoder=None))
    is_encoder = rows["system"].map(get_base) == rows["against"].map(get_base)
    return rows[~is_encoder], list(
        _index_rows(rows[is_encoder], [*KEY_COLUMNS, "against"]).values()
    )


def select_correlations(scores: pd.DataFrame) -> pd.DataFrame:
    """Return the Pearson rows of `scores`, with the gaze measure's name in a column `measure`."""
    metrics = scores["metric"].astype("str")
    is_pearson = metrics.str.startswith("pearson:")
    return scores.assign(measure=metrics.str.removeprefix("pearson:"))[is_pearson]


def format_interval(row: Mapping[str, Any], spec: str = ".1f") -> str:
    """Return "value [low, high]" from `row`, with the format specification `spec`."""
    return f"{row['value']:{spec}} [{row['low']:{spec}}, {row['high']:{spec}}]"


def format_gain(row: Row) -> str:
    """Return the gain in bits of `row`, a row of a `ScoreTable`, or "" if it has none."""
    if not (gain := row["gain"]):
        return ""
    interval = {"value": gain["gain_bits"], "low": gain["gain_low"], "high": gain["gain_high"]}
    return format_interval(interval, BITS)


def build_scanpath_tables(
    tables: Mapping[str, pd.DataFrame],
) -> dict[str, tuple[list[str], list[list[str]]]]:
    """Return each corpus's header and rows of scanpath metrics, from the result `tables`."""
    result = {}
    scores = tables["scores"].query("label == 'scanpath'")
    gains = tables["differences"].query("label == 'scanpath'")
    for corpus, corpus_scores in scores.groupby("corpus", sort=False):
        values = corpus_scores.pivot_table("value", "metric", "system", sort=False)
        paired = gains[gains["corpus"] == corpus].to_dict("records")
        gain = {row["metric"]: format_interval(row, "+.3f") for row in paired}
        cells = values.map("{:.3f}".format, na_action="ignore").fillna("")
        rows = [[metric, *row, gain.get(metric, "")] for metric, row in cells.iterrows()]
        result[corpus] = (["Metric", *values, "Generator minus baseline"], rows)
    return result


@dataclass(frozen=True)
class ModalityTable:
    """The rows (`gains`) of `modalities.csv` for one corpus, label and protocol, and a `title`."""

    title: str
    gains: pd.DataFrame

    def get_rows(self, group: str = "") -> list[Row]:
        """Return each system's `gains` by comparison, and its verdict, on `group` or all items."""
        selected = self.gains[self.gains["group"] == group].to_dict("records")
        by_pair = {(gain["system"], gain["against"]): gain for gain in selected}
        rows = []
        for (name, reference), gain in by_pair.items():
            system = SystemSpec.parse(name)
            if reference != str(get_text_system(system)):
                continue
            gains = {_OVER_TEXT: gain}
            if RECORDING_FORMAT not in system.modalities:
                pairs = zip((_OVER_FORMAT, _NESTED), get_format_comparisons(system), strict=True)
                gains |= {title: by_pair[pair] for title, pair in pairs if pair in by_pair}
            verdict = gain["verdict"] if isinstance(gain["verdict"], str) else ""
            name = name.replace(str(system.protocol), "")
            rows.append({"system": name, "gains": gains, "verdict": verdict})
        return rows

    @cached_property
    def comparisons(self) -> list[str]:
        """The titles of the comparisons that any system has."""
        present = {title for row in self.get_rows() for title in row["gains"]}
        return [title for title in (_OVER_TEXT, _OVER_FORMAT, _NESTED) if title in present]

    def get_group_sizes(self, *, scored: bool) -> dict[str, int]:
        """Return the item count of each group that was `scored`, or of each that was too small."""
        rows = self.gains[(self.gains["group"] != "") & (self.gains["value"].notna() == scored)]
        return dict(zip(rows["group"], rows["items"], strict=True))

    def format_gains(self, row: Row) -> list[str]:
        """Return a cell for each of `comparisons`, from a `row` of `get_rows`."""
        cells = {title: format_interval(gain, "+z.1f") for title, gain in row["gains"].items()}
        return [cells.get(title, "") for title in self.comparisons]

    def format_overall(self) -> tuple[list[str], list[list[str]]]:
        """Return the header and the rows of the table on all items."""
        rows = [[row["system"], *self.format_gains(row), row["verdict"]] for row in self.get_rows()]
        return ["System", *self.comparisons, "Verdict"], rows


def build_modality_tables(gains: pd.DataFrame) -> list[ModalityTable]:
    """Split `gains`, the content of `modalities.csv`, by corpus, label and protocol."""
    titles = [
        format_title(corpus, label, SystemSpec.parse(system).protocol)
        for corpus, label, system in gains[["corpus", "label", "system"]].itertuples(index=False)
    ]
    by_title = gains.groupby(pd.Series(titles, gains.index), sort=False)
    tables = [ModalityTable(title, rows) for title, rows in by_title]
    return [table for table in tables if table.get_rows()]
