from askance.core.config.params import Params
from askance.core.process import configure_runtime
from askance.core.stage import Metrics
from askance.evaluation.gaze_prediction import run_gaze_predictor


def main(params: Params, corpus: str) -> Metrics:
    """Predict and score the gaze of `corpus`, by `params`."""
    return run_gaze_predictor(params, corpus, configure_runtime(params.device, params.precision))
