"""The audit of a table or corpus: class balance, label leaks, duplicates and missing data."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from askance.core import tables
from askance.core.config.corpora import TableFormatSettings
from askance.core.errors import AskanceError, format_list
from askance.data.folds import is_constant_by_reader, normalize_text_key
from askance.data.leakage import Leak, find_leaks, find_markup
from askance.data.recording_format import describe_formats, get_clip_streams, get_format_column
from askance.data.tabular.cells import normalize_labels
from askance.data.tabular.reader import TableReader

_DEFAULT_SETTINGS = TableFormatSettings()
_MIN_ON_TEXT_FRACTION = 0.5
_IMBALANCE_RATIO = 3  # of the largest class to the smallest
_MAX_CLASS_COUNT = 1000  # the leak tests need memory for each class and value of a column
_NULL_HINT = (
    "An empty cell and a marker such as NA or null are missing. If a marker is a class, set "
    "-S 'keep_classes=[\"NA\"]'"
)
_GAP_DESCRIPTIONS = {
    "missing_clips": "Items with a missing clip",
    "missing_gaze": "Items with no gaze",
    "misaligned_gaze": "Items whose text lacks a displayed word",
    "gaze_off_text": "Trials with most fixations off the text",
    "test_texts_in_training": "Training items excluded from the given split as test duplicates",
}


@dataclass(frozen=True)
class Audit:
    """The findings of an audit.

    Attributes:
        classes: For each label, the size of each class.
        leaks: For each label, the columns that leak it, by descending macro-F1.
        duplicates: For each text that occurs more than once, its items.
        contradictions: The groups in `duplicates` whose labels differ.
        gaps: For each kind of missing or inconsistent data, the affected items or trials.
        unlabelled: For each label of a user's table, the count of rows that lack it.
    """

    classes: dict[str, dict[str, int]]
    leaks: dict[str, list[Leak]]
    duplicates: list[list[str]]
    contradictions: list[list[str]]
    gaps: dict[str, list[str]] = field(default_factory=dict)
    unlabelled: dict[str, int] = field(default_factory=dict)

    def build_summary(self, label: str) -> dict[str, Any]:
        """Return the findings for `label` as a JSON-serializable dictionary."""
        return {
            "duplicate_texts": len(self.duplicates),
            "leaks": list(map(asdict, self.leaks[label])),
            "classes": self.classes[label],
            "unlabelled": self.unlabelled.get(label, 0),
            "duplicates": self.duplicates,
            "contradictions": self.contradictions,
            **self.gaps,
        }

    def format_findings(self) -> Iterator[tuple[bool, str]]:
        """Yield `(is_warning, sentence)` for each finding."""
        for label, counts in self.classes.items():
            sizes = counts.values()
            imbalanced = max(sizes, default=0) >= _IMBALANCE_RATIO * min(sizes, default=1)
            classes = format_list((f"{name} ({count})" for name, count in counts.items()), 12)
            warning = " They are imbalanced." * imbalanced
            yield imbalanced, f"The classes of {label} are {classes}.{warning}"
            if count := self.unlabelled.get(label):
                yield True, f"Rows that are left out for lack of {label}: {count}. {_NULL_HINT}."
            for leak in self.leaks[label]:
                evidence = f"by its {leak.by} (macro-F1 {leak.macro_f1:.1f} alone): {leak.example}"
                yield True, f'Column "{leak.column}" leaks label {label} {evidence}.'
            if not self.leaks[label]:
                yield False, f"No column leaks label {label}."
        for groups, description in (
            (self.duplicates, "Duplicate texts, whose copies are assigned to the same fold"),
            (self.contradictions, "Duplicate texts with different labels"),
        ):
            if groups:
                examples = format_list((" = ".join(ids[:4]) for ids in groups), 3)
                yield True, f"{description}: {len(groups)} ({examples})."
        for name, items in self.gaps.items():
            if items:
                yield True, f"{_GAP_DESCRIPTIONS[name]}: {len(items)} ({format_list(items)})."


def audit_file(
    path: Path, text: str, label: str, settings: TableFormatSettings = _DEFAULT_SETTINGS
) -> Audit:
    """Audit the labelled rows of the table `path`, whose columns `text` and `label` are named.

    Findings identify items by their row numbers.
    `settings` supplies `encoding`, `sheet` and `keep_classes`.
    """
    reader = TableReader.open(path, [text, label], settings.encoding, sheet=settings.sheet)
    text, label = reader.require_column(text), reader.require_column(label)
    cells = reader.read(used=[text, label])
    labels = normalize_labels(cells[label], settings.keep_classes).dropna()
    unlabelled = {label: len(cells) - len(labels)}
    if (class_count := labels.nunique()) < 2:
        problem = f"column {label} has fewer than two classes; got {class_count}"
        hint = f". {_NULL_HINT}" if unlabelled[label] else ""
        raise AskanceError(f"{path}: {problem}. Select another column{hint}")
    cells[label] = labels
    cells = cells.loc[labels.index].rename("row {}".format)
    audit = _audit_table(cells[text], cells[[label]], cells.drop(columns=[text, label]))
    return replace(audit, unlabelled=unlabelled)


def _audit_table(texts: pd.Series, labels: pd.DataFrame, columns: pd.DataFrame) -> Audit:
    """`texts`, `labels` and `columns` have one index, which identifies items in the findings."""
    for name in labels:
        _validate_class_count(name, labels[name])
    keys = texts.map(normalize_text_key)
    columns = columns.assign(**{f"markup in {texts.name}": find_markup(texts)})
    repeated = keys[keys.duplicated(keep=False) & (texts != "")]
    groups = repeated.groupby(repeated, sort=False).groups
    duplicates = {key: list(map(str, ids)) for key, ids in groups.items()}
    has_conflict = (labels.loc[repeated.index].groupby(repeated).nunique() > 1).any(axis=1)
    return Audit(
        {name: labels[name].value_counts().sort_index().to_dict() for name in labels},
        {name: find_leaks(columns, labels[name], keys) for name in labels},
        list(duplicates.values()),
        [ids for key, ids in duplicates.items() if has_conflict[key]],
    )


def _validate_class_count(label: str, classes: pd.Series) -> None:
    if (count := classes.nunique()) > _MAX_CLASS_COUNT:
        raise AskanceError(
            f"label {label} has {count:,} classes, and the limit is {_MAX_CLASS_COUNT:,}. "
            "Select another column or, if it is a score, add a column that bins it"
        )


def audit_corpus(
    items: pd.DataFrame,
    columns: pd.DataFrame,
    fixations: pd.DataFrame,
    reported: pd.DataFrame,
    mismatches: pd.DataFrame,
) -> Audit:
    """Audit every label of a corpus, and the completeness of its clips and gaze.

    `items`, `fixations`, `reported` and `mismatches` are the tables of a `Corpus`. `columns` has
    one row for each item, in order. If it has no columns, `speaker` and `group` are tested.
    """
    items = items.set_index("id")
    columns = columns.set_axis(items.index) if len(columns.columns) else items[["speaker", "group"]]
    gaze_ids = pd.concat([fixations["item"], reported.dropna(subset="reader")["item"]]).unique()
    masks = {"gaze": items.index.to_series().isin(gaze_ids)}
    masks |= {f"{stream} clip": items[name].notna() for stream, name in tables.CLIP_COLUMNS.items()}
    present = pd.DataFrame({name: mask for name, mask in masks.items() if mask.any()}, items.index)
    label_columns = {
        name: items[tables.LABEL_PREFIX + name] for name in tables.get_label_names(items)
    }
    labels = pd.DataFrame(label_columns, items.index)
    indicators = present.map(lambda is_present: "yes" if is_present else "").add_prefix("the ")
    audit = _audit_table(items["text"], labels, columns.assign(**indicators))
    for label in set(labels) & set(tables.get_label_names(items, tables.RESPONSES_PREFIX)):
        responses = tables.get_responses(items.reset_index(), label)
        _validate_class_count(label, responses["answer"])
        audit.classes[label] = responses["answer"].value_counts().sort_index().to_dict()
        trial_keys = pd.Series(range(len(responses)))
        if not is_constant_by_reader(responses["reader"], responses["answer"]):
            audit.leaks[label] += find_leaks(responses[["reader"]], responses["answer"], trial_keys)

    keys = items["text"].map(normalize_text_key)
    for label, leaks in audit.leaks.items():
        leaks += _find_format_leaks(items, labels[label], keys)
        leaks.sort(key=lambda leak: -leak.macro_f1)
    on_text = fixations["word"].notna().groupby([fixations["item"], fixations["reader"]]).mean()
    off_text_trials = on_text.index[on_text < _MIN_ON_TEXT_FRACTION]
    first_mismatches = mismatches.drop_duplicates("item")[["item", "shown"]].to_numpy()
    has_test_text = keys.isin(keys[items["split"] == "test"])
    audit.gaps.update(
        missing_clips=items.index[~present.filter(like="clip").all(axis=1)].tolist(),
        missing_gaze=items.index[~present.filter(["gaze"]).all(axis=1)].tolist(),
        misaligned_gaze=[f"{item} {word!r}" for item, word in first_mismatches],
        gaze_off_text=[f"{item} by {reader}" for item, reader in off_text_trials],
        test_texts_in_training=items.index[has_test_text & (items["split"] == "train")].tolist(),
    )
    return audit


def _find_format_leaks(items: pd.DataFrame, labels: pd.Series, keys: pd.Series) -> list[Leak]:
    """Test only the items that have a clip, since a clip's absence is a separate column."""
    leaks = []
    for stream in get_clip_streams(items):
        formats = describe_formats(items, stream)
        formats["duration_s"] = items[get_format_column(stream, "duration_s")].round(2)
        has_clip = items[tables.CLIP_COLUMNS[stream]].notna()
        columns = formats[has_clip].add_prefix(f"the {stream} clip's ")
        leaks += find_leaks(columns, labels[has_clip], keys[has_clip], ("value", "size"))
    return leaks
