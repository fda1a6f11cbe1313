"""The entry point. It imports little at first, so that Ctrl-C during imports is handled."""

import subprocess
import sys
import warnings
from pathlib import Path

from askance.core.process import run_program

_PARAMS_COMMANDS = {"missing", "report", "scores", "study"}
_RUN_LOCAL_COPY = "import sys; sys.path.insert(0, 'src'); from askance.cli.main import main; main()"


def main() -> None:
    """Run the command in `sys.argv`.

    A checkout's stages run its `src/askance`, as do those of a study that holds a copy. Their
    params and outputs may differ from this version's, so commands that read them run there too.
    """
    with run_program():
        local_copy, installed = Path("src/askance/__init__.py"), Path(__file__).parents[1]
        is_other = local_copy.is_file() and not local_copy.parent.samefile(installed)
        if is_other and _PARAMS_COMMANDS.intersection(sys.argv[1:2]):
            sys.exit(subprocess.call([sys.executable, "-c", _RUN_LOCAL_COPY, *sys.argv[1:]]))
        from askance.cli.app import app

        warnings.showwarning = lambda text, *_, **__: print(f"warning: {text}", file=sys.stderr)
        app(prog_name="askance")
