"""The benchmarks run, and askance agrees with the baselines. Nothing here is timed."""

import json
import os
import sys

import numpy as np
import pandas as pd
import pytest
import torch

from askance.core.config.models import FusionSettings
from askance.core.errors import AskanceError
from askance.core.resources import ADDRESS_VARIABLE, CPUS_VARIABLE
from askance.models.nn.gating import CollaborativeGating
from askance.models.nn.scanpath_gru import ScanpathGru
from benchmarks import scaling
from benchmarks.audio import Audio
from benchmarks.baselines.fusion import BaselineGating
from benchmarks.benchmark import Benchmark, Options
from benchmarks.clips import load_clips
from benchmarks.frozen_layers import FrozenLayers
from benchmarks.fusion import Fusion
from benchmarks.keyframes import KeyFrames
from benchmarks.measures import Measures
from benchmarks.plm_as import PlmAs
from benchmarks.plm_as_quality import PlmAsQuality
from benchmarks.predict import Predict
from benchmarks.predict_cold import PredictCold
from benchmarks.resnet import ResNet
from benchmarks.speech import Speech
from benchmarks.text import Text
from tests.helpers import ROOT, run_command

PIPELINE_LIBRARIES = [
    "av",
    "dvc",
    "ftfy",
    "librosa",
    "PIL",
    "pooch",
    "pydantic",
    "ruamel",
    "soxr",
    "typer",
]
RUN_ARMS = """
import importlib, pathlib, sys
from benchmarks.benchmark import Options

options = Options(None, "cpu", True, True, pathlib.Path(sys.argv[1]))
for name in sys.argv[2:]:
    benchmark = importlib.import_module(f"benchmarks.{name}").BENCHMARK(options)
    arms = (benchmark.load_askance(), benchmark.load_baseline())
    results = [[run(inputs) for inputs in benchmark.rounds] for run in arms]
    print(name, benchmark.check_agreement(benchmark.compute_agreement(*results)))
"""


@pytest.fixture
def options(tmp_path):
    return Options(None, "cpu", random_weights=True, toy=True, scratch_directory=tmp_path)


def run_benchmarks(*arguments, **variables):
    argv = [sys.executable, "-m", "benchmarks", *arguments, "--toy", "--generated", "--json"]
    reports = json.loads(run_command(*argv, cwd=ROOT, **variables).stdout)
    for report in reports.values():
        assert report["ratio"] == pytest.approx(report["baseline_s"] / report["ours_s"])
        assert min(report["ours_mb"], report["baseline_mb"]) > 20
    return {
        name: report["agreement"] | {"agrees": report["agrees"]} for name, report in reports.items()
    }


@pytest.mark.slow
def test_neural_benchmarks_run_offline_without_pipeline_libraries(tmp_path):
    blocker = f"import sys; sys.modules.update(dict.fromkeys({PIPELINE_LIBRARIES}))"
    (tmp_path / "sitecustomize.py").write_text(blocker)
    variables = {"PYTHONPATH": str(tmp_path), "HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path)}
    agreement = run_benchmarks("plm_as", "fusion", "--random-weights", **variables)
    assert agreement["plm_as"]["agrees"]
    assert min(agreement["fusion"][f"{arm}_macro_f1"] for arm in ("ours", "baseline")) > 60
    # The harness starts three processes for each benchmark, so the others share one.
    names = ["text", "resnet", "speech", "plm_as_quality", "frozen_layers"]
    process = run_command(sys.executable, "-c", RUN_ARMS, tmp_path, *names, cwd=ROOT, **variables)
    agrees = dict(line.split() for line in process.stdout.splitlines())
    assert list(agrees) == names
    assert {agrees[name] for name in names[:3]} == {"True"}


@pytest.mark.slow
def test_decoding_benchmarks_agree_with_librosa_and_katna():
    agreement = run_benchmarks("audio", "audio_paper", "keyframes")
    assert agreement["audio"]["agrees"]
    assert agreement["audio_paper"]["agrees"]
    assert agreement["keyframes"]["mean_cosine"] > 0.8
    assert agreement["keyframes"]["agrees"]


@pytest.mark.slow
def test_exported_stack_agrees_with_transformers_baseline():
    assert all(report["agrees"] for report in run_benchmarks("predict", "predict_cold").values())


@pytest.mark.slow
def test_word_measures_agree_with_loop_over_trials():
    assert run_benchmarks("measures")["measures"]["agrees"]


@pytest.mark.slow
def test_asc_fixations_agree_with_pymovements():
    assert run_benchmarks("asc")["asc"]["agrees"]


def test_baseline_fusion_model_has_same_parameter_count():
    sizes, settings = {"text": 9, "text_context": 9, "gaze": 4}, FusionSettings(shared_size=8)
    models = (
        BaselineGating(sizes, settings),
        CollaborativeGating(sizes, ["text", "gaze"], 2, settings),
    )
    baseline, ours = (torch.nn.utils.parameters_to_vector(model.parameters()) for model in models)
    assert len(baseline) == len(ours)


def test_missing_extra_is_reported_before_any_benchmark_runs(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['opensmile'] = None")
    argv = [sys.executable, "-m", "benchmarks", "fusion", "audio"]
    run = run_command(*argv, cwd=ROOT, check=False, PYTHONPATH=str(tmp_path))
    assert run.returncode == 2
    assert ".[benchmarks]" in run.stderr


@pytest.mark.parametrize(
    ("imports", "expected"),
    [
        ("benchmarks.measures", "False 1000000000"),
        pytest.param("benchmarks.text", "True 86400", marks=pytest.mark.slow),
    ],
)
def test_harness_caps_hub_timeout_only_if_transformers_is_imported(imports, expected):
    script = f"""
import os, sys, types, {imports}
from benchmarks.harness import _load_arm
_load_arm(types.SimpleNamespace(load_baseline=lambda: None, warm_up=None), "baseline")
print("torch" in sys.modules, os.environ["HF_HUB_ETAG_TIMEOUT"])
"""
    run = run_command(sys.executable, "-c", script, cwd=ROOT, HF_HUB_ETAG_TIMEOUT=10**9)
    assert run.stderr.splitlines()[-1] == expected


def test_data_directory_without_clips_falls_back_to_generated_clips(tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.clips.write_clip", lambda path, *_: path.touch())
    monkeypatch.setattr("benchmarks.clips.generate_frames", lambda *_, **__: [None])
    source, paths = load_clips(Options(tmp_path, "cpu", False, False, tmp_path), "utterance")
    assert (source, len(paths)) == ("generated clips", 8)


def test_benchmark_must_define_check_agreement():
    assert "check_agreement" in Benchmark.__abstractmethods__


def check_agreement(benchmark, ours, baseline):
    return benchmark.check_agreement(benchmark.compute_agreement(ours, baseline))


@pytest.mark.parametrize(
    ("benchmark_class", "shape"), [(Text, (2, 3, 8)), (ResNet, (2, 3, 8)), (Speech, (2, 3, 2, 8))]
)
def test_encoder_benchmark_rejects_perturbed_vectors(benchmark_class, shape):
    benchmark = object.__new__(benchmark_class)  # __init__ would only build the encoder
    expected, noise = np.random.default_rng(0).normal(size=(2, *shape))
    assert check_agreement(benchmark, list(expected + 1e-3 * noise), list(expected))
    assert not check_agreement(benchmark, list(expected + 0.2 * noise), list(expected))


def test_plm_as_benchmark_rejects_wrong_logits_or_gradients(options, fp32, monkeypatch):
    benchmark, forward = PlmAs(options), ScanpathGru.forward
    monkeypatch.setattr(benchmark, "get_runtime", lambda: fp32)  # leaves the allocator unchanged
    assert check_agreement(benchmark, [], [])

    def reverse_tokens(self, hidden, scanpaths):
        return forward(self, hidden.flip(0), scanpaths)

    def halve_gradient(self, hidden, scanpaths):
        return forward(self, (hidden + hidden.detach()) / 2, scanpaths)

    for wrong_forward, has_equal_logits in [(reverse_tokens, False), (halve_gradient, True)]:
        monkeypatch.setattr(ScanpathGru, "forward", wrong_forward)
        agreement = benchmark.compute_agreement([], [])
        assert (agreement["logit_error"] <= 1e-3) == has_equal_logits
        assert not benchmark.check_agreement(agreement)


@pytest.mark.parametrize("benchmark_class", [PlmAsQuality, FrozenLayers])
def test_cross_validation_benchmark_rejects_lower_macro_f1(options, benchmark_class):
    benchmark = benchmark_class(options)
    correct = [
        np.eye(2)[np.searchsorted(fold.task.classes, fold.test_rows["gold"])]
        for fold in benchmark.data.folds
    ]
    degraded = [-correct[0], *correct[1:]]
    if benchmark_class is FrozenLayers:  # its one round holds all the folds
        correct, degraded = [correct], [degraded]
    assert check_agreement(benchmark, correct, correct)
    assert check_agreement(benchmark, correct, degraded)
    assert not check_agreement(benchmark, degraded, correct)


def test_fusion_benchmark_rejects_different_macro_f1(options):
    benchmark = Fusion(options)
    targets = benchmark.targets[~benchmark.training_mask]

    def flip_labels(*counts):
        return [[targets ^ (np.arange(len(targets)) < count) for count in counts]]

    assert check_agreement(benchmark, flip_labels(21, 26, 31), flip_labels(20, 25, 30))
    assert not check_agreement(benchmark, flip_labels(30, 35, 40), flip_labels(20, 25, 30))


@pytest.mark.parametrize("benchmark_class", [Predict, PredictCold])
def test_predict_benchmark_rejects_different_probabilities(benchmark_class):
    benchmark = object.__new__(benchmark_class)
    assert check_agreement(benchmark, [0.21, 0.7], [0.2, 0.7])
    assert not check_agreement(benchmark, [0.2, 0.6], [0.2, 0.7])


def test_measures_benchmark_rejects_changed_value(options, tmp_path):
    benchmark = Measures(options)
    expected = benchmark.load_baseline()(benchmark.rounds[0])
    assert check_agreement(benchmark, [expected], [expected])
    table = pd.read_csv(expected)
    table.loc[3, "go_past_ms"] += 1
    table.to_csv(actual := tmp_path / "changed.csv", index=False)
    assert not check_agreement(benchmark, [actual], [expected])


def test_scaling_benchmark_rejects_results_that_depend_on_backend(options, monkeypatch):
    monkeypatch.setenv(ADDRESS_VARIABLE, "unused")  # no job calls parallel_map
    monkeypatch.setenv(CPUS_VARIABLE, "1")
    jobs = {
        "equal": lambda: [np.zeros(2)],
        "unequal": lambda: [np.array(len(os.environ[ADDRESS_VARIABLE]))],
    }
    monkeypatch.setattr(scaling, "build_jobs", lambda _: jobs)
    with pytest.raises(AskanceError, match=r"^unequal: Ray's results differ"):
        scaling.time_jobs(options)


def test_keyframes_benchmark_rejects_wrong_frames(options):
    benchmark = KeyFrames(options)
    expected = list(map(benchmark.load_askance(), benchmark.rounds))
    assert check_agreement(benchmark, expected, expected)
    swapped, repeated = expected[::-1], [expected[0], expected[0]]
    blank = [[[np.zeros((96, 128, 3), np.uint8)]]] * 2
    for actual in (swapped, repeated, blank):
        assert not check_agreement(benchmark, actual, expected)


@pytest.mark.parametrize(
    ("cosine", "chance_cosine", "expected"),
    [(0.92, 0.65, True), (0.96, 0.934, True), (0.75, 0.3, False), (0.9, 0.89, False)],
)
def test_keyframes_benchmark_bounds_mean_cosine(cosine, chance_cosine, expected):
    agreement = {"mean_cosine": cosine, "mean_cosine_of_other_clips": chance_cosine}
    assert object.__new__(KeyFrames).check_agreement(agreement) == expected


@pytest.mark.parametrize(
    ("error", "pitch_accuracy", "expected"),
    [(3e-7, 0.99, True), (1e-2, 0.99, False), (3e-7, 0.9, False), (np.nan, 0.99, False)],
)
def test_audio_benchmark_bounds_spectral_and_pitch_errors(error, pitch_accuracy, expected):
    agreement = {"error": error, "pitch_within_a_semitone_of_pyin": pitch_accuracy}
    assert object.__new__(Audio).check_agreement(agreement) == expected
