from askance.core.config.params import Params
from askance.core.process import configure_runtime
from askance.core.stage import Metrics
from askance.inference.export import export_model


def main(params: Params, name: str) -> Metrics:
    """Fit and save the entry `name` of `params.exports`."""
    return export_model(params, name, configure_runtime(params.device, params.precision))
