"""Switching `params.yaml` from one study to another."""

from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.representer import SafeRepresenter

from askance.core.config.loading import dump_settings, load_params, parse_params, read_yaml
from askance.core.errors import AskanceError
from askance.core.files import atomic_write
from askance.core.paths import PARAMS_PATH, STUDIES_DIRECTORY

Tree = dict[str, Any]
_NOT_SET = "not set"


def load_study_params(name: str, root: Path = Path()) -> Tree:
    """Return the library's default params, overridden by `studies/<name>.yaml` under `root`."""
    path = _get_study_path(name, root)
    if not path.is_file():
        names = sorted(file.stem for file in (root / STUDIES_DIRECTORY).glob("*.yaml"))
        raise AskanceError(f"{path} does not exist. The studies are: {', '.join(names) or 'none'}")
    return dump_settings(parse_params({**(read_yaml(path) or {}), "study": name}, path))


def describe_study(name: str, root: Path = Path()) -> str:
    """Return the opening comment of `studies/<name>.yaml` under `root`."""
    lines = _get_study_path(name, root).read_text(encoding="utf-8").splitlines()
    return "\n".join(line.lstrip("# ") for line in takewhile(lambda x: x.startswith("#"), lines))


def apply_study(name: str, root: Path = Path(), *, force: bool = False) -> None:
    """Write the study `name` into `root`'s `params.yaml`, keeping comments and user corpora.

    Raises:
        AskanceError: If that would drop an edit to the params, unless `force` is true.
    """
    path = root / PARAMS_PATH
    document = _as_mapping(read_yaml(path))
    # A forced switch also replaces params that no longer validate.
    current = document if force else dump_settings(load_params(path))
    target = load_study_params(name, root)
    previous = str(current.get("study"))
    previous = previous if _get_study_path(previous, root).is_file() else name
    original = load_study_params(previous, root)
    _copy_user_corpora(current, original, target)

    old, new, actual = (dict(_flatten(tree)) for tree in (original, target, current))
    dropped = [
        f"{'.'.join(key)}: {actual.get(key, _NOT_SET)}"
        for key in old | actual
        if actual.get(key, _NOT_SET) not in (old.get(key, _NOT_SET), new.get(key, _NOT_SET))
    ]
    if dropped and not force:
        raise AskanceError(
            "\n  ".join([f"applying {name} would drop these edits to {path}:", *dropped])
            + f"\nTo keep them, name no study. To drop them: askance study {name} --force"
        )
    if document != target:
        parse_params(target, path)
        _update_document(document, target)
        write_yaml(path, document)


def add_missing_params() -> list[str]:
    """Validate `params.yaml`, add its missing keys with their defaults, and return those keys."""
    document, added = read_yaml(PARAMS_PATH), []
    pending = [("", document, dump_settings(load_params()))]
    for prefix, section, defaults in pending:
        for key, value in defaults.items():
            if key not in section:
                section[key] = value
                added.append(prefix + key)
            elif isinstance(value, dict) and isinstance(section[key], dict):
                pending.append((f"{prefix}{key}.", section[key], value))
    if added:
        write_yaml(PARAMS_PATH, document)
    return added


def write_study(name: str, description: str, overrides: Tree, root: Path) -> None:
    """Write `overrides` to `studies/<name>.yaml` under `root`, with `description` as a comment."""
    document = CommentedMap(overrides)
    document.yaml_set_start_comment(description)
    write_yaml(_get_study_path(name, root), document)


def write_yaml(path: Path, document: Tree) -> None:
    """Write `document` to `path` atomically, with its comments."""
    yaml = YAML()
    yaml.width = 4096
    yaml.indent(sequence=4, offset=2)
    yaml.representer.add_representer(type(None), SafeRepresenter.represent_none)
    with atomic_write(path) as temporary:
        yaml.dump(document, temporary)


def _get_study_path(name: str, root: Path) -> Path:
    return root / STUDIES_DIRECTORY / f"{name}.yaml"


def _as_mapping(value: Any) -> Tree:
    """Return `value`, or {} if it is no mapping: a forced switch reads unvalidated params."""
    return value if isinstance(value, dict) else {}


def _copy_user_corpora(current: Tree, original: Tree, target: Tree) -> None:
    """Copy into `target` the corpora that `current` adds to `original`, and entries using them."""
    corpora = _as_mapping(current.get("corpora"))
    user_names = [name for name in corpora if name not in original["corpora"]]
    required = list(user_names)
    experiments = _as_mapping(current.get("experiments"))
    groups = [(experiments.get(kind), group) for kind, group in target["experiments"].items()]
    for entries, group in [*groups, (current.get("exports"), target["exports"])]:
        for name, entry in _as_mapping(entries).items():
            names = [str(_as_mapping(entry).get(key)) for key in ("corpus", "source")]
            if any(corpus in user_names for corpus in names):
                group.setdefault(name, entry)
                required += names
    for name in required:  # grows with each corpus's gaze source
        if name in corpora and name not in target["corpora"]:
            target["corpora"][name] = corpora[name]
            required.append(str(_as_mapping(corpora[name]).get("gaze_from")))


def _flatten(tree: Tree) -> Iterator[tuple[tuple[str, ...], Any]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from (((key, *path), leaf) for path, leaf in _flatten(value))
        else:
            yield (key,), value


def _update_document(document: Tree, target: Tree) -> None:
    """Make `document` equal `target`, reusing its nodes, which hold the comments."""
    keys_changed = set(document) != set(target)
    for key in [key for key in document if key not in target]:
        del document[key]
    for key, value in target.items():
        if isinstance(value, dict) and _as_mapping(document.get(key)):
            _update_document(document[key], value)
            if not value:  # in block style, ruamel.yaml writes `{}` on an unindented line
                document[key].fa.set_flow_style()
        elif isinstance(document.get(key), list) and isinstance(value, list):
            elements = list(value)  # under `force`, `value` may be `document[key]` itself
            document[key].clear()
            document[key].extend(elements)
        elif key not in document or document[key] != value:
            document[key] = value
        if keys_changed:
            document[key] = document.pop(key)
