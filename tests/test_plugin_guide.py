"""CONTRIBUTING.md's examples, in a study that the wheel creates outside the checkout."""

import json
import os
import re
import sys
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

from tests.helpers import ROOT, TINY_BERT, build_environment, run_command

PIP = [sys.executable, "-m", "pip", "--quiet"]
SYSTEM = "forest:text+gaze"


def follow_section(heading, study, run):
    """Write the files, apply the diffs and run the commands under `heading`. Return the output."""
    guide = (ROOT / "CONTRIBUTING.md").read_text()
    section = re.search(rf"(?ms)^##+ {heading}\n(.*?)^##", guide)[1]
    blocks, output = re.findall(r"(?s)```(\w+)\n(.*?)```", section), ""
    assert blocks
    for language, code in blocks:
        path = study / code.splitlines()[0].split()[-1]
        if language == "sh":
            output += run("bash", "-ec", code).stdout
        elif language == "diff":
            old, new = (re.search(rf"(?m)^{sign}( .*)", code)[1] for sign in ("-", r"\+"))
            assert old in path.read_text()
            path.write_text(path.read_text().replace(old, new))
        else:
            path.write_text(code)
    return output


def read_macro_f1(study):
    scores = pd.read_csv(study / "results/forest/scores.csv").query("metric == 'macro_f1'")
    return scores.set_index("system")["value"]


@pytest.mark.slow
def test_guide_adds_model_and_corpus_format(tmp_path):
    target, study = tmp_path / "site", tmp_path / "demo"
    run_command(*PIP, "wheel", "--no-deps", ROOT, "-w", tmp_path)
    run_command(*PIP, "install", "--no-deps", "--target", target, *tmp_path.glob("*.whl"))
    run = partial(
        run_command,
        cwd=study,
        PATH=f"{target / 'bin'}{os.pathsep}{build_environment()['PATH']}",
        PYTHONPATH=target,
        DVC_SITE_CACHE_DIR=tmp_path / "dvc",
    )
    run("askance", "init", "demo", cwd=tmp_path)
    # `stages` changes `sys.path`, so this is the copy that a stage imports.
    process = run("python", "-c", "import stages, askance; print(askance.__file__)")
    assert Path(process.stdout.strip()) == target / "askance/__init__.py"
    directories = {file.parent.relative_to(study).as_posix() for file in study.rglob("*.py")}
    assert directories == {"plugins", "stages"}

    follow_section("Add a model", study, run)
    output = follow_section("Get a verdict", study, run)
    assert re.search(rf"{re.escape(SYSTEM)}\W.*\| helps", output)
    verdicts = pd.read_csv(study / "results/forest/verdicts.csv")
    assert verdicts[["system", "verdict"]].to_numpy().tolist() == [[SYSTEM, "helps"]]
    scores = read_macro_f1(study)
    assert {"majority", "length", "forest:text", f"{SYSTEM}@shuffled_gaze"} < set(scores.index)
    assert scores[SYSTEM] > max(75, scores.drop(SYSTEM).max() + 15)
    metrics = json.loads((study / "metrics/custom/forest.json").read_text())
    assert metrics["encoders"] == {"text": TINY_BERT}

    follow_section("Edit the model", study, run)
    edited_scores = read_macro_f1(study)
    assert edited_scores[SYSTEM] != scores[SYSTEM]
    assert edited_scores["length"] == scores["length"]

    follow_section("Check the model", study, run)

    follow_section("Add a corpus format", study, run)
    for name in ("items", "fixations"):
        table = pd.read_parquet(study / f"data/tables/replies/{name}.parquet")
        assert len(table) == len(pd.read_csv(study / f"data/sample/read/{name}.csv"))
