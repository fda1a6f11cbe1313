"""The actor that runs in each Ray worker process."""

import os
import pickle
import platform
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from askance.core.cache import compute_fingerprint
from askance.core.errors import AskanceError
from askance.core.files import hash_file
from askance.core.plugins import load_plugins

_LIBRARIES = ("numpy", "pandas", "scikit-learn", "scipy", "torch", "transformers")


def get_software_versions() -> dict[str, str]:
    """Return a hash of askance's source and the version of each numerical library.

    Functions are pickled by name, so a node with other versions would silently run other code.
    """
    source_files = sorted(Path(__file__).parents[1].rglob("*.py"))
    source_hash = compute_fingerprint(*map(hash_file, source_files))
    return {"askance": source_hash} | {name: version(name) for name in _LIBRARIES}


class Worker:
    """Holds a map's function between tasks, and with it any encoder that the function loaded."""

    _function: Callable[[int], Any]

    def load_function(self, payload: bytes, directory: str, versions: dict[str, str]) -> None:
        """Check this node against the driver, and unpickle the function for later tasks.

        Args:
            payload: The pickled function, which takes a task index.
            directory: The driver's working directory, which becomes this process's.
            versions: The result of `get_software_versions` on the driver.
        """
        node = platform.node()
        if not Path(directory).is_dir():
            raise AskanceError(f"the node {node} has no {directory}. Every node must share it")
        os.chdir(directory)
        if mismatches := sorted(dict(get_software_versions().items() - versions.items())):
            raise AskanceError(
                f"the node {node} has another version of {', '.join(mismatches)}. Every node must "
                "share the project directory, and start Ray from the same environment"
            )
        load_plugins()
        self._function = pickle.loads(payload)

    def run_task(self, index: int) -> Any:
        """Return the loaded function's output for the task `index`."""
        return self._function(index)
