"""Write the marked tables of the docs from the real studies under `results/`."""

import json
import re
from pathlib import Path

import pandas as pd

from askance.core.markdown import format_table
from askance.core.system import SystemSpec
from askance.evaluation.comparison import KEY_COLUMNS
from askance.report.published import load_published_figures, normalize_system_name
from askance.report.tables import build_scanpath_tables, format_interval, select_correlations
from scripts.multimodal_tables import MULTIMODAL_TABLES
from scripts.probe_tables import PROBE_TABLES

PAGES, RESULTS = (Path("docs/results.md"), Path("README.md")), Path("results")
_BLOCK = re.compile(r"(<!-- table: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)
# The only public corpus with both gaze and sarcasm.
_PROXY_CORPUS = "etsa2"
_ScoreIndex = dict[tuple[str, ...], dict[str, object]]  # by corpus, label, system and metric


def fill_tables(page: str, results_directory: Path) -> str:
    """Return `page` with its marked tables written from the studies in `results_directory`."""
    public, multimodal = results_directory / "public", results_directory / "multimodal"
    tables = {path.stem: pd.read_csv(path) for path in public.glob("*.csv")}
    scores, clip_scores = tables["scores"], pd.read_csv(multimodal / "scores.csv")
    # A score that both studies have comes from `public`.
    combined = pd.concat([scores, clip_scores]).drop_duplicates([*KEY_COLUMNS, "metric"])

    def format_block(name: str) -> str:
        if name in MULTIMODAL_TABLES:
            return MULTIMODAL_TABLES[name](multimodal)
        if name in PROBE_TABLES:
            return PROBE_TABLES[name](results_directory / "probes")
        if name == "t-tests":
            record = json.loads((public / "record.json").read_text())
            return _format_t_tests(tables["t_tests"], record)
        if name == "gains":
            return _format_gains(tables["differences"], tables["verdicts"])
        if name == "best":
            return _format_new_systems(_index_scores(scores))
        if name == "generator":
            return "\n\n".join(
                format_table([f"`{corpus}`", *header[1:]], rows)
                for corpus, (header, rows) in build_scanpath_tables(tables).items()
            )
        if name == "predictors":
            return _format_predictors(combined)
        figures = load_published_figures()
        return _format_published(figures[figures["table"] == name], _index_scores(combined))

    return _BLOCK.sub(lambda block: block[1] + format_block(block[2]) + "\n" + block[3], page)


def _index_scores(scores: pd.DataFrame) -> _ScoreIndex:
    return scores.set_index([*KEY_COLUMNS, "metric"]).to_dict("index")


def _format_published(figures: pd.DataFrame, scores: _ScoreIndex) -> str:
    """Return the published `figures` beside our `scores`, and MUStARD++'s beside ETSA-II's too."""

    def format_score(corpus: str, label: str, system: str, metric: str) -> str:
        for name in (system, normalize_system_name(label, system)):
            if score := scores.get((corpus, label, name, metric)):
                return format_interval(score)
        return _explain_missing_score(corpus, SystemSpec.parse(system))

    has_proxy = (figures["corpus"] == "mustardpp").all()
    rows = []
    for _, corpus, label, system, metric, published in figures.itertuples(index=False):
        cells = [published, format_score(corpus, label, system, metric)]
        if has_proxy:
            rows.append([f"`{system}`", *cells, format_score(_PROXY_CORPUS, label, system, metric)])
        else:
            rows.append([f"`{system}`", f"`{corpus}`", *cells])
    if has_proxy:
        return format_table(["System", "Published", "Ours", "Ours on ETSA-II"], rows)
    return format_table(["System", "Corpus", "Published", "Ours"], rows)


def _explain_missing_score(corpus: str, system: SystemSpec) -> str:
    if corpus == "mustardpp":
        needs_gaze = system.uses_gaze or system.protocol.subset != "d1"
        missing = ["video"] * ("video" in system.modalities) + ["gaze file"] * needs_gaze
        return "needs " + ", ".join(missing)
    if "etsa1" in (corpus, system.protocol.source):
        return "needs ETSA-I"
    return "" if {"audio", "video"} & set(system.modalities) else "not run"


def _format_new_systems(scores: _ScoreIndex) -> str:
    rows = [
        [
            f"`{corpus}` {label}",
            f"`{system}`",
            format_interval(score),
            f"{ece['value']:.3f}" if (ece := scores.get((corpus, label, system, "ece"))) else "",
        ]
        for (corpus, label, system, metric), score in scores.items()
        if metric == "macro_f1" and _is_in_neither_paper(SystemSpec.parse(system))
    ]
    return format_table(["Task", "System", "Macro-F1", "Calibration error"], sorted(rows))


def _is_in_neither_paper(system: SystemSpec) -> bool:
    is_new = system.spec.group == "best" or system.model == "multitask" or system.generates_gaze
    return is_new and not system.shuffled_gaze


def _format_predictors(scores: pd.DataFrame) -> str:
    scores = select_correlations(scores[scores["corpus"] == _PROXY_CORPUS])
    figures = load_published_figures().query("label == 'gaze'").set_index(["system", "metric"])
    published = figures["published"].astype(float).map(" (paper {:.2f})".format).to_dict()
    rows = [
        [f"`{system}`"]
        + [
            ("not run" if pd.isna(value) else f"{value:.2f}") + published.get((system, metric), "")
            for metric, value in values.items()
        ]
        for system, values in scores.pivot_table("value", "system", "metric", sort=False).iterrows()
    ]
    measures = scores["measure"].unique()
    return format_table(["Predictor", *(f"`{name}`" for name in measures)], rows)


def _format_gains(differences: pd.DataFrame, verdicts: pd.DataFrame) -> str:
    gains = differences[differences["metric"] == "macro_f1"].drop_duplicates(KEY_COLUMNS)
    rows = [
        [
            f"`{row['corpus']}` {row['label']}",
            f"`{row['system']}`",
            f"`{row['against']}`",
            format_interval(row, "+z.1f"),
            f"{row['detectable']:.1f}" if row["detectable"] else "",
            row["verdict"],
        ]
        for row in gains.merge(verdicts).to_dict("records")
    ]
    return format_table(["Task", "System", "Against", "Gain", "Detectable", "Gaze helps?"], rows)


def _format_t_tests(tests: pd.DataFrame, record: dict[str, dict[str, float]]) -> str:
    tests = tests[(tests["corpus"] == _PROXY_CORPUS) & (tests["label"] == "sarcasm")]
    template = "{first_mean:.0f} against {second_mean:.0f}; g {hedges_g:+.2f}; p {p_holm:.1g}"
    rows = [
        [reader, *(template.format(**test) for test in group.to_dict("records"))]
        for reader, group in tests.groupby("reader")
    ]
    table = format_table(["Reader", *(f"`{name}`" for name in tests["measure"].unique())], rows)
    kappa = record["fleiss_kappa"][_PROXY_CORPUS]
    return f"{table}\n\nThese readers' responses on sentiment have a Fleiss' kappa of {kappa:.2f}."


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(fill_tables(path.read_text(encoding="utf-8"), RESULTS), encoding="utf-8")
