"""The model card: an exported model's data, held-out scores and limits, in Markdown."""

from collections.abc import Iterator
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from askance.core.markdown import format_table
from askance.models.persistence import get_pinned_name


def render_model_card(metadata: dict[str, Any]) -> str:
    """Return the card of the model that `metadata`, the content of `model.json`, describes."""
    rows = [
        [name, *(f"{score[key]:.3f}" for key in ("value", "low", "high"))]
        for name, score in metadata["scores"].items()
    ]
    loader = PackageLoader("askance.inference")
    environment = Environment(loader=loader, undefined=StrictUndefined, trim_blocks=True)
    return environment.get_template("model_card.md.jinja").render(
        model=metadata,
        score_table=format_table(["Metric", "Value", "Low", "High"], rows),
        pretrained_models=dict.fromkeys(_find_pretrained_models(metadata)),
    )


def _find_pretrained_models(metadata: dict[str, Any]) -> Iterator[str]:
    if "revision" in metadata:
        yield get_pinned_name(metadata)
    yield from (*metadata.get("encoders", ()), *metadata.get("judges", ()))
    for key, value in metadata.items():
        if isinstance(value, dict) and key not in ("settings", "estimator"):  # a plugin's own keys
            yield from _find_pretrained_models(value)
