"""The report's methods section, written from what a study ran."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from askance.core.system import NEW_READERS, SystemSpec, is_baseline
from askance.evaluation.classification import get_scope
from askance.report.results import StudyResults
from askance.report.tables import format_title

_HELD_OUT = {
    None: "stratified cross-validation",
    "split": "one stratified split",
    "given_split": "the corpus's own split",
    "unseen_reader": "stratified cross-validation",
    "unseen_group": "cross-validation over whole groups",
}


def describe_methods(results: StudyResults) -> dict[str, list[str]]:
    """Return the paragraphs of each part of the methods of `results`, by heading."""
    tables = [_describe_table(*task, runs) for task, runs in results.comparable_runs]
    sections = {
        "Data": list(_describe_corpora(results)),
        "Folds and seeds": tables,
        "Encoders": list(_describe_encoders(results)),
        "Statistics": [_describe_statistics(results)] if tables else [],
    }
    return {heading: paragraphs for heading, paragraphs in sections.items() if paragraphs}


def _describe_corpora(results: StudyResults) -> Iterator[str]:
    for corpus, metadata in results.corpora.items():
        if counts := metadata.get("counts"):
            excluded = _format_counts(metadata.get("removed", {})) or "nothing"
            yield f"{corpus}: {_format_counts(counts)}. Excluded: {excluded}."


def _format_counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{n:,} {name.replace('_', ' ')}" for name, n in counts.items() if n)


def _describe_table(corpus: str, label: str, runs: Mapping[str, pd.DataFrame]) -> str:
    name, rows = next(iter(runs.items()))
    rows, protocol = rows[rows["seed"] == rows["seed"].iloc[0]], SystemSpec.parse(name).protocol
    design = _HELD_OUT.get(protocol.held_out, f"training on all of {protocol.source}")
    fold_count = rows["fold"].nunique()
    design += f" in {fold_count} folds" * (fold_count > 1)
    if "regime" not in rows or rows["regime"].isna().all():
        design += ", holding out whole items" + " and readers" * (get_scope(rows) == NEW_READERS)
    models: dict[str, dict[str, None]] = {}
    for system, predictions in runs.items():
        if not is_baseline(system):
            seeds = ", ".join(map(str, predictions["seed"].unique()))
            models.setdefault(seeds, {})[SystemSpec.parse(system).model] = None
    seeds = "; ".join(f"{values} for {', '.join(names)}" for values, names in models.items())
    counts = {"predictions": len(rows), "items": rows["item"].nunique()}
    tested = _format_counts(counts | {"readers": rows["reader"].nunique()})
    return f"{format_title(corpus, label, protocol)}: {design}. Tested: {tested}. Seeds: {seeds}."


def list_encoders(metadata: Mapping[str, Any]) -> list[str]:
    """Return each encoder in a stage's `metadata`, with its revision if it has one."""
    revisions, encoders = metadata.get("revisions", {}), metadata.get("encoders", {})
    pairs = [(name, revisions.get(key)) for key, name in encoders.items()]
    pairs += metadata.get("candidates", {}).items()
    pairs += [(metadata["encoder"], metadata.get("revision"))] if "encoder" in metadata else []
    return [f"{name}, revision {revision[:12]}" if revision else name for name, revision in pairs]


def _describe_encoders(results: StudyResults) -> Iterator[str]:
    stages: dict[str, dict[str, None]] = {}
    for stage, metadata in results.training_metadata.items():
        for encoder in list_encoders(metadata):
            stages.setdefault(encoder, {})[stage.partition("@")[0]] = None
    for encoder, names in stages.items():
        yield f"{encoder}: {', '.join(names)}."


def _describe_statistics(results: StudyResults) -> str:
    settings = results.params.compare
    return (
        "Scalers, penalties and calibrators were fitted on training rows alone. Scores are pooled "
        "over held-out predictions and averaged over seeds. The gain is the paired fall in "
        "log-loss, in bits, from the same model without gaze. Gaze helps if the gain is above zero "
        "against that model and against every control with shuffled or replaced gaze. It is "
        f"negligible if its interval holds zero and ends below {settings.margin_bits:g} bits. "
        f"Intervals are {100 * settings.confidence:g}%, from {settings.resamples:,} bootstrap "
        "resamples of items, with equal texts and an item's versions together, and of readers "
        "where those were held out. Variation between seeds is added, with Student's "
        "distribution. Only the headlines have Bonferroni's correction."
    )
