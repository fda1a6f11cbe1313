"""A benchmark's own folds, which give each trial a role in each fold."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from askance.core.errors import AskanceError
from askance.core.tables import TRIAL_FOLDS, nest_rows
from askance.data.corpora.corpus import Corpus, raise_if_any
from askance.data.tabular.cells import match_values, parse_numbers
from askance.data.tabular.reader import read_user_table

_COLUMNS = ("item", "reader", "fold", "regime")


def read_trial_folds(path: Path, corpus: Corpus, encoding: str | None) -> Corpus:
    """Return `corpus` with the folds in the table at `path`, whose `encoding` may be None."""
    rows, trials = read_user_table(path, _COLUMNS, encoding), corpus.trials
    rows["fold"] = parse_numbers(rows["fold"], path, integer=True)
    raise_if_any(rows.index[~(rows["fold"] >= 0)], f"{path} needs a fold of 0 or more in the rows")
    # An excluded reader or item may have rows, so only a trial without a row is an error.
    rows["item"] = match_values(rows["item"], corpus.items["id"])
    rows["reader"] = match_values(rows["reader"], trials["reader"].unique())
    unlisted = trials[
        trials.merge(rows.drop_duplicates(["item", "reader"]), "left")["fold"].isna().array
    ]
    raise_if_any(
        unlisted["reader"] + " on " + unlisted["item"],
        f"{path} must list every trial, with the regime `unused` to omit it. It lacks",
    )
    return assign_trial_folds(corpus, rows.dropna(subset=["item", "reader"]))


def assign_trial_folds(corpus: Corpus, rows: pd.DataFrame) -> Corpus:
    """Return `corpus` with the folds in `rows`: `item`, `reader`, `fold` and `regime`."""
    rows = rows[list(_COLUMNS)].astype({"fold": int}).assign(regime=rows["regime"].str.lower())
    regimes = rows["regime"]
    problem = "a regime must start with train, test, val, dev or unused; got"
    raise_if_any(map(repr, regimes[~regimes.str.match("train|test|val|dev|unused")]), problem)
    rows = rows.drop_duplicates()
    repeated = rows[rows.duplicated(["item", "reader", "fold"])]
    problem = "these trials have two regimes in one fold"
    raise_if_any(repeated["reader"] + " on " + repeated["item"], problem)
    for fold, fold_regimes in rows.groupby("fold")["regime"]:
        for role in ("train", "test"):
            if not fold_regimes.str.startswith(role).any():
                raise AskanceError(f"fold {fold} has no trial whose regime starts with {role}")
    items = corpus.items.assign(**{TRIAL_FOLDS: nest_rows(corpus.items, rows)})
    return replace(corpus, items=items)
