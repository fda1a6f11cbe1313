"""Prediction for one text with the model of `predict`, including process startup."""

import json
import subprocess
import sys
from typing import Any

from benchmarks.benchmark import Options, Run
from benchmarks.predict import Predict

_ASKANCE_SCRIPT = "from askance.cli.main import main; main()"
_BASELINE_SCRIPT = (
    "import sys; from benchmarks.baselines.predict import BaselineStack;"
    "print(BaselineStack(*sys.argv[1:3])(sys.argv[3])[1])"
)


class PredictCold(Predict):
    """`askance predict` against a script that calls `BaselineStack`."""

    baseline_fraction = 1.0

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.warm_up, self.rounds = None, self.warm_up[: 1 if options.toy else 3]
        self.description = "one text; " + self.description.partition("; ")[2]

    def load_askance(self) -> Run:
        """Return a function from a text to its probability, with `askance predict`."""
        arguments = ["predict", self.model_directory, "--json", "--device", self.options.device]

        def predict_probability(text: str) -> float:
            [prediction] = _run_script(_ASKANCE_SCRIPT, *arguments, "--", text)
            return prediction["probabilities"]["yes"]

        return predict_probability

    def load_baseline(self) -> Run:
        """Return a function from a text to its probability, with the baseline's script."""
        device = self.get_device()
        return lambda text: _run_script(_BASELINE_SCRIPT, self.model_directory, device, text)


def _run_script(script: str, *arguments: str) -> Any:
    return json.loads(subprocess.check_output([sys.executable, "-c", script, *arguments]))


BENCHMARK = PredictCold
