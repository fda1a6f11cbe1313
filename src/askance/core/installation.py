"""The installed version of askance, and the version that a study pins."""

import hashlib
import json
from importlib.metadata import distributions
from pathlib import Path
from urllib.parse import urlsplit

from askance.core.errors import AskanceError
from askance.core.files import hash_file

LIBRARY_DIRECTORY = Path(__file__).parents[1]
PINS_DIRECTORY = Path(".askance")


def hash_packages() -> dict[str, str]:
    """Return the SHA-256 of each installed subpackage's file names and contents, by its name."""
    hashes = {}
    for package in sorted(file.parent for file in LIBRARY_DIRECTORY.glob("*/__init__.py")):
        lines = sorted(
            f"{file.relative_to(package).as_posix()} {hash_file(file)}\n"
            for file in package.rglob("[!.]*")
            if file.is_file() and file.parent.name != "__pycache__"
        )
        hashes[package.name] = hashlib.sha256("".join(lines).encode()).hexdigest()
    return hashes


def get_installed_version() -> tuple[str, str]:
    """Return the imported library's version, and a URL from which pip can install it again.

    The URL holds no credentials. If the installer recorded no origin, it is a placeholder path:
    askance is not on PyPI, so pip must never look up the bare name.
    """
    search_path = [str(LIBRARY_DIRECTORY.parent)]
    if not (installed := next(iter(distributions(name="askance", path=search_path)), None)):
        return "a checkout", LIBRARY_DIRECTORY.parents[1].as_uri()
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    parts = urlsplit(origin.get("url", "file:///path/to/askance.whl"))
    user, _, host = parts.netloc.rpartition("@")
    # SSH hosts need the user `git`. Any other user, and a query, may hold a token.
    url = f"{parts.scheme}://{'git@' if user == 'git' else ''}{host}{parts.path}"
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    fields = origin.get("archive_info", {}).get("hashes", {}) | origin
    options = [f"{key}={fields[key]}" for key in ("sha256", "subdirectory") if key in fields]
    return installed.version, f"{url}#{'&'.join(options)}".removesuffix("#")


def validate_installation() -> None:
    """Raise if the study in the working directory pins other code than is installed.

    A checkout, or a study with a copy of the library, has no `.askance` and pins nothing.
    """
    if not PINS_DIRECTORY.is_dir():
        return
    pins = {file.name: file.read_bytes().strip() for file in PINS_DIRECTORY.glob("[!.]*")}
    if changed := [name for name, sha in hash_packages().items() if pins.get(name) != sha.encode()]:
        raise AskanceError(
            f"the installed askance differs from this study's pin, in: {', '.join(changed)}\n"
            f"  pinned:    {pins.get('version', b'unknown').decode()}\n"
            f"  installed: {' from '.join(get_installed_version())}\n"
            "To restore the pin: pip install --force-reinstall --no-deps -r requirements.txt\n"
            "To pin the installed version, and outdate the affected stages: askance upgrade"
        )
