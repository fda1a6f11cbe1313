"""Run a study's stages in one process, in the order that DVC plans: `run_stages.py [STAGE ...]`.

Under `dvc repro`, each stage takes about ten seconds more, for imports and the lock file. Tests of
what stages compute use this script. Tests of what DVC reruns use `dvc repro`. Without arguments it
runs every stage, and otherwise only those named.
"""

import os
import sys
from importlib import import_module

from dvc.repo import Repo
from dvc.repo.reproduce import plan_repro


def main():
    sys.path[0] = ""
    import_module("stages")  # selects the study's copy of the library
    from askance.core.stage import run_stage

    with Repo() as repo, repo.lock:
        stages = {stage.addressing: stage for stage in plan_repro(repo.index.graph)}
        for name in sys.argv[1:] or stages:
            stage = stages[name]
            if stage.is_data_source:
                continue
            print(f"Running stage '{name}':", flush=True)
            assert all(dependency.exists for dependency in stage.deps), name
            stage.remove_outs()
            os.environ["DVC_STAGE"] = name
            run_stage(*stage.cmd.removeprefix("python -m stages ").split())
            assert all(output.exists for output in stage.outs), name


if __name__ == "__main__":
    main()
