"""Run one stage: `python -m stages SCRIPT [STAGE] KEY`, or only `SCRIPT` under DVC."""

import sys

from askance.core.stage import run_stage

run_stage(*sys.argv[1:])
