"""The gain of audio and video over text, and whether the recording format explains it."""

from collections.abc import Container, Iterator, Mapping
from dataclasses import replace
from functools import cache

import pandas as pd

from askance.core.config.evaluation import CompareSettings
from askance.core.registry import CLIP_MODALITIES, GAZE_MODALITIES, RECORDING_FORMAT
from askance.core.system import SystemSpec
from askance.evaluation.bootstrap import Estimate
from askance.evaluation.classification import estimate_macro_f1
from askance.evaluation.comparison import (
    KEY_COLUMNS,
    ComparableRuns,
    Row,
    build_estimate_row,
    pair_by_seed,
)

# Macro-F1 weights all classes equally, so a rare class would dominate a group's score.
MIN_CLASS_SIZE = 10
_COLUMNS = (*KEY_COLUMNS, "against", "group", "items", "value", "low", "high", "seeds", "verdict")


def compare_modalities(
    tasks: ComparableRuns,
    items: pd.DataFrame,
    single_format_corpora: Container[str],
    settings: CompareSettings,
) -> pd.DataFrame:
    """Return the paired gain in macro-F1 of each system that reads clips, overall and by group.

    Args:
        tasks: The out-of-fold predictions, from `group_comparable_runs`.
        items: The `corpus`, `id` and `group` of every item.
        single_format_corpora: The corpora in which the recording format cannot be tested.
        settings: The bootstrap's resample count, seed and confidence level.
    """
    rows = []
    for (corpus, label), runs in tasks:
        groups = items[items["corpus"] == corpus].set_index("id")["group"]
        gains = list(_estimate_gains(runs, groups, settings))
        overall = {(gain["system"], gain["against"]): gain for gain in gains if not gain["group"]}
        for (name, reference), gain in overall.items():
            system = SystemSpec.parse(name)
            if RECORDING_FORMAT in system.modalities or reference != str(get_text_system(system)):
                continue
            # Prefer the format in both arms, since clips can add to the format without beating it.
            direct, nested = get_format_comparisons(system)
            gain_over_format = overall.get(nested) or overall.get(direct)
            # A new group has new formats, which its audio may reveal though its header cannot.
            if corpus in single_format_corpora or system.protocol.held_out == "unseen_group":
                gain_over_format = None
            gain["verdict"] = decide_verdict(gain, gain_over_format)
        rows += [{"corpus": corpus, "label": label} | gain for gain in gains]
    return pd.DataFrame(rows, columns=_COLUMNS)


def decide_verdict(gain_over_text: Row, gain_over_format: Row | None) -> str:
    """Return the verdict on `gain_over_text` and, if the format was tested, `gain_over_format`."""
    if gain_over_text["high"] < 0 and gain_over_text["seeds"] > 1:
        return "worse"
    if gain_over_text["low"] <= 0:
        return "no evidence"
    if gain_over_format and gain_over_format["low"] <= 0:
        return "gain, format may explain it"
    if min(gain["seeds"] for gain in (gain_over_text, gain_over_format) if gain) == 1:
        return "unconfirmed"
    return "gain beyond format" if gain_over_format else "gain, format not ruled out"


def get_text_system(system: SystemSpec) -> SystemSpec:
    """Return `system` without its clips."""
    modalities = () if () in system.spec.variants else ("text",)
    return replace(system, modalities=modalities, paper_audio=False)


def add_recording_format(system: SystemSpec) -> SystemSpec:
    """Return `system` with the recording format as a further input."""
    return replace(system, modalities=(*(system.modalities or ("text",)), RECORDING_FORMAT))


def get_format_comparisons(system: SystemSpec) -> list[tuple[str, str]]:
    """Return `system`, and then `system` with the format, each paired with text and the format."""
    reference = str(add_recording_format(get_text_system(system)))
    return [(str(system), reference), (str(add_recording_format(system)), reference)]


def _get_references(system: SystemSpec) -> list[SystemSpec]:
    """Return the systems that `system` is compared with, whether or not they were run."""
    inputs = set(system.modalities)
    if "text" not in inputs or inputs & set(GAZE_MODALITIES) or system.shuffled_gaze:
        return []
    text = get_text_system(system)
    if not inputs & set(CLIP_MODALITIES):
        return [text] if RECORDING_FORMAT in inputs else []
    return [*([] if RECORDING_FORMAT in inputs else [text]), add_recording_format(text)]


def _estimate_gains(
    runs: Mapping[str, pd.DataFrame], groups: pd.Series, settings: CompareSettings
) -> Iterator[Row]:
    pairs = [
        (system, str(reference))
        for system in runs
        for reference in _get_references(SystemSpec.parse(system))
        if str(reference) in runs
    ]
    if not pairs:
        return
    # Every system of a table has the same rows.
    cases = runs[pairs[0][0]][["item", "gold"]].drop_duplicates()
    subsets: dict[str, pd.DataFrame] = {"": cases}
    if (case_groups := cases["item"].map(groups)).nunique() > 1:
        subsets |= dict(list(cases.groupby(case_groups)))

    @cache
    def estimate_score(system: str, seeds: frozenset[int], group: str) -> Estimate:
        rows = runs[system]
        rows = rows[rows["seed"].isin(seeds) & rows["item"].isin(subsets[group]["item"])]
        return estimate_macro_f1(rows, settings)

    for group, subset in subsets.items():
        class_sizes = subset["gold"].value_counts().reindex(cases["gold"].unique(), fill_value=0)
        for system, reference in pairs:
            row = {"system": system, "against": reference, "group": group}
            row["items"] = subset["item"].nunique()
            if not group or class_sizes.min() >= MIN_CLASS_SIZE:
                seeds = frozenset(pair_by_seed(runs[system], runs[reference])[0]["seed"].unique())
                first, second = (estimate_score(name, seeds, group) for name in (system, reference))
                row |= build_estimate_row("macro_f1", first.subtract(second), settings)
            yield row
