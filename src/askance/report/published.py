"""The scores published in the two papers, under askance's system names."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import pandas as pd

from askance.core.system import EvaluationProtocol, SystemSpec
from askance.evaluation.comparison import Row


@cache
def load_published_figures() -> pd.DataFrame:
    """Return the rows of `published.csv`, with every column as a string."""
    return pd.read_csv(Path(__file__).with_name("published.csv"), dtype=str)


def normalize_system_name(label: str, name: str) -> str:
    """Return one name for all variants of system `name` that share a published score on `label`."""
    if label == "gaze":
        return name
    system = SystemSpec.parse(name)
    subset, held_out = system.protocol.subset, system.protocol.held_out
    # D1 is every item, so without gaze it changes nothing.
    subset = None if subset == "d1" and not system.uses_gaze else subset
    protocol = EvaluationProtocol(subset, None if held_out == "split" else held_out)
    return str(replace(system, authors=False, paper_audio=False, protocol=protocol))


def get_published_score(score: Row) -> str:
    """Return the published value for the corpus, label, system and metric of `score`, or ""."""
    return _index_published_scores().get(_get_key(score), "")


@cache
def _index_published_scores() -> dict[tuple[str, ...], str]:
    """Return the scores by key. If two tables list a system, the first takes precedence."""
    rows = load_published_figures().to_dict("records")
    return {_get_key(row): row["published"] for row in reversed(rows)}


def _get_key(row: Row) -> tuple[str, ...]:
    system = normalize_system_name(row["label"], row["system"])
    return row["corpus"], row["label"], row["metric"], system
