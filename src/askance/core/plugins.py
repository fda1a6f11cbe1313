"""Importing the modules that register users' estimators and corpus formats."""

import pkgutil
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.metadata import entry_points
from importlib.util import module_from_spec
from pathlib import Path
from traceback import format_exc

from askance.core.errors import AskanceError
from askance.core.paths import PARAMS_PATH

_PACKAGE = "plugins"


def load_installed_plugins() -> None:
    """Import the module of each entry point in the group `askance.plugins`."""
    for entry_point in entry_points(group="askance.plugins"):
        entry_point.load()


def load_plugins() -> None:
    """Import the installed plugins and, in a study's root directory, every module in `plugins/`."""
    load_installed_plugins()
    spec = ModuleSpec(_PACKAGE, None)
    # By path, so that the study's directory does not join `sys.path`.
    spec.submodule_search_locations = [str(Path(_PACKAGE).absolute())] * PARAMS_PATH.is_file()
    for module in pkgutil.iter_modules(spec.submodule_search_locations):
        sys.modules.setdefault(_PACKAGE, module_from_spec(spec))
        try:
            import_module(f"{_PACKAGE}.{module.name}")
        except Exception as error:
            details = format_exc(limit=-1).partition("\n")[2].rstrip()
            raise AskanceError(f"cannot import {_PACKAGE}/{module.name}:\n{details}") from error
