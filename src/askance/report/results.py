"""The outputs of a study's finished stages, and the result tables computed from them."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from askance.core.config.params import Params
from askance.core.paths import get_output_path
from askance.core.tables import (
    EPOCHS,
    GAZE_PREDICTIONS,
    LABEL_PREDICTIONS,
    SCANPATH_TOTALS,
    read_metadata,
    read_table,
)
from askance.evaluation.comparison import (
    CURVE_COLUMNS,
    KEY_COLUMNS,
    ComparableRuns,
    compare_systems,
    group_comparable_runs,
)
from askance.evaluation.error_analysis import (
    compute_gain_by_reader_count,
    count_errors,
    find_changed_items,
)
from askance.evaluation.modalities import compare_modalities

_CLASSIFIER_STAGES = ("probe", "fusion", "plm_as", "best", "transfer", "classical", "custom")
_GAZE_STAGES = ("gaze_predictor", "predictors")
_CORPUS_STAGES = ("audit", "describe", "gaze_predictor", "generator")
_TRAINING_STAGES = (*_CLASSIFIER_STAGES, *_GAZE_STAGES, "generator")


@dataclass(frozen=True)
class StudyResults:
    """The results of the study in `params`, without its missing or outdated `pending_stages`."""

    params: Params
    pending_stages: Collection[str] = ()

    @cached_property
    def label_predictions(self) -> pd.DataFrame:
        """The out-of-fold predictions of every classifier."""
        tables = self._read_tables(_CLASSIFIER_STAGES, "predictions", LABEL_PREDICTIONS)
        # Every experiment runs the baselines of its own tables, which others may share.
        return tables.drop_duplicates([*KEY_COLUMNS, "seed", "fold", "item", "reader"])

    @cached_property
    def gaze_predictions(self) -> pd.DataFrame:
        """The out-of-fold predictions of every gaze predictor."""
        tables = self._read_tables(_GAZE_STAGES, "predictions", GAZE_PREDICTIONS)
        return tables.drop_duplicates(["corpus", "system", "seed", "measure", "item"])

    @cached_property
    def comparable_runs(self) -> ComparableRuns:
        """`label_predictions`, grouped by corpus, label and protocol."""
        return group_comparable_runs(self.label_predictions)

    @cached_property
    def changed_items(self) -> pd.DataFrame:
        """Each item's accuracy with gaze and without."""
        return find_changed_items(self.comparable_runs)

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The result tables, by file name without `.csv`. None contains a corpus's text."""
        settings = self.params.compare
        epochs = self._read_tables(_CLASSIFIER_STAGES, "epochs", EPOCHS)
        by_epoch = epochs.dropna(subset="training_loss").groupby(
            [*KEY_COLUMNS, "epoch"], sort=False, as_index=False
        )
        by_gold = self.label_predictions.groupby([*KEY_COLUMNS, "gold"])["predicted"]
        confusion = by_gold.value_counts(normalize=True).sort_index().rename("share")
        search = epochs.loc[epochs["chosen"] != "", [*KEY_COLUMNS, "seed", "fold", "chosen"]]
        scanpaths = self._read_tables(["generator"], "predictions", SCANPATH_TOTALS)
        tasks, items = self.comparable_runs, self.read_description("items")
        return compare_systems(tasks, self.gaze_predictions, scanpaths, settings) | {
            "modalities": compare_modalities(tasks, items, self.single_format_corpora, settings),
            "readers": compute_gain_by_reader_count(tasks, settings),
            "gain_curves": self._read_tables(["probe"], "gain_curves", CURVE_COLUMNS),
            "errors": count_errors(self.changed_items, items),
            "t_tests": self.read_description("t_tests"),
            "confusion": confusion.reset_index(),
            "curves": by_epoch[["training_loss", "validation_loss"]].mean(),
            "search": search.drop_duplicates(),
        }

    @cached_property
    def corpora(self) -> dict[str, dict[str, Any]]:
        """Each corpus's citation, caveats and inter-reader agreement."""
        return {
            key: read_metadata(get_output_path(self.params.study, stage, key, "items"))
            for stage, key in self._list_finished(["describe"])
        }

    @property
    def single_format_corpora(self) -> list[str]:
        """The corpora whose clips all have one resolution, frame rate and sample rate."""
        corpora = self.corpora
        return [name for name in corpora if corpora[name].get("recording_format_count") == 1]

    @cached_property
    def training_metadata(self) -> dict[str, dict[str, Any]]:
        """The encoders and hardware of each training stage."""
        study = self.params.study
        return {
            f"{stage}@{key}": read_metadata(get_output_path(study, stage, key, "predictions"))
            for stage, key in self._list_finished(_TRAINING_STAGES)
        }

    @property
    def pending_outputs(self) -> list[str]:
        """The `pending_stages` whose outputs the report would include."""
        stages = ("audit", *_TRAINING_STAGES)
        return [name for name in self.pending_stages if name.partition("@")[0] in stages]

    @property
    def audit(self) -> pd.DataFrame:
        """The sentences of every corpus's audit."""
        return self._read_tables(["audit"], "sentences", ["corpus"])

    def read_description(self, name: str) -> pd.DataFrame:
        """Return the `describe` stage's table `name`, concatenated over corpora."""
        return self._read_tables(["describe"], name, ["corpus"])

    def _read_tables(
        self, stages: Iterable[str], name: str, columns: Iterable[str]
    ) -> pd.DataFrame:
        study = self.params.study
        paths = [get_output_path(study, *stage, name) for stage in self._list_finished(stages)]
        tables = [read_table(path) for path in paths] or [pd.DataFrame(columns=[*columns])]
        # An empty table would change the dtypes of the result.
        return pd.concat([table for table in tables if len(table)] or tables, ignore_index=True)

    def _list_finished(self, stages: Iterable[str]) -> Iterator[tuple[str, str]]:
        corpora, experiments = self.params.corpora, self.params.experiments
        for stage in stages:
            for key in corpora if stage in _CORPUS_STAGES else getattr(experiments, stage):
                if f"{stage}@{key}" not in self.pending_stages:
                    yield stage, key
