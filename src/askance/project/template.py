"""Writing the repository's pipeline into a study's directory, and keeping it up to date."""

import re
import shutil
import subprocess
import sys
import warnings
from collections.abc import Collection, Mapping
from hashlib import sha256
from pathlib import Path

from askance.core.errors import AskanceError, format_list
from askance.core.files import atomic_write, hash_file, write_text
from askance.core.installation import PINS_DIRECTORY, get_installed_version, hash_packages
from askance.core.paths import PARAMS_PATH
from askance.project.migrations import migrate_params, untrack_files
from askance.project.studies import add_missing_params

# `pyproject.toml` includes the same paths in a wheel.
TEMPLATE_PATHS = (
    ".dvc/.gitignore", ".dvc/config", ".dvcignore", ".gitattributes", ".gitignore", "data/none",
    "data/sample", "dvc.yaml", "params.yaml", "plots", "plugins", "stages", "studies",
)  # fmt: skip
_REQUIREMENTS_PATH = Path("requirements.txt")
# These results have a row for each reader. In a study, DVC's cache holds them instead of Git.
_PRIVATE_RESULTS = ("predictions.parquet", "t_tests.csv")


def read_template() -> dict[str, bytes]:
    """Return the content of each generated file of a study, by its relative POSIX path."""
    in_wheel = Path(__file__).parents[1] / "template"
    root = in_wheel if in_wheel.is_dir() else Path(__file__).parents[3]
    files = {
        file.relative_to(root).as_posix(): file.read_bytes()
        for name in TEMPLATE_PATHS
        for file in (root / name, *(root / name).rglob("*"))
        if file.is_file() and file.parent.name != "__pycache__"
    }
    pipeline = files["dvc.yaml"].decode().replace("code: src/askance", "code: .askance")
    gitignore = "# These files name readers.\n"
    for name in _PRIVATE_RESULTS:
        pipeline = pipeline.replace(f"/{name}: {{cache: false}}", f"/{name}")
        gitignore += f"{name}\n"
    # DVC would ignore them only once their stage has succeeded.
    return files | {"dvc.yaml": pipeline.encode(), "results/.gitignore": gitignore.encode()}


def validate_destination(directory: Path, data_paths: Collection[Path] = ()) -> None:
    """Raise if the template or the relative `data_paths` would overwrite a file in `directory`."""
    paths = [*map(Path, read_template()), PINS_DIRECTORY, _REQUIREMENTS_PATH, *data_paths]
    targets = [directory / path for path in paths]
    parents = {directory / parent for path in paths for parent in path.parents}
    existing = [target for target in targets if target.exists() or target.is_symlink()]
    if names := format_list(existing + [parent for parent in parents if parent.is_file()]):
        raise AskanceError(f"init overwrites nothing, and these exist: {names}. Name another DIR")
    if not shutil.which("git"):
        raise AskanceError("DVC needs Git, which is not installed")


def create_project(directory: Path, data_files: Mapping[Path, Path]) -> None:
    """Make `directory` a Git and DVC project, with copies of `data_files` (sources by path)."""
    _write_template(directory)
    _pin_installation(directory)
    for path, source in data_files.items():
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, directory / path)
    if not (directory / ".git").exists():
        subprocess.run(["git", "init", "--quiet"], cwd=directory, check=True)
    _exclude_sources(directory, data_files.values())


def _exclude_sources(directory: Path, sources: Collection[Path]) -> None:
    """Make Git ignore the `sources` that lie inside `directory`, with their subdirectories."""
    root = directory.resolve()
    generated = {parent for name in read_template() for parent in (root / name).parents}
    paths = {source.parent.resolve() / source.name for source in sources}
    paths = {path if path.parent in generated else path.parent for path in paths}
    names = sorted(path.relative_to(root).as_posix() for path in paths if root in path.parents)
    if not names:
        return
    # Not .gitignore, which Git tracks: the names may be readers' ids.
    command = ["git", "rev-parse", "--git-path", "info/exclude"]
    exclude_path = root / subprocess.check_output(command, cwd=root, text=True).strip()
    exclude_path.parent.mkdir(exist_ok=True)
    with exclude_path.open("a", encoding="utf-8") as file:
        file.writelines(["\n", *("/" + re.sub(r"([*?\[\\ ])", r"\\\1", n) + "\n" for n in names)])


def upgrade_project() -> list[str]:
    """Bring the study in the working directory to the installed version, and return messages."""
    if not PINS_DIRECTORY.is_dir():
        raise AskanceError(
            f"{PINS_DIRECTORY} is not here: run this from a study's root. A project with "
            "src/askance runs that copy and needs no upgrade. To move one to this version, run "
            "askance init in a new directory and copy your data, studies and params there"
        )
    # First, so that params that this version rejects leave the study unchanged.
    messages = [f"Added {key} to {PARAMS_PATH}" for key in add_missing_params()]
    messages += migrate_params() + _write_template(Path())
    messages += untrack_files([f"results/*/{name}" for name in _PRIVATE_RESULTS])
    _pin_installation(Path())
    return [*messages, f"The study pins {' from '.join(get_installed_version())}"]


def _write_template(directory: Path) -> list[str]:
    """Write the generated files into `directory`, and return a message for each change.

    A file is replaced or deleted only if it has the hash that the previous call recorded. An edited
    file stays, and its new version is written beside it. An existing `params.yaml` always stays.
    """
    manifest, files, messages = directory / PINS_DIRECTORY / "template.sha256", read_template(), []
    lines = manifest.read_text("utf-8").splitlines() if manifest.is_file() else []
    old_hashes = {line[66:]: line[:64] for line in lines if line[64:66] == "  "}
    new_hashes = {name: sha256(content).hexdigest() for name, content in sorted(files.items())}
    for name in new_hashes | old_hashes:
        path, old, new = directory / name, old_hashes.get(name), new_hashes.get(name)
        current = hash_file(path) if path.is_file() else None
        if new in (old, current) or (current and name == PARAMS_PATH.name):
            continue
        if is_unedited := current == old:
            messages.append(f"{'Updated' if new else 'Deleted'} {name}")
        elif new:
            path = path.with_name(f"{path.name}.{new[:8]}.new")
            messages.append(f"Kept your edits to {name}. Merge the new version from {path}")
        else:
            messages.append(f"Kept your edits to {name}, which askance no longer generates")
        if is_unedited and not new:
            path.unlink()
        elif new and (is_unedited or not path.exists()):
            with atomic_write(path) as temporary:
                temporary.write_bytes(files[name])
    write_text(manifest, "".join(f"{sha}  {name}\n" for name, sha in new_hashes.items()))
    return messages


def _pin_installation(directory: Path) -> None:
    """Pin the study in `directory` to the installed askance, keeping its other requirements."""
    (version, url), path = get_installed_version(), directory / _REQUIREMENTS_PATH
    text = path.read_text("utf-8") if path.is_file() else ""
    text, count = re.subn(r"(?m)^(askance(\[.*?\])? *@ *)\S+", lambda match: match[1] + url, text)
    write_text(path, text if count else f"askance @ {url}\n{text}")
    for name, value in {"version": f"{version} from {url}", **hash_packages()}.items():
        write_text(directory / PINS_DIRECTORY / name, value + "\n")


def track_with_dvc(directory: Path, data_path: Path) -> None:
    """Run `dvc add` on `data_path`, which Git ignores, in `directory`. Warn if that fails."""
    command = [sys.executable, "-m", "dvc", "add", str(data_path)]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
    if process.returncode:
        message = f"DVC cannot track {data_path}, so queued experiments and clones will lack it"
        warnings.warn(f"{message}: {process.stderr.strip().removeprefix('ERROR: ')}", stacklevel=2)
