"""The sample study from end to end, through the real dvc, in copies of this repository."""

import json
import re
import shutil
from signal import SIGINT, SIGKILL

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML

from askance.core.config.loading import read_yaml
from scripts.synthetic_media import synthesize_voice, write_clip
from tests.cluster import (
    HEAD_ADDRESS,
    isolate_network,
    requires_network_namespace,
    start_cluster,
    wait_until,
)
from tests.helpers import ROOT, RUN_STAGES
from tests.kill_runs import kill_run, resume_run, time_stages
from tests.project import Project

pytestmark = pytest.mark.slow

TRAINING_STAGES = {"gaze_predictor", "predictors", "fusion", "classical", "plm_as", "transfer"}
TRAINING_STAGES |= {"generator", "best", "export", "probe"}
FUSION_METRICS = "metrics/fusion/synthetic_sarcasm.json"
GAZE_SYSTEMS = ["probe:text+gaze", "fusion:text+gaze", "plm_as"]
# One stage of each kind that maps its work, in dependency order.
PARALLEL_STAGES = """
    text@synthetic_filmed audio@synthetic_filmed video@synthetic_filmed
    gaze_predictor@synthetic_read generator@synthetic_read probe@synthetic_sarcasm
    fusion@synthetic_clips
    classical@synthetic_sarcasm plm_as@synthetic_sarcasm plm_as@synthetic_sentiment
    best@synthetic_sarcasm predictors@synthetic export@sentiment
"""
RAY_PLUGIN = """
import ray
from sklearn.linear_model import LogisticRegression

import askance

class Remote(askance.SklearnEstimator):
    def build_model(self, seed):
        assert ray.get_runtime_context().get_actor_id()
        return LogisticRegression()

askance.register_estimator(askance.EstimatorSpec("remote", Remote, modalities=("gaze",)))
"""


def read_verdicts(project):
    table = pd.read_csv(project.root / "results/sample/verdicts.csv")
    table = table.query("corpus == 'synthetic_read' and label == 'sarcasm'")
    return table.set_index("system").loc[GAZE_SYSTEMS, "verdict"].tolist()


def reduce_study(project):
    """Keep only the corpus and experiments behind GAZE_SYSTEMS, since each stage costs seconds."""
    params = read_yaml(project.root / "params.yaml")
    experiments = {key: {} for key in params["experiments"]}
    for key in ("probe", "fusion", "plm_as"):
        experiments[key] = {"synthetic_sarcasm": params["experiments"][key]["synthetic_sarcasm"]}
    params |= {"experiments": experiments, "exports": {}}
    params["generator"]["corpora"] = []
    del params["corpora"]["synthetic_filmed"]
    YAML().dump(params, project.root / "params.yaml")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    project = Project.create(tmp_path_factory.mktemp("finished"))
    project.timing = time_stages(project)
    project.commit()
    return project


@pytest.fixture
def project(finished, tmp_path):
    return finished.copy(tmp_path / "copy")


def list_leaves(tree):
    return [
        leaf for v in tree.values() for leaf in (list_leaves(v) if isinstance(v, dict) else [v])
    ]


def test_second_repro_runs_nothing(finished):
    assert "Data and pipelines are up to date" in finished.run("dvc repro").stdout
    assert finished.run("git status --porcelain").stdout == ""


def test_stages_write_scalar_metrics_marked_synthetic(finished):
    metrics = {name: json.loads(content) for name, content in finished.read_metrics().items()}
    stages = read_yaml(ROOT / "dvc.yaml")["stages"]
    assert {name.split("/")[1] for name in metrics} == set(stages) - {"custom"}
    assert all(isinstance(leaf, int | float | str) for leaf in list_leaves(metrics))
    assert metrics["metrics/audio/synthetic_read.json"] == {"present": False}
    assert metrics["metrics/audio/synthetic_filmed.json"]["size"] == 291
    assert metrics["metrics/video/synthetic_filmed.json"]["size"] == 2048
    assert metrics[FUSION_METRICS]["encoders"] == {"text": "facebook/bart-base"}
    fold_counts = metrics["metrics/selection/synthetic_read.json"]["folds_chosen"]["sarcasm"]
    assert sum(fold_counts.values()) == 5 * 25
    assert "Synthetic data" in finished.run("askance scores").stdout


def test_exported_toy_models_need_only_text(finished):
    for name, classes in {
        "sarcasm": {"sarcastic", "not_sarcastic"},
        "sentiment": {"positive"},
    }.items():
        run = finished.run(f"askance predict models/sample/{name} Lovely. --json")
        assert "is a toy" in run.stderr
        assert classes <= set(json.loads(run.stdout)[0]["probabilities"])
    [reading] = json.loads(finished.run("askance gaze models/sample/gaze Lovely. --json").stdout)
    assert {word for path in reading["scanpaths"] for word in path} == {0}


def test_planted_gaze_effect_is_detected(finished):
    assert read_verdicts(finished) == ["helps"] * 3


def test_gaze_shuffled_across_items_does_not_help(project):
    directory = project.root / "data/sample/read"
    items, fixations = (
        pd.read_csv(directory / "items.csv"),
        pd.read_csv(directory / "fixations.csv"),
    )
    rng = np.random.default_rng(0)
    # Among texts of one length, so that every scanpath still fits its text.
    same_length = items.groupby(items["text"].str.split().map(len))["id"]
    new_ids = dict(zip(items["id"], same_length.transform(rng.permutation), strict=True))
    fixations.assign(item=fixations["item"].map(new_ids)).to_csv(
        directory / "fixations.csv", index=False
    )
    reduce_study(project)
    project.run_stages()
    assert set(read_verdicts(project)) <= {"no evidence", "negligible", "worse"}


def test_new_seed_outdates_only_training_stages(project):
    before = project.read_metrics()
    # One stage of each script that trains, since each stage costs seconds.
    targets = "gaze_predictor@synthetic_read generator@synthetic_read fusion@synthetic_sarcasm"
    line = f"dvc exp run -S seed=200 --name reseeded --single-item {targets} compare"
    rerun = project.list_executed_stages(line)
    outdated = {
        name.partition("@")[0] for name in json.loads(project.run("dvc status --json").stdout)
    }
    assert rerun | outdated == TRAINING_STAGES | {"compare", "report"}
    changed = {name for name, content in project.read_metrics().items() if content != before[name]}
    assert {name.split("/")[1] for name in changed} == rerun
    assert re.search(r"reseeded.*,200,", project.run("dvc exp show --csv").stdout)

    project.run("dvc exp branch reseeded other")
    difference = json.loads(project.run("dvc metrics diff main other --json").stdout)
    assert set(difference) == changed
    assert difference[FUSION_METRICS]["fusion:text+gaze.macro_f1"]["diff"] != 0

    plots = json.loads(project.run("dvc plots diff main other --json").stdout)["data"]
    assert set(plots) == {"results/sample/curves.csv", "results/sample/confusion.csv"}
    for (plot,) in plots.values():
        assert {point["rev"] for point in plot["content"]["data"]["values"]} == {"main", "other"}


def test_report_omits_outdated_stages(project):
    path = project.root / "reports/sample/report.html"
    complete = path.read_text()
    assert "Adding gaze changes macro-F1 by +" in complete
    project.run("askance report")
    assert path.read_text() == complete

    params = read_yaml(project.root / "params.yaml")
    params["plm_as"]["epochs"] += 1
    YAML().dump(params, project.root / "params.yaml")
    assert "Yet to run: plm_as@synthetic_sarcasm" in project.run("askance report").stdout
    assert "natural_order" in complete
    assert "natural_order" not in path.read_text()
    assert "naive_bayes" in path.read_text()


def test_killed_run_resumes_to_identical_results(finished, tmp_path):
    """`python -m tests.kill_runs` does this for every stage."""
    project = Project.create(tmp_path)
    reduce_study(project)
    kills = {
        "text@synthetic_read": SIGKILL,
        "fusion@synthetic_sarcasm": SIGINT,
        "plm_as@synthetic_sarcasm": SIGKILL,
    }
    starts, _ = finished.timing
    for stage, signal_number in kills.items():
        seconds = min(start for start in starts.values() if start > starts[stage]) - starts[stage]
        assert kill_run(project, [stage], seconds / 2, signal_number)
    resume_run(project)
    actual, expected = project.read_metrics(), finished.read_metrics()
    for stage in kills:
        name = f"metrics/{stage.replace('@', '/')}.json"
        assert actual[name] == expected[name]
    predictions = "data/findings/sample/plm_as/synthetic_sarcasm/predictions.parquet"
    assert (project.root / predictions).read_bytes() == (finished.root / predictions).read_bytes()
    assert read_verdicts(project) == read_verdicts(finished)


@requires_network_namespace
def test_ray_results_are_identical_after_node_loss(finished, project):
    shutil.rmtree(project.directory / "cache")
    log = []
    with start_cluster() as cluster:
        inside = " ".join(cluster.inside)
        line = f"{inside} python {RUN_STAGES} {PARALLEL_STAGES}"
        with project.start(line, ASKANCE_RAY_ADDRESS=HEAD_ADDRESS) as run:
            for line in run.stdout:
                log.append(line)
                if line.startswith("Running stage 'plm_as@synthetic_sarcasm'"):
                    wait_until(cluster.is_node_busy)
                    cluster.kill_node()
                if line.startswith("Running stage 'plm_as@synthetic_sentiment'"):
                    cluster.add_node()
        assert run.returncode == 0, "".join(log)
        assert "lost a task" in "".join(log)
        assert project.read_outputs() == finished.read_outputs()
        settings = {"ASKANCE_RAY_ADDRESS": "", "ASKANCE_TASK_CPUS": 2, "ASKANCE_TASK_GPUS": 0}
        assert project.list_executed_stages("dvc repro", **settings) == set()

        (project.root / "plugins/remote.py").write_text(RAY_PLUGIN)
        params = read_yaml(project.root / "params.yaml")
        entry = {"corpus": "synthetic_read", "label": "sarcasm", "systems": ["remote:gaze"]}
        params["experiments"]["custom"] = {"remote": entry}
        YAML().dump(params, project.root / "params.yaml")
        project.run(f"{inside} dvc repro -s custom@remote", ASKANCE_RAY_ADDRESS=HEAD_ADDRESS)
    metrics = json.loads(project.read_metrics()["metrics/custom/remote.json"])
    assert metrics["remote:gaze"]["macro_f1"] > 75


@requires_network_namespace
def test_pushed_study_works_offline_in_new_clone(project, tmp_path):
    project.run(f"dvc remote add --default store {tmp_path / 'store'}")
    project.commit()
    project.run("dvc push")
    clone = Project(tmp_path / "clone")
    project.run(f"git clone -q . {clone.root}")
    clone.run("dvc pull")
    assert "Data and pipelines are up to date" in clone.run("dvc repro").stdout
    assert clone.run("git status --porcelain").stdout == ""
    report = "reports/sample/report.html"
    assert (clone.root / report).read_bytes() == (project.root / report).read_bytes()
    with isolate_network() as inside:
        clone.run(f"{' '.join(inside)} askance predict models/sample/sarcasm Lovely.")


def test_queued_experiments_share_cache_but_not_code(project):
    target = "--single-item fusion@synthetic_sarcasm"
    path = project.root / "src/askance/evaluation/metrics.py"
    code = path.read_text()
    # Two equal experiments, so that both workers write the same entries at once.
    for name in ("first", "second"):
        path.write_text(code.replace('"macro_recall"', f'"{name}"'))
        project.run(f"dvc exp run --queue -S seed=7 --name {name} {target}")
    path.write_text(code)
    project.run("dvc exp run --run-all --jobs 2")
    entries = set((project.directory / "cache").rglob("*.entry"))
    project.run(f"dvc exp run --temp -S seed=7 --name macro_recall {target}")
    assert set((project.directory / "cache").rglob("*.entry")) == entries
    metrics = {
        name: json.loads(project.run(f"dvc metrics diff main {name} --json").stdout)[FUSION_METRICS]
        for name in ("first", "second", "macro_recall")
    }
    assert len({scores[f"fusion:text+gaze.{name}"]["new"] for name, scores in metrics.items()}) == 1


def test_code_edit_reruns_only_dependent_stages(project):
    path = project.root / "src/askance/data/measures/trial.py"
    path.write_text(path.read_text().replace('"path_words": sum_by_trial(saccade.abs()),', ""))
    executed = project.list_executed_stages("dvc repro gaze@synthetic_read text@synthetic_read")
    assert executed - {"fetch", "prepare"} == {"gaze"}
    assert json.loads(project.read_metrics()["metrics/gaze/synthetic_read.json"])["measures"] == 37


def test_invalid_params_stop_first_stage(project):
    run = project.run("dvc exp run -S +fusion.epoch=3", check=False)
    assert run.returncode != 0
    assert "fusion.epoch: no such setting" in run.stderr
    assert "Traceback" not in run.stderr


def test_changing_gaze_from_outdates_predictor(project):
    params = read_yaml(project.root / "params.yaml")
    params["corpora"]["synthetic_filmed"]["gaze_from"] = "synthetic_filmed"
    YAML().dump(params, project.root / "params.yaml")
    assert "gaze_predictor" in project.list_executed_stages(
        "dvc repro gaze_predictor@synthetic_filmed"
    )


@pytest.mark.parametrize("relative_path", ["data/raw/mine", "data/fetched/mine"])
def test_user_audio_clips_survive_in_any_directory(project, relative_path):
    directory = project.root / relative_path
    write_clip(directory / "clips/a.m4a", samples=synthesize_voice(150, 1))
    (directory / "items.csv").write_text("id,text\na,Lovely.\n")
    params = read_yaml(project.root / "params.yaml")
    entry = {"format": "tables", "folder": relative_path, "clips": ["clips"], "gaze_from": "mine"}
    params["corpora"]["mine"] = entry
    YAML().dump(params, project.root / "params.yaml")
    project.run("dvc repro audio@mine video@mine")
    assert json.loads(project.read_metrics()["metrics/audio/mine.json"])["clips"] == 1
    assert json.loads(project.read_metrics()["metrics/video/mine.json"]) == {"present": False}


def test_fusion_runs_on_real_scenes(project, real_data):
    params = read_yaml(project.root / "params.yaml")
    params["corpora"]["mustardpp_balanced"] = {
        "format": "mustardpp_balanced",
        "folder": str(real_data / "clips/small"),
        "clips": ["utterance", "context"],
        "scenes": "with_clips",
        "gaze_from": "mustardpp_balanced",
    }
    params["experiments"]["fusion"]["scenes"] = {
        "corpus": "mustardpp_balanced",
        "label": "sarcasm",
        "systems": ["fusion:text+audio+video"],
    }
    YAML().dump(params, project.root / "params.yaml")
    stages = "fetch prepare folds text audio video gaze gaze_predictor"
    stages = [f"{name}@mustardpp_balanced" for name in stages.split()]
    project.run_stages(*stages, "fusion@scenes", ASKANCE_DATA=real_data / "corpora")
    prepared = json.loads(project.read_metrics()["metrics/prepare/mustardpp_balanced.json"])
    assert prepared["classes"] == {"sarcasm": {"0": 16, "1": 37}}
    predictions = pd.read_parquet(
        project.root / "data/findings/sample/fusion/scenes/predictions.parquet"
    )
    rows = predictions.query("system.str.contains('video')")
    assert rows.groupby("seed")["item"].nunique().tolist() == [53, 53]
