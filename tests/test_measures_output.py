"""`askance measures` loses no raw data, and never reads its own output."""

import pandas as pd
import pytest
from typer.testing import CliRunner

from askance.cli.app import app
from askance.core.errors import AskanceError
from tests.exports import BOXES, write_files

RAW = "reader,item,word,duration\n{0},s1,1,200\n{0},s1,2,201\n"


@pytest.fixture(autouse=True)
def _write_readers(tmp_path, monkeypatch):
    write_files(tmp_path, {f"in/{name}.csv": RAW.format(name) for name in "ab"})
    monkeypatch.chdir(tmp_path)


def run_measures(arguments):
    return CliRunner().invoke(app, ["measures", *arguments.split()])


@pytest.mark.parametrize(
    "content",
    [RAW.format("a"), "reader,item,word,dwell_ms\na,1,1,200\n", '"reader","item"\n"a","1"\n'],
)
def test_other_file_is_replaced_only_by_force(tmp_path, content):
    (path := tmp_path / "in/a.csv").write_text(content)
    result = run_measures("-o in/a.csv in/b.csv")
    assert (result.exit_code, "--force" in result.output, path.read_text()) == (2, True, content)
    assert run_measures("-o in/a.csv in --force").exit_code == 2
    assert run_measures("-o in/a.csv in/b.csv --force").exit_code == 0
    assert set(pd.read_csv(path)["reader"]) == {"b"}


@pytest.mark.parametrize("level", ["word", "trial"])
@pytest.mark.parametrize(
    "files",
    [
        {},
        {"in/boxes.csv": BOXES.replace("zorp", "żorp")},
        {"in/a.csv": "reader,item,duration,x,y\na,s1,200,5,5\n", "in/boxes.csv": BOXES},
        {f"in/{name}.csv": f"reader,item,IA_ID,IA_RUN_COUNT\n{name},1,1,2\n" for name in "ab"},
    ],
)
def test_own_output_is_replaced_and_never_read(tmp_path, level, files):
    write_files(tmp_path, files)
    arguments = f"in --level {level} -o in/out.csv"
    assert run_measures(arguments).exit_code == 0
    (tmp_path / "in/b.csv").unlink()
    assert run_measures(arguments).exit_code == 0
    assert set(pd.read_csv("in/out.csv")["reader"]) == {"a"}
    error = run_measures("in/out.csv -o again.csv").exception
    assert isinstance(error, AskanceError)
    assert "is an output of askance measures" in str(error)


def test_output_counts_what_is_left_out(tmp_path):
    write_files(tmp_path, {"in/a.csv": RAW.format("a") + "a,s1,3,0\n"})
    expected = "out.csv: 2 rows; excluded 1 fixations with impossible durations\n"
    assert run_measures("in -o out.csv").output == expected
