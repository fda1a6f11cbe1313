"""The wheel with the latest dependency versions, without the constraints file."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.helpers import ROOT, RUN_STAGES


@pytest.mark.slow
def test_unconstrained_wheel_runs_sample_study(tmp_path):
    environment = tmp_path / "environment"
    inherited = {"PIP_CONSTRAINT", "PYTHONDONTWRITEBYTECODE", "PYTHONPATH", "VIRTUAL_ENV"}
    variables = {name: value for name, value in os.environ.items() if name not in inherited} | {
        "PATH": f"{environment / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "DVC_SITE_CACHE_DIR": str(tmp_path / "dvc"),
        # Some mirrors set a timeout this large, which overflows a socket timeout.
        "HF_HUB_ETAG_TIMEOUT": "1500000000",
    }
    script = """
        "$0" -m venv environment
        pip wheel --quiet --no-deps "$1" -w wheels
        pip install --quiet --no-compile wheels/askance-*.whl
        askance init study
        cd study
        dvc repro --single-item fetch@synthetic_read
        python "$2"
        cat results/sample/summary.md
    """
    try:
        process = subprocess.run(
            ["bash", "-ec", script, sys.executable, ROOT, RUN_STAGES],
            cwd=tmp_path,
            env=variables,
            capture_output=True,
            text=True,
        )
    finally:
        shutil.rmtree(environment, ignore_errors=True)  # several GB
    assert process.returncode == 0, process.stdout[-3000:] + process.stderr[-3000:]
    assert "| helps" in process.stdout.rpartition("# Study: sample")[2]
