"""Tables of scanpaths joined to the item texts: all trials, or examples for the report."""

import pandas as pd

from askance.core.tables import LABEL_PREFIX, get_label_names

_MAX_CLASSES, _MAX_WORDS = 4, 30
_COLUMNS = ["about", "item", "reader", "words", "path", "durations_ms"]


def build_scanpath_table(items: pd.DataFrame, fixations: pd.DataFrame) -> pd.DataFrame:
    """Return one row per trial in `fixations` that has a fixated word, in the order of `items`.

    `path` holds word indices and `durations_ms` their durations. No label column is included.
    """
    on_text = fixations.dropna(subset="word").astype({"word": int})
    trials = on_text.groupby(["item", "reader"], sort=False).indices
    table = pd.DataFrame(list(trials), columns=["item", "reader"], dtype="str")
    for name, column in {"path": "word", "durations_ms": "duration_ms"}.items():
        values = on_text[column].to_numpy()
        table[name] = [values[rows] for rows in trials.values()]
    texts = items.filter(["id", "text", "words", "fold", "part"]).rename(columns={"id": "item"})
    return texts.merge(table, on="item")


def select_typical_scanpaths(items: pd.DataFrame, fixations: pd.DataFrame) -> pd.DataFrame:
    """Return one scanpath from `fixations` per class of the first label of `items`.

    It is the trial with the median fixation count among the short texts. The `about` column holds
    the label and class.
    """
    labels, lengths = get_label_names(items), items["words"].map(len)
    caption = f"{labels[0]} " + items[LABEL_PREFIX + labels[0]] if labels else "no label"
    is_short = lengths <= max(_MAX_WORDS, lengths.min())
    texts = items[["id", "words"]].assign(caption=caption)[is_short]
    by_trial = fixations.dropna(subset="word").groupby(["item", "reader"], as_index=False)
    trials, examples = by_trial.size().merge(texts, left_on="item", right_on="id"), []
    for caption, class_trials in list(trials.groupby("caption"))[:_MAX_CLASSES]:
        trial = class_trials.sort_values("size", kind="stable").iloc[len(class_trials) // 2]
        rows = by_trial.get_group((trial["item"], trial["reader"]))
        scanpath = (rows["word"].tolist(), rows["duration_ms"].tolist())
        examples.append((caption, trial["item"], trial["reader"], trial["words"], *scanpath))
    return pd.DataFrame(examples, columns=_COLUMNS)
