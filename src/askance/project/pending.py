"""Querying DVC for the stages that have yet to run."""

from dvc.exceptions import DvcException
from dvc.repo import Repo
from networkx import ancestors

from askance.core.errors import AskanceError


def list_pending_stages() -> list[str]:
    """Return the names of the missing or outdated stages, and of all stages downstream."""
    try:
        with Repo() as repo:
            changed, graph = repo.status(), repo.index.graph
    except DvcException as error:
        raise AskanceError(f"dvc status: {error}\nAfter a crash, run: askance mend") from None
    stale = {stage for stage in graph if stage.addressing in changed}
    # An edge leads from a stage to what it depends on.
    stale = stale.union(*(ancestors(graph, stage) for stage in stale))
    return sorted(stage.addressing for stage in stale)
