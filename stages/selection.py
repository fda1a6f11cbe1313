from collections import Counter

from askance.core.config.params import Params
from askance.core.stage import Metrics
from askance.core.tables import get_label_names, get_responses
from askance.data.measures.trial import get_measure_names
from askance.data.store import CorpusStore
from askance.evaluation.splitters import build_folds
from askance.models.transforms import MeasureSelector


def main(params: Params, corpus: str) -> Metrics:
    """Count the folds of `corpus` in which KBest selects each measure, by `params`."""
    store, selector, counts = CorpusStore(), MeasureSelector(params.gaze.select), {}
    items = store.read_table(corpus, "items")
    for label in get_label_names(items):
        if get_responses(items, label)["answer"].nunique() < 2:
            continue
        if (task := store.load_task(corpus, label)).samples.item_has_gaze.any():
            folds = build_folds(task, params.folds)
            selected = Counter(name for fold in folds for name in selector.select_names(fold.split))
            counts[label] = {name: selected[name] for name in get_measure_names(task.samples.rows)}
    if not counts:
        return {"present": False}
    return {"present": True, "k": params.gaze.select, "folds_chosen": counts}
