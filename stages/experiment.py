from askance.core.config.params import Params
from askance.core.process import configure_runtime
from askance.core.stage import Metrics
from askance.evaluation.experiment import run_experiment


def main(params: Params, stage: str, name: str) -> Metrics:
    """Cross-validate the entry `name` under the key `stage` of `params.experiments`."""
    return run_experiment(params, stage, name, configure_runtime(params.device, params.precision))
