import pandas as pd

from askance.core.config.params import Params
from askance.core.files import write_json, write_text
from askance.core.paths import get_results_directory
from askance.core.stage import Metrics
from askance.core.tables import LABEL_PREDICTIONS, write_table
from askance.data.tabular.output import escape_formulas
from askance.report.latex import render_latex
from askance.report.provenance import build_provenance
from askance.report.results import StudyResults
from askance.report.summary import render_summary
from askance.report.tables import build_score_tables, split_differences

_UNPUBLISHED = ["gold", "cluster", "scope", "regime"]


def main(params: Params, study: str) -> Metrics:
    """Write the result tables of `study`, by `params`."""
    results, directory = StudyResults(params), get_results_directory(study)
    for name, table in results.tables.items():
        p_values = table.filter(["p", "p_holm"]).map("{:.3g}".format)
        cells = escape_formulas(table).assign(**p_values)
        csv = cells.to_csv(index=False, float_format="%.4f", lineterminator="\n")
        write_text(directory / f"{name}.csv", csv)
    predictions = results.label_predictions.drop(columns=_UNPUBLISHED, errors="ignore")
    write_table(directory / "predictions.parquet", predictions, LABEL_PREDICTIONS)
    write_json(directory / "record.json", build_provenance(results))
    write_text(directory / "summary.md", render_summary(results))
    latex = render_latex(build_score_tables(results.tables), params.compare.confidence)
    write_text(directory / "tables.tex", latex)
    return _summarize_gains(
        split_differences(results.tables["differences"])[0], results.tables["verdicts"]
    )


def _summarize_gains(differences: pd.DataFrame, verdicts: pd.DataFrame) -> Metrics:
    gains: Metrics = {}
    for row in verdicts.to_dict("records"):
        gain = {"gain_bits": round(row["gain_bits"], 4)} if pd.notna(row["gain_bits"]) else {}
        by_system = gains.setdefault(row["corpus"], {}).setdefault(row["label"], {})
        by_system[row["system"]] = {"verdict": row["verdict"]} | gain
    for row in differences[differences["metric"] == "macro_f1"].to_dict("records"):
        interval = {key: round(row[key], 4) for key in ("value", "low", "high")}
        gains[row["corpus"]][row["label"]][row["system"]][f"minus {row['against']}"] = interval
    return {"comparisons": len(verdicts), **gains}
