"""The HTML report: one self-contained page without scripts."""

from collections.abc import Sequence

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from askance.evaluation.modalities import MIN_CLASS_SIZE
from askance.report.drawing import Axis, ScanpathDrawing
from askance.report.gain_figure import build_gain_figures
from askance.report.headlines import build_headlines
from askance.report.latex import render_latex
from askance.report.methods import describe_methods
from askance.report.provenance import collect_notes
from askance.report.published import get_published_score
from askance.report.results import StudyResults
from askance.report.tables import (
    BITS,
    build_modality_tables,
    build_scanpath_tables,
    build_score_tables,
    format_interval,
    select_correlations,
    split_differences,
)


def render_report(results: StudyResults) -> str:
    """Return the HTML report of `results`. All text from corpora and params is escaped."""
    environment = Environment(
        loader=PackageLoader("askance.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        groups=_group_rows, subset=_select_rows, published=get_published_score
    )
    environment.filters["records"] = lambda table: table.to_dict("records")
    environment.globals.update(
        build_axis=Axis.from_values,
        draw_scanpath=ScanpathDrawing.from_scanpath,
        format_interval=format_interval,
        bits=BITS,
    )
    tables, items = results.tables, results.read_description("items")
    scores = build_score_tables(tables)
    gaze_differences, encoder_differences = split_differences(tables["differences"])
    return environment.get_template("report.html").render(
        params=results.params,
        pending=results.pending_outputs,
        notes=collect_notes(results),
        corpora=results.corpora,
        audit=results.audit,
        headlines=build_headlines(scores),
        scores=scores,
        gaze_differences=gaze_differences,
        encoder_differences=encoder_differences,
        gain_figures=build_gain_figures(scores, tables["gain_curves"]),
        methods=describe_methods(results),
        latex=render_latex(scores, results.params.compare.confidence),
        modality_tables=build_modality_tables(tables["modalities"]),
        min_class_size=MIN_CLASS_SIZE,
        predictors=select_correlations(tables["scores"]),
        generator=build_scanpath_tables(tables),
        scanpaths=results.read_description("scanpaths"),
        changed=results.changed_items.merge(items.rename(columns={"id": "item"})),
        **{name: table for name, table in tables.items() if name != "scores"},
    )


def _group_rows(table: pd.DataFrame, *columns: str) -> list[tuple[Sequence[str], pd.DataFrame]]:
    return list(table.groupby(list(columns), sort=False)) if len(table) else []


def _select_rows(table: pd.DataFrame, corpus: str, label: str, *systems: str) -> pd.DataFrame:
    task_mask = (table["corpus"] == corpus) & (table["label"] == label)
    return table[task_mask & table["system"].isin(systems)]
