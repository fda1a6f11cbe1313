"""A lab's study: shell quoting, participants' privacy, encoder revisions and `init`'s checks."""

import io
import json
import re
import subprocess
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest
import transformers
from huggingface_hub import constants
from ruamel.yaml import YAML

from askance.core.config.encoders import list_references
from askance.core.config.loading import load_params, read_yaml
from askance.core.errors import AskanceError
from askance.data.corpora.prepare import prepare_corpus
from askance.features.pretrained import Checkpoint
from askance.project import template
from askance.project.entries import build_entry
from askance.project.studies import apply_study, write_study, write_yaml
from askance.project.template import create_project, read_template, upgrade_project
from askance.project.user_study import UserStudy
from tests import lab
from tests.helpers import ROOT, RUN_STAGES, TINY_BERT, run_command

READER_PREFIX = "zqreader"
ITEMS = lab.ITEMS[["id", "text", "sarcasm"]].groupby("sarcasm").head(12)
FIXATIONS = lab.FIXATIONS[lab.FIXATIONS["item"].isin(ITEMS["id"])].assign(
    reader=lambda rows: READER_PREFIX + rows["reader"]
)
READERS = sorted(set(FIXATIONS["reader"]))
PRIVATE_RESULTS = ["results/own/predictions.parquet", "results/own/t_tests.csv"]
GIT_IDENTITY = {
    f"GIT_{role}_{field}": "test" for role in ("AUTHOR", "COMMITTER") for field in ("NAME", "EMAIL")
}
# If a shell parsed it, at any level of quoting, it would create a file whose name starts with X.
SHELL_NAME = "a;touch X1;$(touch X2)`touch X3`'$(touch X4)'\"$(touch X5)\"\ntouch X6"


def run_in_study(study, *arguments, check=True):
    variables = GIT_IDENTITY | {"DVC_SITE_CACHE_DIR": study.parent / "dvc"}
    variables["ASKANCE_CACHE"] = study.parent / "cache"
    return run_command(*arguments, cwd=study, check=check, **variables)


def commit_all(study):
    run_in_study(study, "git", "add", "-A")
    run_in_study(study, "git", "commit", "-qm", "work")


def find_reader_ids(study):
    """Return the objects in Git's database, of any ref or the index, that name a reader."""
    command = ["git", "cat-file", "--batch-all-objects", "--batch"]
    stream, matches = io.BytesIO(subprocess.check_output(command, cwd=study)), []
    while header := stream.readline().split():
        content = stream.read(int(header[2]) + 1)[:-1]
        if content.startswith(b"PAR1"):
            table = pq.read_table(io.BytesIO(content))
            content = repr((table.to_pydict(), table.schema.metadata)).encode()
        if READER_PREFIX.encode() in content.lower():
            matches.append((header[0], content[:80]))
    return matches


def save_encoder(directory, model=None):
    """Save `model`, or the tiny BERT, to `directory` with that BERT's tokenizer."""
    checkpoint = Checkpoint.resolve(TINY_BERT)
    (model or checkpoint.load_model()).save_pretrained(directory)
    checkpoint.load_tokenizer().save_pretrained(directory)


def build_study(items=ITEMS, fixations=FIXATIONS, label="sarcasm", encoder=TINY_BERT, **settings):
    """Write `items` and `fixations` to the working directory, and validate them as `init` does."""
    items.to_csv("items.csv", index=False)
    fixations.to_csv("gaze.csv", index=False)
    gaze = [Path("gaze.csv")]
    entry = build_entry(Path("items.csv"), labels=[label], gaze=gaze, settings=settings)
    return UserStudy.from_entry(entry, encoder)


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="module")
def lab_study(tmp_path_factory):
    """A finished, committed study, created among its raw files and with a relative `--encoder`."""
    study = tmp_path_factory.mktemp("lab") / "study"
    (study / "raw").mkdir(parents=True)
    save_encoder(study.parent / "bert")
    # One reader's file serves as the item table, and its column of responses leaks the label.
    items_name = f"{READERS[0]}_items.csv"
    items = ITEMS.assign(**{f"{READERS[1]}_rating": ITEMS["sarcasm"].str.len()})
    items.to_csv(study / items_name, index=False)
    options = ["--items", items_name, "--label", "sarcasm", "--encoder", "../bert"]
    for index, (reader, rows) in enumerate(FIXATIONS.groupby("reader")):
        path = f"raw/{reader}.csv" if index else f"{reader} [1].dat"
        rows.to_csv(study / path, index=False)
        options += ["--gaze", path]
    (study / f"raw/{READERS[1]}.edf").write_bytes(b"binary")
    run_in_study(study, "askance", "init", ".", *options)
    params = read_yaml(study / "params.yaml")
    for section in ("fusion", "plm_as", "gaze_predictor"):
        params[section].update(epochs=1, seed_offsets=[0])
    params["probe"]["curves"], params["compare"]["resamples"] = False, 100
    params["exports"] = {"model": {"corpus": "own", "label": "sarcasm", "system": "fusion:gaze"}}
    write_yaml(study / "params.yaml", params)
    run_in_study(study, "python", RUN_STAGES)
    run_in_study(study, "dvc", "commit", "--force")
    commit_all(study)
    return study


@pytest.fixture
def sample_study(tmp_path, monkeypatch):
    """A new study of the sample, as the working directory."""
    create_project(tmp_path / "study", {})
    monkeypatch.chdir(tmp_path / "study")
    return tmp_path / "study"


def test_commands_interpolate_no_value():
    stages = read_yaml(ROOT / "dvc.yaml")["stages"].values()
    commands = {stage.get("do", stage)["cmd"] for stage in stages}
    assert {line for line in commands if not re.fullmatch(r"python -m stages \w+", line)} == set()


@pytest.mark.slow
def test_shell_syntax_in_names_is_not_executed(sample_study):
    commit_all(sample_study)
    arguments = ["dvc", "exp", "run", "-S", "study='a;touch X'", "fetch@synthetic_read", "compare"]
    assert "got 'a;touch X'" in run_in_study(sample_study, *arguments, check=False).stderr

    params = read_yaml(ROOT / "params.yaml")
    params["corpora"][SHELL_NAME] = params["corpora"]["synthetic_read"].copy()
    YAML().dump(params, sample_study / "params.yaml")
    process = run_in_study(sample_study, "dvc", "repro", f"fetch@{SHELL_NAME}", check=False)
    assert "corpora: a name must match" in process.stderr
    assert list(sample_study.glob("X*")) == []


@pytest.mark.slow
def test_stage_reads_key_from_argument_or_dvc_stage(sample_study):
    command = ["python", "-m", "stages", "fetch"]
    assert "DVC_STAGE is not set" in run_command(*command, check=False).stderr
    run_command(*command, "synthetic_read")
    run_command(*command, DVC_STAGE="../dvc.yaml:fetch@synthetic_filmed")
    names = {path.stem for path in (sample_study / "metrics/fetch").iterdir()}
    assert names == {"synthetic_read", "synthetic_filmed"}


@pytest.mark.slow
def test_no_reader_id_reaches_git(lab_study):
    assert find_reader_ids(lab_study) == []
    assert set(pd.read_parquet(lab_study / PRIVATE_RESULTS[0])["reader"]) >= set(READERS)
    assert set(pd.read_csv(lab_study / PRIVATE_RESULTS[1])["reader"]) > set(READERS)
    assert json.loads((lab_study / "metrics/audit/own.json").read_text())["leaks"]["sarcasm"]
    tracked = run_in_study(lab_study, "git", "ls-files").stdout.splitlines()
    assert {"dvc.lock", "results/own/verdicts.csv", "metrics/export/model.json"} <= set(tracked)


@pytest.mark.slow
def test_experiments_keep_private_results_out_of_git(lab_study):
    predictions = lab_study / PRIVATE_RESULTS[0]
    baseline = predictions.read_bytes()
    options = ["--temp", "--name", "reseeded", "-S", "seed=7", "--single-item"]
    run_in_study(lab_study, "dvc", "exp", "run", *options, "probe@sarcasm", "compare")
    assert predictions.read_bytes() == baseline
    run_in_study(lab_study, "dvc", "exp", "apply", "reseeded")
    assert 7 in set(pd.read_parquet(predictions)["seed"])
    assert "metrics/compare/own.json" in run_in_study(lab_study, "dvc", "metrics", "diff").stdout
    run_in_study(lab_study, "dvc", "exp", "run", "-S", "compare.seed=1", "-s", "compare")
    assert find_reader_ids(lab_study) == []


@pytest.mark.slow
def test_changed_encoder_directory_outdates_stages(lab_study):
    encoder, targets = lab_study.parent / "bert", ["text@own", "prepare@own"]
    assert load_params(lab_study / "params.yaml").text.encoder == str(encoder.resolve())
    status = ["dvc", "status", "--json", *targets]
    assert json.loads(run_in_study(lab_study, *status).stdout) == {}
    original = (config := encoder / "config.json").read_text()
    config.write_text(original.replace("gelu", "relu"))
    outdated = json.loads(run_in_study(lab_study, *status).stdout)
    config.write_text(original)
    assert list(outdated) == ["text@own"]


def test_stages_that_load_encoders_depend_on_encoder_directory():
    sections = {"text", "audio", "video", "encoders", "classical", "generator", "best"}
    sections |= {"plm_as", "gaze_encoder"}
    stages = {name: s.get("do", s) for name, s in read_yaml(ROOT / "dvc.yaml")["stages"].items()}
    expected = {name for name in stages if sections & set(map(str, stages[name].get("params", ())))}
    assert {name for name in stages if "${encoder_directory}" in stages[name]["deps"]} == expected


@pytest.mark.slow
def test_stage_rejects_untracked_directory_and_warns_of_unpinned_name(sample_study):
    params = read_yaml(path := sample_study / "params.yaml")
    params["best"]["judges"] = [str(sample_study.parent)]
    write_yaml(path, params)
    command = ["python", "-m", "stages", "text", "synthetic_filmed"]
    assert "must lie inside encoder_directory" in run_command(*command, check=False).stderr

    params["best"]["judges"], params["text"]["encoder"] = ["unused/model"], TINY_BERT
    write_yaml(path, params)
    Path("data/tables/synthetic_filmed").mkdir(parents=True)
    ITEMS.assign(context=[[]] * len(ITEMS)).to_parquet("data/tables/synthetic_filmed/items.parquet")
    assert re.findall(r"cannot see when (\S+)", run_command(*command).stderr) == [TINY_BERT]


def test_init_pins_every_encoder(working_directory):
    study = build_study()
    create_project(Path("study"), study.files)
    write_study("own", "A comment.", study.overrides, Path("study"))
    apply_study("own", Path("study"), force=True)
    references = list_references(read_yaml(Path("study/params.yaml")))
    assert (pinned := str(Checkpoint.resolve(TINY_BERT))) in references
    assert f"The encoder is {pinned}." in study.format_summary()
    assert [name for name in references if not re.search("@[0-9a-f]{40}$", name)] == []


@pytest.mark.parametrize("name", ["P1.dat", ".P1.csv", "P1", "P1.ndjson"])
def test_study_reads_gaze_file_that_directory_listing_skips(working_directory, name):
    ITEMS.to_csv("items.csv", index=False)
    if name.endswith("json"):
        FIXATIONS.to_json(name, orient="records", lines=True)
    else:
        FIXATIONS.to_csv(name, index=False)
    entry = build_entry(Path("items.csv"), labels=["sarcasm"], gaze=[Path(name)])
    study = UserStudy.from_entry(entry, TINY_BERT)
    create_project(Path("study"), study.files)
    values = study.overrides["corpora"]["own"] | {"folder": "study/data/own"}
    assert values["gaze"] == ["gaze"]
    copied = prepare_corpus(build_entry(settings=values), Path())
    pd.testing.assert_frame_equal(copied.fixations, study.corpus.fixations)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"encoder": "./absent"}, "cannot load the model ./absent"),
        ({"encoder": "."}, "cannot load the model"),
        (
            {"items": pd.concat([ITEMS, ITEMS[:1].assign(id="long", text="rain " * 600)])},
            "limit of 512 tokens.*: long$",
        ),
        ({"items": ITEMS.assign(score=range(len(ITEMS))), "label": "score"}, "bins it"),
        (
            {"fixations": FIXATIONS.assign(age=FIXATIONS["reader"].rank()), "label": "age"},
            "two or more of each class. Bin it",
        ),
        (
            {
                "fixations": FIXATIONS.merge(
                    ITEMS.query("sarcasm == 'sarcastic'")["id"].rename("item")
                )
            },
            "class not_sarcastic. @d2 keeps only items with gaze",
        ),
        ({"folder": "elsewhere"}, "got format=tables, folder=elsewhere"),
    ],
)
def test_init_rejects_what_a_stage_would(working_directory, arguments, message):
    with pytest.raises(AskanceError, match=message):
        build_study(**arguments)


def test_init_rejects_unknown_hub_name(working_directory, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(AskanceError, match="cannot load the model google/misspelt"):
        build_study(encoder="google/misspelt")


@pytest.mark.parametrize(
    ("kind", "layer_count", "message"),
    [("distilbert", 2, "model_type must be one of bert"), ("bert", 1, "2 or more layers")],
)
def test_init_rejects_encoder_that_plm_as_cannot_train(
    working_directory, kind, layer_count, message
):
    sizes = {"hidden_size": 8, "num_attention_heads": 1, "num_hidden_layers": layer_count}
    config = transformers.AutoConfig.for_model(kind, **sizes)
    save_encoder("encoder", transformers.AutoModel.from_config(config))
    with pytest.raises(AskanceError, match=message):
        build_study(encoder="encoder")


def test_upgrade_protects_existing_study(working_directory, monkeypatch):
    study, encoder = working_directory / "study", working_directory / "bert"
    encoder.mkdir()
    files = read_template() | {"dvc.yaml": (ROOT / "dvc.yaml").read_bytes()}
    del files["results/.gitignore"]
    with monkeypatch.context() as patch:
        patch.setattr(template, "read_template", lambda: files)
        create_project(study, {})
    monkeypatch.chdir(study)
    gaze = [f"gaze/{reader}.csv" for reader in READERS]
    for path in map(Path, [*PRIVATE_RESULTS, *(f"data/own/{name}" for name in gaze)]):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(READERS[0])
    entry = {"format": "tables", "folder": "data/own", "gaze_from": "own", "gaze": gaze}
    overrides = {"corpora": {"own": entry}, "plm_as": {"encoder": str(encoder)}}
    overrides |= {"text": {"encoder": TINY_BERT}, "video": {"encoder": "microsoft/resnet-50"}}
    write_study("own", "A comment.", overrides, Path())
    apply_study("own", force=True)
    commit_all(study)
    search = ["git", "grep", "--cached", "-l", READER_PREFIX]
    assert len(run_in_study(study, *search).stdout.splitlines()) == 4

    assert "Earlier commits still hold it" in "".join(upgrade_project())
    run_in_study(study, "git", "add", "-A")
    assert run_in_study(study, *search, check=False).stdout == ""
    assert {Path(path).read_text() for path in PRIVATE_RESULTS} == {READERS[0]}
    params = load_params()
    assert params.text.encoder == str(Checkpoint.resolve(TINY_BERT))
    assert (params.encoder_directory, params.corpora["own"].gaze) == (str(encoder), ("gaze",))
    assert len(upgrade_project()) == 1
    apply_study("sample")  # raises if params.yaml differs from studies/own.yaml


def test_upgrade_keeps_gaze_list_that_omits_a_file(sample_study):
    Path("data/own/gaze").mkdir(parents=True)
    for name in ("kept.csv", "omitted.csv"):
        Path("data/own/gaze", name).touch()
    params = read_yaml(path := Path("params.yaml"))
    entry = {"format": "tables", "folder": "data/own", "gaze_from": "own"}
    params["corpora"]["own"] = entry | {"gaze": ["gaze/kept.csv"]}
    write_yaml(path, params)
    assert "Git sees those names" in "".join(upgrade_project())
    assert load_params().corpora["own"].gaze == ("gaze/kept.csv",)
