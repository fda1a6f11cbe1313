from askance.core.config.params import Params
from askance.core.paths import get_table_path
from askance.core.stage import Metrics
from askance.core.tables import TRIALS, write_table
from askance.data.measures.trial import get_measure_names, select_trial_measures
from askance.data.store import CorpusStore


def main(params: Params, corpus: str) -> Metrics:
    """Compute the gaze measures of each trial of `corpus`. `params` has no effect."""
    tables = CorpusStore().read_tables(corpus, "items", "fixations", "reported")
    trials = select_trial_measures(*tables)
    write_table(get_table_path(corpus, "trials"), trials, TRIALS)
    if trials.empty:
        return {"present": False}
    return {"present": True, "trials": len(trials), "measures": len(get_measure_names(trials))}
