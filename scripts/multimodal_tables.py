"""The docs' tables of the multimodal study."""

from pathlib import Path

import pandas as pd

from askance.core.markdown import format_table
from askance.core.system import SystemSpec
from askance.report.published import get_published_score
from askance.report.tables import ModalityTable, build_modality_tables, format_interval

_UNSEEN = "@unseen_group"
_CORPORA = ("mustardpp", "mustard")
_HEADLINE_SYSTEMS = {
    "mustardpp": ("fusion:audio", "fusion:text+audio", "best", "best:text+audio"),
    "mustard": (
        "recording_format",
        "fusion:text+audio+video",
        "best:text+recording_format",
        "best:text+audio+video",
    ),
}


def format_headline(results_directory: Path) -> str:
    """Return the main systems' scores in `results_directory`, in five folds and on unseen shows."""
    scores = _format_scores(results_directory)
    rows = [
        [
            f"`{corpus}`",
            f"`{system}`",
            *(scores.get((corpus, system + suffix), "") for suffix in ("", _UNSEEN)),
            _get_published_f1(corpus, system),
        ]
        for corpus, systems in _HEADLINE_SYSTEMS.items()
        for system in systems
    ]
    return format_table(["Corpus", "System", "Five folds", "Unseen shows", "Published"], rows)


def format_all_scores(results_directory: Path) -> str:
    """Return every score in `results_directory` on both corpora, except the gaze controls'."""
    scores = _format_scores(results_directory)
    names = dict.fromkeys(name.replace(_UNSEEN, "") for _, name in reversed(scores))
    systems = [SystemSpec.parse(name) for name in names]
    order = {"fusion": 0, "best": 1}
    systems.sort(
        key=lambda system: (order.get(system.model, 2), len(system.modalities), str(system))
    )
    columns = [(corpus, suffix) for corpus in _CORPORA for suffix in ("", _UNSEEN)]
    rows = [
        [
            f"`{system}`",
            _get_published_f1("mustardpp", str(system)),
            *(scores.get((corpus, f"{system}{suffix}"), "") for corpus, suffix in columns),
        ]
        for system in systems
        if not (system.shuffled_gaze or system.no_gaze)
    ]
    header = ["System", "Published", "MUStARD++", "Unseen shows", "MUStARD", "Unseen shows"]
    return format_table(header, rows)


def format_gains(results_directory: Path) -> str:
    """Return a table of gains over text for each corpus and protocol in `results_directory`."""
    tables = []
    for table in _read_modality_tables(results_directory):
        header, rows = table.format_overall()
        quoted = [[f"`{system}`", *cells] for system, *cells in rows]
        tables.append(format_table([table.title, *header[1:]], quoted))
    return "\n\n".join(tables)


def format_gains_by_show(results_directory: Path) -> str:
    """Return each corpus's last headline system's gain on each show, from `results_directory`."""
    tables = _read_modality_tables(results_directory)
    comparisons = max((table.comparisons for table in tables), key=len)
    headline_systems = {systems[-1] for systems in _HEADLINE_SYSTEMS.values()}
    rows = []
    for table in tables:
        for show, item_count in table.get_group_sizes(scored=True).items():
            *_, row = (row for row in table.get_rows(show) if row["system"] in headline_systems)
            cells = dict(zip(table.comparisons, table.format_gains(row), strict=True))
            names = [table.title.replace(", sarcasm", ""), f"`{row['system']}`", show]
            rows.append([*names, str(item_count), *(cells.get(name, "") for name in comparisons)])
    return format_table(["Task", "System", "Show", "Items", *comparisons], rows)


def _format_scores(results_directory: Path) -> dict[tuple[str, str], str]:
    scores = pd.read_csv(results_directory / "scores.csv").query("metric == 'macro_f1'")
    return {
        (row["corpus"], row["system"]): format_interval(row) for row in scores.to_dict("records")
    }


def _get_published_f1(corpus: str, system: str) -> str:
    score = {"corpus": corpus, "label": "sarcasm", "metric": "macro_f1", "system": system}
    return get_published_score(score)


def _read_modality_tables(results_directory: Path) -> list[ModalityTable]:
    gains = pd.read_csv(results_directory / "modalities.csv")
    return build_modality_tables(gains.fillna({"group": ""}))


MULTIMODAL_TABLES = {
    "multimodal headline": format_headline,
    "multimodal scores": format_all_scores,
    "multimodal gains": format_gains,
    "multimodal gains by show": format_gains_by_show,
}
