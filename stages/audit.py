import pandas as pd

from askance.core.config.params import Params
from askance.core.paths import get_output_path
from askance.core.privacy import contains_reader_id
from askance.core.stage import Metrics
from askance.core.tables import write_table
from askance.data.audit import audit_corpus
from askance.data.leakage import Leak
from askance.data.store import CorpusStore


def main(params: Params, corpus: str) -> Metrics:
    """Look for duplicates, leaks and gaps in `corpus`, for the study in `params`."""
    names = ("items", "columns", "fixations", "reported", "misfits")
    items, columns, fixations, reported, misfits = CorpusStore().read_tables(corpus, *names)
    audit = audit_corpus(items, columns, fixations, reported, misfits)
    readers = {*fixations["reader"].unique(), *reported["reader"].dropna().unique()}
    sentences = pd.DataFrame(audit.format_findings(), columns=["warning", "sentence"])
    path = get_output_path(params.study, "audit", corpus, "sentences")
    write_table(path, sentences.assign(corpus=corpus))
    return {
        "duplicate_texts": len(audit.duplicates),
        "leaks": {label: _summarize_leaks(leaks, readers) for label, leaks in audit.leaks.items()},
        **{name: len(ids) for name, ids in audit.gaps.items()},
    }


def _summarize_leaks(leaks: list[Leak], readers: set[str]) -> Metrics:
    """Return the macro-F1 of `leaks` by column. Git tracks it, so it names none of `readers`."""
    return {
        f"column {rank}" if contains_reader_id(leak.column, readers) else leak.column: leak.macro_f1
        for rank, leak in enumerate(leaks, start=1)
    }
