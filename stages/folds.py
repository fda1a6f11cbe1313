from askance.core.config.params import Params
from askance.core.paths import get_table_path
from askance.core.stage import Metrics
from askance.core.tables import read_table, write_table
from askance.data.folds import assign_folds, normalize_text_key


def main(params: Params, corpus: str) -> Metrics:
    """Assign the items of `corpus` to folds, by `params`."""
    items = read_table(get_table_path(corpus, "items"))
    folds = assign_folds(items, params.folds)
    write_table(get_table_path(corpus, "folds"), folds)
    sizes = folds["fold"].value_counts()
    return {
        "folds": len(sizes),
        "different_texts": items["text"].map(normalize_text_key).nunique(),
        "smallest_fold": int(sizes.min()),
        "largest_fold": int(sizes.max()),
    }
