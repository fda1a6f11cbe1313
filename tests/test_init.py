"""`askance init`, `askance upgrade` and their guide, outside the checkout."""

import json
import re
import shutil
import site
import sys
import tomllib
from pathlib import Path

import pandas as pd
import pytest

from askance.core import installation
from askance.core.config.loading import load_params, read_yaml
from askance.core.errors import AskanceError
from askance.core.files import hash_file
from askance.core.installation import get_installed_version, hash_packages, validate_installation
from askance.project import template
from askance.project.studies import apply_study
from askance.project.template import TEMPLATE_PATHS, create_project, read_template, upgrade_project
from tests.helpers import ROOT, RUN_STAGES, TINY_BERT, run_command
from tests.lab import ITEMS, build_fixation_report, write_lab_files
from tests.project import Project

PIP = [sys.executable, "-m", "pip", "--quiet"]
OPTIONS = ["--items", "items.csv", "--label", "sarcasm"]
# The files that record where askance was installed from.
ORIGIN_PATHS = {Path("requirements.txt"), Path(".askance/version")}


def run_init(directory, *options, check=True):
    return run_command("askance", "init", "study", *options, cwd=directory, check=check)


def read_files(directory):
    files = (file for file in directory.rglob("*") if file.is_file() and ".git" not in file.parts)
    return {file.relative_to(directory): file.read_bytes() for file in files}


def write_files(directory, texts):
    for name, text in texts.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def replace_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def list_differing_files(files):
    """Return the names in `files`, outside `.askance`, whose content is not the repository's."""
    return {
        str(path)
        for path, content in files.items()
        if path.parts[0] != ".askance"
        and not ((ROOT / path).is_file() and (ROOT / path).read_bytes() == content)
    }


def write_origin(library, origin):
    write_files(library.parent, {"askance-1.0.dist-info/direct_url.json": json.dumps(origin)})


@pytest.fixture
def library(tmp_path, monkeypatch):
    """A minimal installed askance, which replaces the real one for hashes and origin."""
    files = {
        "askance-1.0.dist-info/METADATA": "Name: askance\nVersion: 1.0\n",
        "askance/core/__init__.py": "",
        "askance/models/__init__.py": "",
        "askance/models/nn/gru.py": "size = 1",
    }
    write_files(tmp_path / "site", files)
    monkeypatch.setattr(installation, "LIBRARY_DIRECTORY", tmp_path / "site/askance")
    return tmp_path / "site/askance"


@pytest.fixture
def study(tmp_path, library, monkeypatch):
    """A new study that pins `library`, as the working directory."""
    write_origin(library, {"url": "file:///old.whl"})
    create_project(tmp_path / "study", {})
    monkeypatch.chdir(tmp_path / "study")
    return tmp_path / "study"


def test_wheel_includes_template_paths():
    build = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]
    included = build["targets"]["wheel"]["force-include"]
    assert included == {name: f"askance/template/{name}" for name in TEMPLATE_PATHS}


def test_init_writes_template_without_library_or_overwriting(tmp_path):
    study = tmp_path / "study"
    write_files(study, {"notes.txt": "mine"})
    run_init(tmp_path)
    before = read_files(study)
    assert load_params(study / "params.yaml").study == "sample"
    expected = {"notes.txt", "dvc.yaml", "requirements.txt", "results/.gitignore"}
    assert list_differing_files(before) - {"params.yaml"} == expected
    assert not (study / "src").exists()
    pipeline = read_yaml(study / "dvc.yaml")
    expected = read_yaml(ROOT / "dvc.yaml") | {"vars": [{"code": ".askance"}]}
    outputs = expected["stages"]["compare"]["outs"]
    for path in ("results/${study}/t_tests.csv", "results/${study}/predictions.parquet"):
        outputs[outputs.index({path: {"cache": False}})] = path
    assert pipeline == expected
    packages = set(re.findall(r"\$\{code\}/(\S+)", (study / "dvc.yaml").read_text()))
    assert "core" in packages
    for package in packages:
        assert (study / ".askance" / package).read_text().strip() == hash_packages()[package]
    assert "overwrites nothing" in run_init(tmp_path, check=False).stderr
    assert read_files(study) == before


def test_package_hash_covers_only_that_packages_source(library):
    before = hash_packages()
    ignored = ["core/__pycache__/a.pyc", "core/.DS_Store", "template/stages/__init__.py"]
    write_files(library, dict.fromkeys(ignored, "x"))
    assert hash_packages() == before
    (library / "models/nn/gru.py").rename(library / "models/nn/lstm.py")
    assert [name for name, sha in hash_packages().items() if sha != before[name]] == ["models"]


GIT = {"vcs_info": {"vcs": "git", "commit_id": "abc", "requested_revision": "main"}}
WHEEL = {"archive_info": {"hashes": {"sha256": "123"}}}


@pytest.mark.parametrize(
    ("origin", "expected"),
    [
        (GIT | {"url": "https://me:secret@a.test/a.git"}, "git+https://a.test/a.git@abc"),
        (GIT | {"url": "https://secret@a.test:8/a.git"}, "git+https://a.test:8/a.git@abc"),
        (GIT | {"url": "ssh://git@a.test/a.git"}, "git+ssh://git@a.test/a.git@abc"),
        (GIT | {"url": "file:///a", "subdirectory": "b"}, "git+file:///a@abc#subdirectory=b"),
        (WHEEL | {"url": "https://a.test/a.whl?token=secret"}, "https://a.test/a.whl#sha256=123"),
        ({"url": "file:///my%20code", "dir_info": {}}, "file:///my%20code"),
        (None, "file:///path/to/askance.whl"),
    ],
)
def test_requirement_is_direct_url_without_credentials(tmp_path, library, origin, expected):
    if origin:
        write_origin(library, origin)
    assert get_installed_version() == ("1.0", expected)
    create_project(tmp_path / "study", {})
    assert (tmp_path / "study/requirements.txt").read_text() == f"askance @ {expected}\n"
    assert (tmp_path / "study/.askance/version").read_text() == f"1.0 from {expected}\n"


def test_changed_installation_is_rejected_until_upgrade(study, library):
    validate_installation()
    before = read_files(study)
    write_files(library, {"models/nn/gru.py": "size = 2"})
    write_origin(library, {"url": "file:///new.whl"})
    message = r"(?s)in: models\n.*old\.whl.*new\.whl.*-r requirements\.txt.*askance upgrade"
    with pytest.raises(AskanceError, match=message):
        validate_installation()
    upgrade_project()
    validate_installation()
    changed = {path for path, content in read_files(study).items() if content != before[path]}
    assert changed == {Path(".askance/models"), *ORIGIN_PATHS}


def test_upgrade_updates_only_unedited_files(study, monkeypatch):
    edited = ["stages/audio.py", "stages/folds.py", ".gitignore", "stages/added_by_both.py"]
    write_files(study, dict.fromkeys(edited, "mine"))
    (study / "studies/paper.yaml").unlink()
    updated = ["stages/text.py", "stages/added.py"]
    conflicting = ["stages/audio.py", "stages/added_by_both.py"]
    files = read_template() | dict.fromkeys([*updated, *conflicting, "params.yaml"], b"new")
    del files["stages/folds.py"], files["stages/video.py"]
    monkeypatch.setattr(template, "read_template", lambda: files)
    params = (study / "params.yaml").read_text()

    messages = "\n".join(upgrade_project())
    assert {(study / name).read_text() for name in edited} == {"mine"}
    assert {(study / name).read_text() for name in updated} == {"new"}
    assert not (study / "stages/video.py").exists()
    assert not (study / "studies/paper.yaml").exists()
    assert (study / "params.yaml").read_text() == params
    assert len(list(study.rglob("*.new"))) == len(conflicting)
    for name in conflicting:
        (copy,) = Path().glob(f"{name}.*.new")
        assert (copy.read_text(), str(copy) in messages) == ("new", True)
    after = read_files(study)
    assert len(upgrade_project()) == 1
    assert read_files(study) == after


def test_upgrade_keeps_edits_to_params_and_requirements(study, library):
    params, requirements = study / "params.yaml", study / "requirements.txt"
    replace_text(params, "seed: 42 ", "seed: 7 ")
    expected, comments = load_params(), re.findall("#.*", params.read_text())
    replace_text(params, "  last_layers: 4\n", "")
    requirements.write_text("xgboost\naskance[ray] @ file:///old.whl  # note\n")
    write_origin(library, {"url": "file:///new.whl"})
    assert "Added text.last_layers to params.yaml" in upgrade_project()
    assert (load_params(), read_yaml(params)["text"]["last_layers"]) == (expected, 4)
    assert re.findall("#.*", params.read_text()) == comments
    assert requirements.read_text() == "xgboost\naskance[ray] @ file:///new.whl  # note\n"


def test_upgrade_with_invalid_params_changes_nothing(study, library):
    replace_text(study / "params.yaml", "last_layers:", "removed_key:")
    write_files(library, {"models/nn/gru.py": "size = 2"})
    before = read_files(study)
    with pytest.raises(AskanceError, match="removed_key"):
        upgrade_project()
    assert read_files(study) == before


def test_study_with_library_copy_is_neither_validated_nor_upgraded(study):
    shutil.rmtree(study / ".askance")
    write_files(study, {"src/askance/__init__.py": ""})
    before = read_files(study)
    validate_installation()
    with pytest.raises(AskanceError, match="src/askance runs that copy"):
        upgrade_project()
    assert read_files(study) == before


def test_forced_switch_keeps_lists_of_user_corpus(study):
    entry = "{format: tables, folder: lab, gaze_from: mine, clips: [a, b]}"
    replace_text(study / "params.yaml", "\ncorpora:\n", f"\ncorpora:\n  mine: {entry}\n")
    apply_study("public", force=True)
    assert load_params().corpora["mine"].clips == ("a", "b")


def test_study_command_uses_defaults_of_local_library_copy(tmp_path):
    run_init(tmp_path)
    study = tmp_path / "study"
    shutil.copytree(ROOT / "src", study / "src")
    source = study / "src/askance/core/config/features.py"
    source.write_text(re.sub(r"(last_layers: .*?)\b4\b", r"\g<1>2", source.read_text()))
    assert run_command("askance", "study", "absent", cwd=study, check=False).returncode
    run_command("askance", "study", "public", "--force", cwd=study)
    assert load_params(study / "params.yaml").text.last_layers == 2


@pytest.mark.parametrize("arguments", [["scores"], ["report"], ["missing"], ["study", "a"]])
def test_params_commands_are_delegated_to_library_copy(tmp_path, arguments):
    source = "import sys\ndef main():\n    print(*sys.argv[1:])\n    sys.exit(3)"
    write_files(tmp_path / "src/askance", {"__init__.py": "", "cli/main.py": source})
    process = run_command("askance", *arguments, cwd=tmp_path, check=False)
    assert (process.returncode, process.stdout.split()) == (3, arguments)


@pytest.mark.parametrize(
    ("items", "message"),
    [
        (ITEMS[:8], "for folds.count=5"),
        (ITEMS.assign(sarcasm="yes"), "needs 2 or more classes; got 1"),
        (ITEMS.drop(columns="text"), "columns.text"),
    ],
)
def test_invalid_items_print_one_error_and_create_no_directory(tmp_path, items, message):
    items.to_csv(tmp_path / "items.csv", index=False)
    process = run_init(tmp_path, *OPTIONS, check=False)
    assert (process.returncode, process.stderr.count("\n")) == (1, 1)
    assert message in process.stderr
    assert not (tmp_path / "study").exists()


@pytest.mark.slow
def test_given_split_with_three_class_reader_labels_reaches_report(tmp_path):
    items = ITEMS.assign(split=["test"] * 35 + ["train"] * 105, group="=1+1")
    items.to_json(tmp_path / "items.jsonl", orient="records", lines=True)
    report = build_fixation_report(items[5:])
    counts = report.groupby(["RECORDING_SESSION_LABEL", "stim"])["stim"].transform("size")
    report.assign(Felt=(counts % 3).map({0: "-", 1: "ok", 2: "<b>"})).to_parquet(
        tmp_path / "gaze.parquet"
    )
    options = ["--items", "items.jsonl", "--gaze", "gaze.parquet", "-S", "gaze_columns.item=stim"]
    options += ["--label", "Felt", "--label", "sarcasm", "--encoder", TINY_BERT]
    stdout = run_init(tmp_path, *options).stdout
    assert "The label felt is each reader's response, on 135 items" in stdout
    export = "{corpus: own, label: felt, system: 'fusion:text'}"
    replace_text(tmp_path / "study/params.yaml", "exports: {}", f"exports: {{felt: {export}}}")
    replace_text(tmp_path / "study/params.yaml", "epochs: 12", "epochs: 1")  # of PLM-AS
    run_command(
        "python", RUN_STAGES, cwd=tmp_path / "study", DVC_SITE_CACHE_DIR=str(tmp_path / "dvc")
    )
    results = tmp_path / "study/results/own"
    item_counts = (
        pd.read_parquet(results / "predictions.parquet")
        .groupby(["label", "system"])["item"]
        .nunique()
    )
    assert (
        item_counts["felt", "plm_as@given_split"] == item_counts["felt", "reader@given_split"] == 30
    )
    assert item_counts["sarcasm", "fusion:text+gaze@d2@given_split"] == 30
    assert item_counts["sarcasm", "fusion:text@given_split"] == 35
    assert "'=1+1" in set(pd.read_csv(results / "errors.csv")["value"])
    assert "<b><" not in (page := (tmp_path / "study/reports/own/report.html").read_text())
    assert "&lt;b&gt;" in page
    arguments = ["predict", "models/own/felt", "Lovely.", "--context", "Rain.", "--json"]
    process = run_command("askance", *arguments, cwd=tmp_path / "study")
    assert set(json.loads(process.stdout)[0]["probabilities"]) == {"-", "ok", "<b>"}


@pytest.mark.slow
def test_guide_runs_from_wheel(tmp_path):
    checkout, lab = Project.create(tmp_path / "checkout").root, tmp_path / "lab"
    run_command(*PIP, "wheel", "--no-deps", checkout, "-w", lab)
    write_lab_files(lab)
    identity = {
        f"GIT_{role}_{field}": "test"
        for role in ("AUTHOR", "COMMITTER")
        for field in ("NAME", "EMAIL")
    }
    guide = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/own-data.md").read_text(), re.DOTALL)
    # At the default 15 epochs, PLM-AS takes minutes.
    shorten = r"sed -i.old '/^plm_as:/,/^$/s/epochs: 15/epochs: 1/' params.yaml"
    guide = [block.replace("cd irony\n", f"cd irony\n{shorten}\n") for block in guide]
    process = run_command(
        "bash",
        "-ec",
        "".join(guide) + "cd ..; python -c 'import askance; print(askance)'",
        cwd=lab,
        # The new environment reuses the installed dependencies, which are several GB.
        PYTHONPATH=site.getsitepackages()[0],
        PIP_NO_DEPS="1",
        PIP_IGNORE_INSTALLED="1",
        DVC_SITE_CACHE_DIR=str(tmp_path / "dvc"),
        **identity,
    )
    assert str(lab / "askance-env") in process.stdout.splitlines()[-1]
    assert len(pd.read_csv(lab / "trials.csv")) == 301
    page = (lab / "irony/reports/own/report.html").read_text()
    assert "Adding gaze changes macro-F1 by +" in page
    # `askance evaluate` and the study run the same code.
    gain = pd.read_csv(lab / "irony/results/own/verdicts.csv").iloc[0]
    assert f"gains {gain['gain_bits']:+.4f} bits" in process.stdout.partition("The study is in")[0]
    assert "List&#34; leaks label ironic" in page
    removed = json.loads((lab / "irony/metrics/prepare/own.json").read_text())["removed"]
    assert (removed["trials_of_unknown_items"], removed["short_fixations"] > 0) == (1, True)
    assert "removed.short_fixations" in process.stdout
    tracked = run_command("git", "ls-files", cwd=lab / "irony").stdout
    assert ("stimuli" in tracked, "data/own.dvc" in tracked) == (False, True)
    assert ("t_tests.csv" in tracked, "verdicts.csv" in tracked) == (False, True)
    assert ("src/" in tracked, ".askance/core" in tracked) == (False, True)
    (notes := lab / "irony/data/own/notes.txt").write_text("mine")
    for flags in ([], ["--temp"]):
        line = ("dvc", "exp", "run", *flags, "-S", f"corpora.own.note=n{len(flags)}", "prepare")
        run_command(*line, cwd=lab / "irony", DVC_SITE_CACHE_DIR=tmp_path / "dvc", **identity)
        assert notes.read_text() == "mine"


@pytest.mark.slow
def test_wheel_and_git_installs_create_same_study(tmp_path):
    project = Project.create(tmp_path / "checkout")
    run_command(*PIP, "wheel", "--no-deps", project.root, "-w", tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    commit = project.run("git rev-parse HEAD").stdout.strip()
    git_url = f"git+{project.root.as_uri()}"
    origins = {
        "wheel": (wheel, f"{wheel.as_uri()}#sha256={hash_file(wheel)}"),
        "git": (git_url, f"{git_url}@{commit}"),
    }
    studies = []
    for name, (source, expected_url) in origins.items():
        target, study = tmp_path / name, tmp_path / f"{name}_study"
        run_command(*PIP, "install", "--no-deps", "--target", target, source)
        run_command(target / "bin/askance", "init", study, PYTHONPATH=target)
        assert (study / "requirements.txt").read_text() == f"askance @ {expected_url}\n"
        files = read_files(study)
        studies.append({path: files[path] for path in files.keys() - ORIGIN_PATHS})

        # A stage rejects another version, and runs once the pinned one is installed again.
        stage = ["dvc", "repro", "fetch@synthetic_read"]
        variables = {"PYTHONPATH": target, "DVC_SITE_CACHE_DIR": tmp_path / "dvc"}
        write_files(target, {"askance/data/added.py": ""})
        assert "askance upgrade" in run_command(*stage, cwd=study, check=False, **variables).stderr
        options = ["--force-reinstall", "--no-deps", "--upgrade", "--target", target]
        run_command(*PIP, "install", *options, "-r", study / "requirements.txt")
        run_command(*stage, cwd=study, **variables)

    assert studies[0] == studies[1]
    assert studies[0][Path(".askance/core")].decode().strip() == hash_packages()["core"]
    assert list_differing_files(studies[0]) - {"params.yaml"} == {"dvc.yaml", "results/.gitignore"}
