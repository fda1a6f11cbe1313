"""Models of format 1 give the predictions that the code which exported them gave.

The directories in `fixtures/format_1` were written by the `export` stage at commit 2187f59, in fp32
on a CPU, from `data/sample/read` with three folds, two epochs, the encoder `TINY_BERT` and, for
`best`, the NLI model `NLI_MODEL`. Each `model.json` names its system. `expected.json` holds what
that commit's `askance.load(...).predict` returned for the calls below.

`fusion_audio` and its probabilities come from the first release's code, on `data/sample/filmed`.
Never regenerate these files with later code.
"""

import json
import warnings

import pandas as pd
import pytest
from scipy.special import logit

import askance
from tests.helpers import ROOT

FIXTURES = ROOT / "tests/fixtures/format_1"
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())
TEXTS = [prediction["text"] for prediction in EXPECTED["best"]]
CONTEXT = [["It is raining."], ["How was lunch?"]]
FIXATIONS = pd.DataFrame(
    {
        "item": 1,
        "reader": ["read/r1"] * 5 + ["new"] * 4,
        "word": [0, 1, 3, 2, 6, 0, 2, 4, 8],
        "duration_ms": [200, 180, 260, 310, 220, 150, 170, 190, 400],
    }
)
TOLERANCE = 1e-4  # another CPU rounds differently


def load_fixture(name):
    model = askance.load(FIXTURES / name, precision="fp32", device="cpu")
    assert model.metadata["format_version"] == 1
    return model


@pytest.mark.parametrize(
    "name", [pytest.param("best", marks=pytest.mark.slow), "fusion_gaze", "plm_as", "multitask"]
)
def test_classifier_matches_released_probabilities(name):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "this model reads no")
        predictions = load_fixture(name).predict(TEXTS, context=CONTEXT, fixations=FIXATIONS)
    assert predictions == [
        row | {"probabilities": pytest.approx(row["probabilities"], abs=TOLERANCE)}
        for row in EXPECTED[name]
    ]


def test_gaze_model_matches_released_predictions():
    """Measures are rounded to 3 decimals, and durations to whole milliseconds."""
    assert load_fixture("gaze").predict(TEXTS, samples=2) == [
        row
        | {
            "measures": pytest.approx(row["measures"], rel=TOLERANCE, abs=2e-3),
            "durations_ms": [pytest.approx(values, abs=1) for values in row["durations_ms"]],
        }
        for row in EXPECTED["gaze"]
    ]


def test_audio_model_retains_released_preprocessing():
    expected = json.loads((FIXTURES / "fusion_audio_expected.json").read_text())
    clips = [ROOT / "data/sample/filmed/utterance" / name for name in expected]
    model = load_fixture("fusion_audio")
    predictions = model.predict(["Oh."] * len(clips), clips=clips)
    with pytest.warns(UserWarning, match="reads no context clips"):
        model.predict("Oh.", clips=clips[0], context_clips=clips[1])
    probabilities = [prediction["probabilities"]["sarcastic"] for prediction in predictions]
    assert logit(probabilities) == pytest.approx(logit(list(expected.values())), abs=0.01)
