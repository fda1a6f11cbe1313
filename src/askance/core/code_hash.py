"""A module's import closure and its hash, which invalidates cached results when code changes."""

import ast
import hashlib
from functools import cache
from itertools import takewhile
from pathlib import Path

_SOURCE_ROOT = Path(__file__).parents[2]
_INIT = "__init__.py"
_TYPE_CHECKING_TESTS = ("TYPE_CHECKING", "typing.TYPE_CHECKING")


def find_imported_files(path: Path) -> list[Path]:
    """Return the source file `path` and the files that it imports, directly or transitively.

    Import statements are followed within the top-level package of `path` and into askance, except
    under `if TYPE_CHECKING:`. The `__init__.py` of each enclosing package counts as imported.
    askance's top-level one counts only if a statement names it, as `from askance import load` does.
    """
    files, pending = set(), [path.absolute()]
    while pending:
        if (file := pending.pop()) not in files:
            files.add(file)
            pending += _find_direct_imports(file)
    return sorted(files)


@cache
def hash_code(path: Path) -> str:
    """Return the SHA-256 of the import closure of the source file `path`.

    Comments, docstrings, formatting and the packages' locations do not affect it. Each file is read
    once per process, so an edit during a run cannot label old code's results as new.
    """
    trees = [(file.parts[-2:], ast.dump(_parse_file(file))) for file in find_imported_files(path)]
    return hashlib.sha256(repr(sorted(trees)).encode()).hexdigest()


@cache
def _parse_file(path: Path) -> ast.Module:
    """Return the syntax tree of `path`, without docstrings and `if TYPE_CHECKING:` bodies."""
    tree = ast.parse(path.read_bytes(), path)
    for node in ast.walk(tree):
        if isinstance(node, ast.If) and ast.unparse(node.test) in _TYPE_CHECKING_TESTS:
            node.body = []
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            node.body = node.body if ast.get_docstring(node) is None else node.body[1:]
    return tree


def _find_direct_imports(path: Path) -> list[Path]:
    # The file's directory may be a namespace package, which has no `__init__.py`.
    ancestors = takewhile(lambda directory: (directory / _INIT).is_file(), path.parents[1:])
    packages = [path.parent, *ancestors]
    roots = {package.name: package.parent for package in packages} | {"askance": _SOURCE_ROOT}
    imports: list[tuple[int, str]] = []  # the number of leading dots, and the dotted name
    for node in ast.walk(_parse_file(path)):
        if isinstance(node, ast.Import):
            imports += [(0, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names = ["", *(alias.name for alias in node.names)]
            imports += [(node.level, f"{node.module or ''}.{name}") for name in names]
    # The lazy public API in askance's `__init__.py` would put every model in every closure.
    files = [package / _INIT for package in packages if package.name != "askance"]
    for level, name in imports:
        parts = name.split(".")
        if root := (path.parents[level - 1] if level else roots.get(parts[0])):
            module = root.joinpath(*parts)
            files += [module / _INIT, Path(f"{module}.py")]
    return [file for file in files if file.is_file()]
