"""A study's results as short Markdown tables, aligned for a terminal."""

from collections.abc import Iterator

import pandas as pd

from askance.core.markdown import format_table
from askance.core.system import SystemSpec
from askance.report.headlines import Headline, build_headlines
from askance.report.provenance import collect_notes
from askance.report.results import StudyResults
from askance.report.tables import (
    ScoreTable,
    build_modality_tables,
    build_scanpath_tables,
    build_score_tables,
    select_correlations,
)


def render_summary(results: StudyResults) -> str:
    """Return the content of `summary.md` for `results`."""
    params, tables = results.params, results.tables
    confidence = params.compare.confidence
    sections = [f"# Study: {params.study}", f"Brackets hold {confidence * 100:g}% intervals."]
    score_tables = build_score_tables(tables)
    if headlines := build_headlines(score_tables):
        count = int(headlines[0].gain["comparisons"])
        sections[-1] += f" These headlines are corrected for {count} comparisons." * (count > 1)
        sections.append("\n".join(map(_format_headline, headlines)))
    for table in score_tables:
        sections += [f"## {table.title}", *_format_scores(table)]
    for gains in build_modality_tables(tables["modalities"]):
        sections += [f"## {gains.title}: gain from clips", format_table(*gains.format_overall())]
    if len(pearson := select_correlations(tables["scores"])):
        sections += ["## Predicted gaze, Pearson r on held-out items", *_format_pearson(pearson)]
    for corpus, cells in build_scanpath_tables(tables).items():
        sections += [f"## {corpus}, scanpaths on held-out items", format_table(*cells)]
    if notes := collect_notes(results):
        sections.append("\n".join(f"- {note}" for note in notes))
    return "\n\n".join(sections) + "\n"


def _format_headline(headline: Headline) -> str:
    gain = headline.gain
    ceiling = " The model without gaze leaves nothing to gain." * headline.is_at_ceiling
    return f"- {gain['corpus']}, {gain['label']}, {gain['system']}. {headline.sentence}{ceiling}"


def _format_scores(table: ScoreTable) -> Iterator[str]:
    yield format_table(*table.format_scores(table.systems))
    baselines = [
        f"{SystemSpec.parse(row['system']).model} {row['value']:.1f}" for row in table.baselines
    ]
    scopes = [f"Verdicts hold for {row['gain']['scope']}." for row in table.systems if row["gain"]]
    yield " ".join([f"Baselines: {', '.join(baselines)}.", *scopes[:1]])
    if (breakdowns := table.format_breakdowns())[1]:
        yield format_table(*breakdowns)


def _format_pearson(scores: pd.DataFrame) -> Iterator[str]:
    """Yield one table for each set of corpora that have the same measures."""
    measures = scores.groupby("corpus")["measure"].agg(lambda names: tuple(names.unique()))
    for names, group in scores.groupby(scores["corpus"].map(measures), sort=False):
        rows = []
        for keys, system in group.groupby(["corpus", "system"], sort=False):
            values = system.set_index("measure")["value"].reindex(names)
            rows.append([*keys, *(f"{value:.2f}" for value in values)])
        yield format_table(["Corpus", "System", *names], rows)
