from askance.core.config.params import Params
from askance.core.paths import get_output_path
from askance.core.stage import Metrics
from askance.core.tables import RESPONSES_PREFIX, get_label_names, get_responses, write_table
from askance.data.measures.reader_statistics import compute_fleiss_kappa, compute_t_tests
from askance.data.measures.scanpaths import select_typical_scanpaths
from askance.data.recording_format import count_formats
from askance.data.store import CorpusStore

_SIGNIFICANCE_LEVEL = 0.05


def main(params: Params, corpus: str) -> Metrics:
    """Write what the results and the report say of `corpus`, for the study in `params`."""
    store = CorpusStore()
    items, fixations, trials = store.read_tables(corpus, "items", "fixations", "trials")
    reader_labels, tests = get_label_names(items, RESPONSES_PREFIX), compute_t_tests(items, trials)
    kappa = compute_fleiss_kappa(get_responses(items, reader_labels[0])) if reader_labels else None
    kappa = kappa and round(kappa, 4)
    metadata: Metrics = store.read_metadata(corpus, "items") | {"fleiss_kappa": kappa}
    metadata["recording_format_count"] = count_formats(items)
    counts = {"items": len(items), "readers": trials["reader"].nunique(), "trials": len(trials)}
    metadata["counts"] = counts | {"fixations": len(fixations)}
    tables = {
        "items": items[["id", "text", "group", "sarcasm_type"]],
        "t_tests": tests,
        "scanpaths": select_typical_scanpaths(items, fixations),
    }
    for name, table in tables.items():
        table.insert(0, "corpus", corpus)
        path = get_output_path(params.study, "describe", corpus, name)
        write_table(path, table, metadata=metadata)
    is_significant = tests["p_holm"] < _SIGNIFICANCE_LEVEL
    metrics = {"t_tests": len(tests), "significant": int(is_significant.sum())}
    return metrics if kappa is None else metrics | {"fleiss_kappa": kappa}
