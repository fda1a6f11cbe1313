"""The thin scripts that the stages of `dvc.yaml` run."""

import sys
from importlib.util import find_spec
from pathlib import Path

# A temporary or queued experiment must run its own copy of the library, not the installed one.
sys.path.insert(0, str(Path(__file__).parents[1] / "src"))

if find_spec("pydantic") is None or find_spec("dvc") is None:
    sys.exit(
        f"error: {sys.executable} lacks askance's libraries. Activate the environment that has "
        "them, as in: source .venv/bin/activate"
    )
