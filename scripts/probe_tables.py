"""The docs' tables of the probes study."""

from pathlib import Path

import pandas as pd

from askance.core.markdown import format_table
from askance.core.system import SystemSpec
from askance.evaluation.comparison import Row
from askance.report.tables import BITS, build_score_tables, format_gain, format_interval

_ENCODERS = {"tfidf": "TF-IDF", None: "MiniLM", "bart": "BART-large"}
_TEXT_MODELS = ["None", *_ENCODERS.values()]
# With the best AUROC that EyeBench reports for each.
_REGIMES = {
    ":unseen_subject_seen_item": ("Unseen reader", "85.3"),
    ":unseen_subject_unseen_item": ("Unseen reader and text", "74.9"),
    ":seen_subject_unseen_item": ("Unseen text", "91.5"),
    "": ("All test trials", "83.4"),
}


def format_gains(results_directory: Path) -> str:
    """Return every comparison in `results_directory`, from the weakest text model up."""
    cells = []
    for row in _read_comparisons(results_directory):
        system, metrics, gain = SystemSpec.parse(row["system"]), row["metrics"], row["gain"]
        scores = [
            f"{value - gain['changes'][name]['value']:.1f} to {value:.1f}"
            for name in ("macro_f1", "auroc")
            for value in [metrics[name]["value"]]
        ]
        task = f"`{row['corpus']}` {row['label']}"
        task += ", readers' mean" * system.protocol.reader_mean
        task += ", EyeBench's folds" * (system.protocol.held_out == "given_split")
        verdict = row["verdict"] + "*" * (row["verdict"] != gain["corrected_verdict"])
        cells.append([task, _get_text_model(system), *scores, format_gain(row), verdict])
    header = ["Task", "Text model", "Macro-F1", "AUROC", "Gain in bits", "Gaze helps?"]
    return format_table(header, cells)


def format_regimes(results_directory: Path) -> str:
    """Return CopCo's AUROC in `results_directory` by regime, beside EyeBench's best."""
    rows = {row["system"]: row for row in _read_comparisons(results_directory)}
    metrics = rows["probe:gaze@given_split"]["metrics"]
    cells = [
        [title, format_interval(metrics[f"fold_mean_auroc{suffix}"]), published]
        for suffix, (title, published) in _REGIMES.items()
    ]
    return format_table(["Regime", "`probe:gaze@given_split`", "EyeBench's best"], cells)


def format_curves(results_directory: Path) -> str:
    """Return the gain on ETSA-II's sarcasm in `results_directory`, by items and by readers."""
    curves = pd.read_csv(results_directory / "gain_curves.csv").query("label == 'sarcasm'")
    curves["model"] = curves["system"].map(SystemSpec.parse).map(_get_text_model)
    values = curves.pivot_table("value", ["axis", "count"], "model", sort=False)[_TEXT_MODELS]
    titles = {"training_items": "{} training items", "readers": "Readers of an item: {}"}
    cells = [
        [
            titles[axis].format(count),
            *(f"{value:{BITS}}" for value in row),
        ]
        for (axis, count), row in values.iterrows()
    ]
    return format_table(["Gain by text model", *_TEXT_MODELS], cells)


def _read_comparisons(directory: Path) -> list[Row]:
    names = ("scores", "differences", "verdicts")
    tables = build_score_tables({name: pd.read_csv(directory / f"{name}.csv") for name in names})

    def get_strength(row: Row) -> int:
        return _TEXT_MODELS.index(_get_text_model(SystemSpec.parse(row["system"])))

    return [
        row for table in tables for row in sorted(table.systems, key=get_strength) if row["gain"]
    ]


def _get_text_model(system: SystemSpec) -> str:
    return _ENCODERS[system.encoder] if "text" in system.modalities else "None"


PROBE_TABLES = {
    "probes gains": format_gains,
    "probes regimes": format_regimes,
    "probes curves": format_curves,
}
