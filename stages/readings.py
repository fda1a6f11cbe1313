from askance.core.config.params import Params
from askance.core.paths import get_scanpaths_path
from askance.core.stage import Metrics
from askance.core.tables import SCANPATHS, write_table
from askance.data.measures.scanpaths import build_scanpath_table
from askance.data.store import CorpusStore


def main(params: Params, corpus: str) -> Metrics:
    """Write the scanpaths of `corpus`, for the study in `params`."""
    items, folds, fixations = CorpusStore().read_tables(corpus, "items", "folds", "fixations")
    table = build_scanpath_table(items.merge(folds, on="id"), fixations)
    # One directory holds every corpus's, since a stage cannot depend on a list of files.
    write_table(get_scanpaths_path(params.study, corpus), table, SCANPATHS)
    return {"scanpaths": len(table)}
