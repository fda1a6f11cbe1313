"""Reads `params.yaml` and validates all of it before any work starts."""

import re
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from askance.core.config.base import Settings
from askance.core.config.corpora import CorpusEntry
from askance.core.config.models import FusionSettings, SearchSpace
from askance.core.config.params import Params
from askance.core.errors import AskanceError
from askance.core.paths import PARAMS_PATH
from askance.core.plugins import load_plugins

_get_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)
# Replacements for pydantic's messages, by error type. The fields come from the error's context.
_REQUIREMENTS = {
    "greater_than_equal": "must be at least {ge:.10g}",
    "less_than_equal": "must be at most {le:.10g}",
    "tuple_type": "must be a list, like [first, second]",
    "string_type": "must be a string (put it in quotes)",
} | dict.fromkeys(["dict_type", "dataclass_type"], "must be a mapping, or {{}} if it is empty")


def load_params(path: Path = PARAMS_PATH) -> Params:
    """Read and validate the params file at `path`."""
    return parse_params(read_yaml(path), path)


def parse_params(values: Mapping[str, Any], source: Path) -> Params:
    """Validate `values` as a complete params file. Errors name the file `source`."""
    load_plugins()
    params = parse_settings(Params, values, source)
    parse_settings(FusionSettings, vars(params.fusion), source, "fusion")  # for its search grid
    return params


def parse_corpus_entry(values: Mapping[str, Any], source: str) -> CorpusEntry:
    """Validate `values` as an entry under `corpora`. Errors name `source` as their origin."""
    load_plugins()
    return parse_settings(CorpusEntry, values, source)


def parse_settings[T](
    cls: type[T], values: Mapping[str, Any], source: str | Path = "", section: str = ""
) -> T:
    """Build settings, validating their types, their ranges and any search candidates.

    Args:
        cls: A settings dataclass.
        values: The settings by name. Omitted ones take their defaults.
        source: The origin of `values`, such as a file, for the error's first line.
        section: The dotted key of `values` in `source`, which prefixes names in the error.

    Raises:
        AskanceError: With one line for each invalid setting.
    """
    try:
        settings = _get_adapter(cls).validate_python(values)
    except ValidationError as error:
        heading = [f"{source} is not valid:"] if source else []
        lines = [_format_error(details, section) for details in error.errors()]
        raise AskanceError("\n  ".join(heading + lines)) from None
    if isinstance(settings, FusionSettings) and settings.search != SearchSpace():
        for candidate in settings.list_candidates():
            parse_settings(cls, vars(candidate), source, f"{section}.search".lstrip("."))
    return settings


def dump_settings(settings: Settings) -> dict[str, Any]:
    """Return `settings` as a dictionary of JSON values."""
    return _get_adapter(type(settings)).dump_python(settings, mode="json")


def read_yaml(path: Path) -> Any:
    """Parse the file `path` as DVC does (YAML 1.2), preserving its comments."""
    if not path.is_file():
        raise AskanceError(f"{path} is not here: run this from the project's root")
    try:
        return YAML().load(path)
    except YAMLError as error:
        raise AskanceError(f"{path} is not valid YAML: {error}") from None


def _format_error(error: Mapping[str, Any], section: str) -> str:
    # Pydantic's location includes the union member that it tried, such as str or tuple[str, ...].
    keys = [section, *map(str, error["loc"])]
    name = ".".join(key for key in keys if not re.fullmatch(r"|str|bool|int|float|.*\[.*", key))
    error_type, context = error["type"], error.get("ctx", {})
    if error_type == "value_error":
        return f"{name}: {context['error']}".removeprefix(": ")
    if error_type == "missing":
        return f"{name} is required"
    if error_type == "unexpected_keyword_argument":
        return f"{name}: no such setting"
    if error_type == "literal_error" and keys[-1] == "[key]":
        return f"{name}: no such setting. Choose from {context['expected']}"
    requirement = _REQUIREMENTS.get(error_type, "").format(**context)
    requirement = requirement or re.sub(r"^\w+ should", "must", error["msg"])
    return f"{name or 'the top level'} {requirement}; got {error['input']!r}"
