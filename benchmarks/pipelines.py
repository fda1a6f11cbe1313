"""askance's pipelines on tables in memory."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from askance.core.config.params import Params
from askance.core.runtime import Runtime
from askance.data.memory_store import MemoryStore
from askance.data.task import Task
from askance.models.factory import PipelineFactory


def build_factory(
    task: Task, tables: Mapping[str, pd.DataFrame], runtime: Runtime, **sections: Any
) -> PipelineFactory:
    """Return a factory for `task` on `runtime`, with `tables` by name and the params `sections`."""
    params = Params(study="benchmark", corpora={}, **sections)
    return PipelineFactory(params, MemoryStore().add_tables(task.corpus, tables), task, runtime)
