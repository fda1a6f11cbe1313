"""DVC does not write its lock files atomically, so a kill or a full disk can truncate them."""

import json
import re
from pathlib import Path

from dvc.schema import COMPILED_LOCKFILE_SCHEMA
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from voluptuous import Invalid

from askance.core.errors import AskanceError
from askance.core.files import atomic_write

_LOCK, _RWLOCK = Path("dvc.lock"), Path(".dvc/tmp/rwlock")


def repair_dvc_files() -> list[Path]:
    """Repair truncated lock files, and return their paths. Stages that lose their entry rerun."""
    if not Path("dvc.yaml").is_file():
        raise AskanceError("dvc.yaml is not here: run this from the project's root")
    repaired = []
    if _RWLOCK.is_file():
        try:
            json.loads(_RWLOCK.read_bytes())
        except ValueError:
            _RWLOCK.unlink()
            repaired.append(_RWLOCK)
    if _LOCK.is_file() and not _is_valid_lock(content := _LOCK.read_bytes()):
        if b"\n<<<<<<<" in b"\n" + content:
            raise AskanceError(f"{_LOCK} is in the middle of a merge. Resolve it, or delete it")
        offsets = [stage.start() for stage in re.finditer(rb"(?m)^  [^ \n]", content)]
        if len(offsets) < 2 and content.startswith(b"schema"[: len(content)]):
            _LOCK.unlink()
        elif offsets and _is_valid_lock(content[: offsets[-1]]):
            with atomic_write(_LOCK) as temporary:
                temporary.write_bytes(content[: offsets[-1]])
        else:
            raise AskanceError(f"{_LOCK} is corrupt, not just truncated. Delete it")
        repaired.append(_LOCK)
    return repaired


def _is_valid_lock(content: bytes) -> bool:
    try:
        COMPILED_LOCKFILE_SCHEMA(YAML(typ="safe").load(content))
    except (YAMLError, Invalid):
        return False
    return True
