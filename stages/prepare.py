from askance.core import tables
from askance.core.config.params import Params
from askance.core.paths import get_fetched_directory, get_table_path
from askance.core.stage import Metrics
from askance.data.corpora.formats import get_format
from askance.data.corpora.prepare import prepare_corpus


def main(params: Params, name: str) -> Metrics:
    """Read the corpus `name` into tables, by `params`."""
    entry = params.corpora[name]
    corpus = prepare_corpus(entry, get_fetched_directory(name))
    items, fixations = corpus.items, corpus.fixations
    # Now, and not after hours of extraction.
    for experiment in params.experiments.get_label_experiments():
        if experiment.corpus == name:
            tables.validate_label(items, name, experiment.label)
    corpus_format = get_format(entry)
    metadata = {
        "citation": corpus_format.citation,
        "caveats": corpus_format.caveats,
        "class_words": corpus_format.class_names,
        "removed": corpus.removed,
    }
    tables.write_table(get_table_path(name, "items"), items, tables.ITEMS, metadata)
    tables.write_table(get_table_path(name, "fixations"), fixations, tables.FIXATIONS)
    tables.write_table(get_table_path(name, "misfits"), corpus.mismatches, tables.MISMATCHES)
    columns = corpus.columns.reindex(items["id"]).reset_index(drop=True)
    tables.write_table(get_table_path(name, "columns"), columns)
    tables.write_table(get_table_path(name, "reported"), corpus.reported, tables.TRIALS)
    return {
        "items": len(items),
        "classes": {
            label: tables.get_responses(items, label)["answer"]
            .value_counts()
            .sort_index()
            .to_dict()
            for label in tables.get_label_names(items)
        },
        "context_turns": int(items["context"].map(len).sum()),
        **{f"{column}s": int(items[column].count()) for column in tables.CLIP_COLUMNS.values()},
        "readers": fixations["reader"].nunique(),
        "fixations": len(fixations),
        "fixations_off_text": int(fixations["word"].isna().sum()),
        **({"removed": corpus.removed} if corpus.removed else {}),
    }
