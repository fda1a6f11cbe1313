"""Benchmarks of askance against the published recipes. Run `python -m benchmarks --help`."""

import sys
from pathlib import Path

# A bare GPU host has the checkout, and not the installed package.
sys.path.insert(0, str(Path(__file__).parents[1] / "src"))
