import pandas as pd

from askance.core.config.params import Params
from askance.core.paths import get_output_path
from askance.core.process import configure_runtime
from askance.core.stage import Metrics
from askance.core.tables import SCANPATH_TOTALS, write_table
from askance.data.store import CorpusStore
from askance.evaluation.metrics import build_ratio_scorer


def main(params: Params, corpus: str) -> Metrics:
    """Score the scanpath generator on `corpus`, if `params` list it in `generator.corpora`."""
    path = get_output_path(params.study, "generator", corpus, "predictions")
    if corpus not in params.generator.corpora:
        write_table(path, pd.DataFrame(columns=[*SCANPATH_TOTALS]), SCANPATH_TOTALS)
        return {"present": False}
    # Imported here, so that other corpora do not wait for torch.
    from askance.evaluation.generator_evaluation import evaluate_generator
    from askance.models.scanpath_generation import GeneratorTrainer

    runtime = configure_runtime(params.device, params.precision)
    trainer = GeneratorTrainer(params, CorpusStore(), runtime)
    totals, metadata = evaluate_generator(trainer, corpus), trainer.checkpoint.get_metadata()
    write_table(path, totals, SCANPATH_TOTALS, metadata | {"hardware": runtime.get_metadata()})
    return {"present": True, **metadata} | {
        system: build_ratio_scorer(rows).summarize_scores()
        for system, rows in totals.groupby("system", sort=False)
    }
