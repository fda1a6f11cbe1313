"""`askance cache`, `askance mend` and `askance upgrade`: maintaining a project."""

from collections import Counter
from contextlib import suppress
from typing import Annotated

from typer import Option, Typer, echo

app = Typer()


@app.command("cache")
def manage_cache(
    clear: Annotated[bool, Option("--clear", help="Delete all but the downloads.")] = False,
) -> None:
    """Show the size of the cache of features and fits, or clear it."""
    from tqdm import tqdm

    from askance.core.cache import get_cache_root, list_cached_files

    counts, sizes = Counter[str](), Counter[str]()
    for file in list_cached_files():
        with suppress(FileNotFoundError):  # a running stage may delete a file
            kind = file.parent.relative_to(get_cache_root()).as_posix()
            sizes[kind] += file.stat().st_size
            counts[kind] += 1
            if clear:
                file.unlink()
    for kind, size in sizes.most_common():
        echo(f"{tqdm.format_sizeof(size, 'B'):>8} {counts[kind]:>8,} {kind}")
    total = f"{tqdm.format_sizeof(sizes.total(), 'B')} in {counts.total():,} entries"
    echo(f"{'Deleted' if clear else 'There are'} {total}, in {get_cache_root()}")


@app.command("mend")
def repair_lock_file() -> None:
    """Repair dvc.lock, if a kill or a full disk has truncated it."""
    from askance.project.lock_repair import repair_dvc_files

    for path in repair_dvc_files():
        echo(f"{path} was truncated, and is repaired.")


@app.command("upgrade")
def upgrade_study() -> None:
    """Pin this study to the installed askance, and update the generated files, keeping edits."""
    from askance.project.template import upgrade_project

    echo("\n".join(upgrade_project()))
