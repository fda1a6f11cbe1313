from askance.core.config.params import Params
from askance.core.paths import get_table_path
from askance.core.process import configure_runtime
from askance.core.stage import Metrics
from askance.core.tables import read_table, write_features
from askance.features.text import TextEncoder


def main(params: Params, corpus: str) -> Metrics:
    """Extract the text features of `corpus`, by `params`."""
    items = read_table(get_table_path(corpus, "items"))
    encoder = TextEncoder(params.text, configure_runtime(params.device, params.precision))
    rows, features = encoder.encode_items(items, f"{corpus} text")
    write_features(get_table_path(corpus, "text"), rows, features)
    size, has_context = features.vectors.shape[1], len(rows) > len(items)
    return {"texts": len(rows), "context": has_context, "size": size, **features.metadata}
