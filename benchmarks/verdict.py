"""How often the verdict is right, in simulated studies whose truth is known."""

import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.special import expit
from scipy.stats import norm

from askance.core.config.corpora import CorpusEntry
from askance.core.config.evaluation import CompareSettings
from askance.core.config.features import DEFAULT_ENCODER, TextSettings
from askance.core.config.params import Params
from askance.core.markdown import format_table
from askance.core.progress import show_progress
from askance.core.runtime import Runtime
from askance.core.system import SystemSpec
from askance.core.tables import assign_responses
from askance.data.corpora.corpus import Corpus
from askance.data.corpora.etsa2 import read_etsa2
from askance.data.corpora.user_tables import read_user_corpus
from askance.data.measures.trial import select_trial_measures
from askance.evaluation.classification import estimate_scores
from askance.project.entries import NAME
from askance.project.standalone import DEFAULT_SYSTEM, build_store, evaluate_corpus

STUDY_COUNT = 200
_SAMPLE = Path(__file__).parents[1] / "data/sample/read"
_PARAMS = Params(
    study=NAME, corpora={NAME: CorpusEntry(format="tables", folder=".", gaze_from=NAME)}
)
_COVERED = "covered"
Study = tuple[pd.DataFrame, pd.DataFrame]  # items with a label, and trials


@dataclass(frozen=True)
class Material:
    """The `items` with their text `vector`, and the `trials`, that studies are drawn from."""

    description: str
    items: pd.DataFrame
    trials: pd.DataFrame

    def sample_study(
        self, rng: np.random.Generator, item_count: int, reader_count: int = 7
    ) -> Study:
        """Return `item_count` items with a random label, and `reader_count` readers' trials."""
        items = self.items.sample(min(item_count, len(self.items)), random_state=rng)
        items["label:y"] = rng.permutation(np.resize(["a", "b"], len(items)))
        readers = rng.permutation(sorted(set(self.trials["reader"])))[:reader_count]
        trials = self.trials[
            self.trials["item"].isin(items["id"]) & self.trials["reader"].isin(readers)
        ]
        return items[items["id"].isin(trials["item"])], trials


def load_material(data_directory: Path | None, encoder: str = DEFAULT_ENCODER) -> Material:
    """Return ETSA-II from `data_directory`, or else the sample, with the vectors of `encoder`."""
    from askance.features.text import TextEncoder

    corpus = (
        read_etsa2(data_directory / "corpora/etsa2")
        if data_directory
        else read_user_corpus(_SAMPLE)
    )
    items = corpus.items[["id", "text", "words"]].assign(context=[[]] * len(corpus.items))
    text_encoder = TextEncoder(TextSettings(encoder=encoder), Runtime.select("cpu", "fp32"))
    vectors = text_encoder.encode_items(items, "text")[1].vectors
    trials = select_trial_measures(corpus.items, corpus.fixations, corpus.reported)
    description = "ETSA-II's texts and gaze" if data_directory else "the synthetic sample"
    return Material(description, items.assign(vector=list(vectors)), trials)


def _scale_durations(trials: pd.DataFrame, factors: Any) -> pd.DataFrame:
    """Return the measures of `trials` with each fixation `factors` times as long."""
    return trials.assign(**trials.filter(like="_ms").mul(factors, axis=0))


def _is_second_class(items: pd.DataFrame, trials: pd.DataFrame) -> pd.Series:
    return trials["item"].isin(items["id"][items["label:y"] == "b"])


def _draw_no_effect(material: Material, rng: np.random.Generator) -> Study:
    return material.sample_study(rng, 231)


def _draw_length_label(material: Material, rng: np.random.Generator) -> Study:
    items, trials = material.sample_study(rng, 72)
    lengths = items["words"].map(len)
    scores = lengths + rng.normal(0, lengths.std() / 2, len(items))
    return items.assign(**{"label:y": np.where(scores > scores.median(), "b", "a")}), trials


def _draw_copies(material: Material, rng: np.random.Generator) -> Study:
    """The copies also share their gaze, which is the worst case."""
    items, trials = material.sample_study(rng, 60)
    copies = [f"_{index}" for index in range(4)]
    items = pd.concat(items.assign(id=items["id"] + suffix) for suffix in copies)
    return items, pd.concat(trials.assign(item=trials["item"] + suffix) for suffix in copies)


def _draw_reader_label(material: Material, rng: np.random.Generator) -> Study:
    """Each of 20 readers has a share of one recorded reader's trials, and a speed of their own."""
    items, trials = material.sample_study(rng, 60, 5)
    shares = rng.permutation(len(trials)) % 4
    readers = pd.factorize(trials["reader"])[0] * 4 + shares
    trials = _scale_durations(trials, rng.lognormal(0, 0.15, 20)[readers])
    trials = trials.assign(reader=readers.astype(str))
    responses = trials.assign(answer=rng.permutation(np.resize(["a", "b"], 20))[readers])
    return assign_responses(items, "y", responses), trials


def _draw_varying_effects(material: Material, rng: np.random.Generator) -> Study:
    items, trials = material.sample_study(rng, 231, 3)
    effects = rng.normal(0, 0.12, 3)[pd.factorize(trials["reader"])[0]]
    return items, _scale_durations(trials, np.exp(effects * _is_second_class(items, trials)))


def _draw_longer_fixations(material: Material, rng: np.random.Generator) -> Study:
    items, trials = material.sample_study(rng, 231)
    return items, _scale_durations(trials, 1 + 0.12 * _is_second_class(items, trials))


def _draw_few_items(material: Material, rng: np.random.Generator) -> Study:
    return material.sample_study(rng, 24)


@dataclass(frozen=True)
class Scenario:
    """Studies from `draw` for `system`, whose fraction of `outcome` must be within `limits`."""

    title: str
    draw: Callable[[Material, np.random.Generator], Study] | None
    system: str = DEFAULT_SYSTEM
    outcome: str = "helps"
    limits: tuple[float, float] = (0, 0.05)


SCENARIOS = {
    "no_effect": Scenario("No effect, 231 items", _draw_no_effect),
    "few_items": Scenario("No effect, 24 items", _draw_few_items),
    "length": Scenario("A label drawn from length, 72 items", _draw_length_label),
    "copies": Scenario("No effect, four copies of 60 texts", _draw_copies),
    "reader_label": Scenario("A random label of 20 readers", _draw_reader_label),
    "varying_effects": Scenario(
        "Three readers whose effects average zero",
        _draw_varying_effects,
        f"{DEFAULT_SYSTEM}@unseen_reader",
    ),
    "two_seeds": Scenario("Two seeds with an SD of 3", None, outcome=_COVERED, limits=(0.92, 1)),
    "longer_fixations": Scenario(
        "One class's fixations 12% longer, 231 items", _draw_longer_fixations, limits=(0.9, 1)
    ),
}


def simulate_study(material: Material, name: str, seed: int) -> str:
    """Return the outcome of one study of the scenario `name`, drawn from `material` by `seed`."""
    scenario, rng = SCENARIOS[name], np.random.default_rng([seed, *name.encode()])
    if scenario.draw is None:
        return _simulate_two_seeds(rng)
    items, trials = scenario.draw(material, rng)
    corpus = replace(Corpus.build(items), reported=trials.reset_index(drop=True))
    vectors = items[["id", "vector"]].assign(stream="utterance")
    store = build_store(corpus, _PARAMS).add_tables(NAME, {"text": vectors})
    system, runtime = SystemSpec.parse(scenario.system), Runtime.select("cpu", "fp32")
    return evaluate_corpus(corpus, system, _PARAMS, store, runtime, with_baselines=False).verdict


def _simulate_two_seeds(rng: np.random.Generator, item_count: int = 994) -> str:
    """Two systems have equal expected scores, and each seed's macro-F1 has an SD of 3 points."""
    difficulty, gold = rng.normal(size=item_count), np.arange(item_count) % 2
    estimates = []
    for accuracies in rng.normal(0.75, 0.03, (2, 2)):
        noise = 0.9 * difficulty + 0.436 * rng.normal(size=(2, item_count))
        logits = ((norm.ppf(accuracies)[:, None] + noise) * (2 * gold - 1)).ravel()
        rows = pd.MultiIndex.from_product([range(2), range(item_count)], names=["seed", "item"])
        predictions = rows.to_frame(index=False).assign(
            gold=np.tile(gold, 2),
            predicted=(logits > 0).astype(int),
            classes=[[0, 1]] * len(rows),
            probabilities=list(expit(np.outer(logits, [-1, 1]))),
        )
        estimates.append(estimate_scores(predictions, CompareSettings()))
    # A study counts only if both intervals cover the true difference.
    differences = (
        estimates[0][name].subtract(estimates[1][name]) for name in ("macro_f1", "log_loss")
    )
    intervals = [difference.get_interval(0.95) for difference in differences]
    return _COVERED if all(low <= 0 <= high for low, high in intervals) else "missed"


def run_simulations(material: Material, study_count: int) -> dict[str, Any]:
    """Return the outcomes of `study_count` studies of each scenario from `material`."""
    rows = {}
    for name, scenario in SCENARIOS.items():
        jobs = (delayed(simulate_study)(material, name, seed) for seed in range(study_count))
        counts = Counter(Parallel(n_jobs=-1)(show_progress(jobs, name, study_count)))
        rate, (low, high) = counts[scenario.outcome] / study_count, scenario.limits
        rows[name] = {"rate": rate, "meets_target": low <= rate <= high, "outcomes": dict(counts)}
        print(f"{name}: {dict(counts)}", file=sys.stderr)
    agrees = all(row["meets_target"] for row in rows.values())
    return {"inputs": material.description, "studies": study_count, "rows": rows, "agrees": agrees}


def format_simulations(report: dict[str, Any]) -> str:
    """Return the `report` of `run_simulations` as a Markdown table."""
    cells = []
    for name, row in report["rows"].items():
        scenario = SCENARIOS[name]
        low, high = scenario.limits
        target = f"{scenario.outcome} in " + (
            f"{low:.0%} or more" if low else f"at most {high:.0%}"
        )
        others = [
            f"{key} {n}" for key, n in sorted(row["outcomes"].items()) if key != scenario.outcome
        ]
        cells.append([scenario.title, target, f"{row['rate']:.1%}", ", ".join(others)])
    table = format_table(["Scenario", "Target", "Measured", "Other outcomes"], cells)
    return f"verdict: {report['studies']} studies a row, on {report['inputs']}\n{table}"
