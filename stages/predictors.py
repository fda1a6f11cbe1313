from askance.core.config.params import Params
from askance.core.process import configure_runtime
from askance.core.stage import Metrics
from askance.evaluation.gaze_prediction import compare_gaze_predictors


def main(params: Params, name: str) -> Metrics:
    """Score the entry `name` of `params.experiments.predictors`."""
    return compare_gaze_predictors(params, name, configure_runtime(params.device, params.precision))
