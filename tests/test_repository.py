"""The committed files agree with each other."""

import json
import re
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML

from askance.core.code_hash import find_imported_files
from askance.core.config.encoders import list_references, locate_references, strip_revision
from askance.core.config.loading import parse_params
from askance.core.registry import (
    BASELINE_GROUP,
    CLIP_MODALITIES,
    CUSTOM_GROUP,
    ESTIMATORS,
    MODALITIES,
)
from askance.core.system import SystemSpec, is_baseline
from askance.data.corpora.formats import FORMATS
from askance.project.studies import load_study_params
from askance.report.published import load_published_figures
from scripts.results_page import fill_tables
from tests.helpers import ROOT, run_command


def load_yaml(name):
    return YAML(typ="safe").load(ROOT / name)


def load_staged_yaml(name):
    """Return the file `name` from Git's index, since the working copy may hold another study."""
    return YAML(typ="safe").load(run_command("git", "show", f":{name}", cwd=ROOT).stdout)


def get_nested_value(tree, dotted_key):
    for key in dotted_key.split("."):
        tree = tree[key]
    return tree


STAGES = load_yaml("dvc.yaml")["stages"]


def test_committed_params_and_lock_file_match_sample_study():
    sample = load_study_params("sample", ROOT)
    assert load_staged_yaml("params.yaml") == sample
    locked_stages = load_staged_yaml("dvc.lock")["stages"]
    expected = {"compare", "report"} | {
        f"{name}@{key}"
        for name, stage in STAGES.items()
        if "foreach" in stage
        for key in get_nested_value(sample, stage["foreach"].strip("${}"))
    }
    assert set(locked_stages) == expected
    for stage in locked_stages.values():
        for key, value in stage.get("params", {}).get("params.yaml", {}).items():
            assert value == get_nested_value(sample, key)


# Settings that a record may lack, each with the value that results had before it existed.
IMPLICIT_SETTINGS = {
    "download_clips": False,
    "scaling": "standard",
    "loss_tolerance": None,
    "test_dropout": False,
    "readers": None,
    "trial_folds": None,
    "encoding": None,
    "keep_classes": [],
    "trial_start": None,
    "trial_end": None,
}
# These two studies' results have the papers' seeds, and verdicts by macro-F1, as their docs say.
SUPERSEDED_SETTINGS = {"public", "multimodal"}, ("seed_offsets", "margin_bits")


def get_used_settings(values):
    """Return, by dotted key, the params that the study's stages read and its systems use."""
    params, values = parse_params(values, "params"), deepcopy(values)
    # A record's params may be unpinned. Another test compares the revisions.
    for container, key in locate_references(values):
        container[key] = strip_revision(container[key])
    # A record may predate these sections.
    experiments = {"custom": {}, "probe": {}, **values["experiments"]}
    values = {"estimators": {}, "encoders": {}, **values, "experiments": experiments}
    entries = [*params.experiments.get_label_experiments()]
    entries += [export.to_experiment() for export in params.exports.values() if export.system]
    patterns = [system for entry in entries for system in entry.parse_systems()]
    systems = [system for pattern in patterns for system in pattern.expand_wildcard(MODALITIES)]
    # `export` lists every section, and uses those of the stage that runs its system.
    stages = {
        name
        for name, stage in STAGES.items()
        if name != "export" and get_nested_value(values, stage.get("foreach", "study").strip("${}"))
    } | {system.spec.group for system in systems}
    stages -= set(CLIP_MODALITIES) - {modality for system in systems for modality in system.inputs}
    keys = [key for name in stages for key in STAGES[name].get("do", {}).get("params", ())]
    sections = {key.partition(".")[0] for key in keys} | {"compare", "exports"}
    settings = pd.json_normalize({section: values[section] for section in sections}).iloc[0]
    if not any(system.model == "best" and "audio" in system.inputs for system in systems):
        settings = settings[~settings.index.str.startswith("best.speech_")]
    return settings.to_dict()


def find_changed_settings(recorded, current):
    studies, names = SUPERSEDED_SETTINGS
    ignored = names if recorded["study"] in studies else ()
    recorded, current = get_used_settings(recorded), get_used_settings(current)
    return {
        key
        for key in recorded | current
        if recorded.get(key, IMPLICIT_SETTINGS.get(key.rpartition(".")[2], ...)) != current.get(key)
        and not key.endswith(ignored)
    }


@pytest.mark.parametrize("study", ["sample", "public", "multimodal", "probes"])
def test_committed_results_match_used_settings(study):
    recorded = json.loads((ROOT / f"results/{study}/record.json").read_text())["params"]
    assert find_changed_settings(recorded, load_study_params(study, ROOT)) == set()


@pytest.mark.parametrize("study", ["sample", "public", "multimodal", "probes"])
def test_studies_pin_recorded_revisions(study):
    stages = json.loads((ROOT / f"results/{study}/record.json").read_text())["stages"]
    recorded = set(re.findall(r"\b[0-9a-f]{40}\b", json.dumps(stages)))
    references = list_references(load_study_params(study, ROOT))
    used = [name for name in references if f'"{strip_revision(name)}"' in json.dumps(stages)]
    assert {name.partition("@")[2] for name in used} == recorded


@pytest.mark.parametrize(
    ("study", "section", "name", "value", "is_used"),
    [
        ("public", "audio", "separate_vocals", True, False),
        ("public", "plm_as", "epochs", 99, True),
        ("public", "fusion", "scaling", "max_abs", True),
        ("multimodal", "audio", "separate_vocals", True, True),
        ("multimodal", "best", "speech_layers", [1], True),
        ("multimodal", "plm_as", "epochs", 99, False),
    ],
)
def test_only_used_setting_outdates_results(study, section, name, value, is_used):
    recorded = json.loads((ROOT / f"results/{study}/record.json").read_text())["params"]
    changed = load_study_params(study, ROOT)
    changed[section][name] = value
    assert find_changed_settings(recorded, changed) == ({f"{section}.{name}"} if is_used else set())


@pytest.mark.parametrize("study", ["sample", "public", "multimodal", "probes"])
def test_other_seed_repeats_no_fit(study):
    sections = load_study_params(study, ROOT).values()
    offsets = {n for part in sections if type(part) is dict for n in part.get("seed_offsets", ())}
    assert np.diff(sorted(offsets)).min() >= 100_000


def test_paper_study_has_papers_seeds():
    params = parse_params(load_study_params("paper", ROOT), "paper")
    for section in ("fusion", "classical", "plm_as", "gaze_predictor", "gaze_encoder"):
        assert getattr(params, section).get_seeds(params.seed, 3) == [42, 200, 1005]


def test_multimodal_results_cover_every_item_seed_and_combination():
    predictions = pd.read_parquet(ROOT / "results/multimodal/predictions.parquet")
    item_counts = {"mustardpp": 1201, "mustard": 688}
    for (corpus, system), rows in predictions.groupby(["corpus", "system"]):
        seed_count = 1 if is_baseline(system) else 3
        assert rows.groupby("seed")["item"].nunique().tolist() == [item_counts[corpus]] * seed_count
        assert rows["fold"].nunique() == 5 or "@unseen_group" in system
    for corpus, clips in {"mustardpp": ("audio",), "mustard": CLIP_MODALITIES}.items():
        expected = {
            str(system)
            for name in ("fusion:*", "fusion:*@shuffled_gaze")
            for system in SystemSpec.parse(name).expand_wildcard(("text", *clips, "predicted_gaze"))
        }
        assert expected <= set(predictions["system"][predictions["corpus"] == corpus])


def test_public_results_predict_every_item():
    predictions = pd.read_parquet(ROOT / "results/public/predictions.parquet")
    assert ",".join(predictions) == "corpus,label,system,seed,fold,item,reader,predicted"
    counts = {"mustardpp": (1202, 1202), "etsa2": (994, 6820)}
    item_counts = {"@d1": 994, "@d2": 231, "@d3": 763, "@from_etsa2": 263, "@unseen_group": 1202}
    for (corpus, _, system, _), run in predictions.groupby(["corpus", "label", "system", "seed"]):
        if protocol := str(SystemSpec.parse(system).protocol):
            assert run["item"].nunique() == item_counts[protocol]
        else:
            assert (run["item"].nunique(), len(run), run["fold"].nunique()) == (*counts[corpus], 5)
        assert run["predicted"].notna().all()


def test_readme_table_matches_public_results():
    scores = pd.read_csv(ROOT / "results/public/scores.csv").query("metric == 'macro_f1'")
    scores = scores.set_index(["corpus", "label", "system"])
    summary = (ROOT / "results/public/summary.md").read_text()
    row = r"^\| `(\w+)` (\w+) \| `(\S+)` \| ([^|]+) \| ([^|]*?) ?\|"
    rows = re.findall(row, (ROOT / "README.md").read_text(), re.MULTILINE)
    assert len(rows) >= 7
    for *name, quoted, gain in rows:
        assert quoted == "{value:.1f} [{low:.1f}, {high:.1f}]".format(**scores.loc[tuple(name)])
        assert re.search(rf"{re.escape(quoted)} +\| {re.escape(gain)}", summary)


def test_results_page_matches_results_and_includes_published_tables():
    page = (ROOT / "docs/results.md").read_text()
    assert fill_tables(page, ROOT / "results") == page
    readme = (ROOT / "README.md").read_text()
    assert "<!-- table: multimodal headline -->" in readme
    assert fill_tables(readme, ROOT / "results") == readme
    for table in load_published_figures().query("label != 'gaze'")["table"]:
        assert f"<!-- table: {table} -->" in page


def test_docs_explain_every_param():
    params = load_study_params("sample", ROOT)
    entry, experiment = params["corpora"]["synthetic_read"], params["experiments"]["fusion"]
    sections = [
        value for key, value in params.items() if key not in ("corpora", "experiments", "exports")
    ]
    sections = [
        params,
        entry,
        entry["exclude"],
        experiment["synthetic_sarcasm"],
        params["experiments"],
        *(section for section in sections if type(section) is dict),
    ]
    docs = "".join(
        (ROOT / f"docs/{name}.md").read_text()
        for name in ("params", "corpora", "files", "trackers", "experiments", "best")
    )
    documented = set(re.findall(r"\w+(?=[`.])", docs))
    assert {key for section in sections for key in section} - documented == set()


def test_docs_name_every_candidate_of_best():
    settings, page = load_study_params("public", ROOT)["best"], (ROOT / "docs/best.md").read_text()
    for name in (*settings["encoders"], *settings["judges"], *settings["speech_encoders"]):
        assert f"`{strip_revision(name).partition('/')[2]}" in page
    for hypotheses in settings["hypotheses"].values():
        assert all(sentence in page for sentence in hypotheses.values())


def get_estimator_files(stage):
    """Return the source files of the estimators that `stage` imports by their registry name."""
    if stage == "export":
        specs = [spec for spec in ESTIMATORS.values() if spec.exportable]
    elif stage == "transfer":
        specs = [spec for spec in ESTIMATORS.values() if spec.transferable]
    else:
        specs = [spec for spec in ESTIMATORS.values() if spec.group == stage]
    if specs or stage == CUSTOM_GROUP:
        specs += [spec for spec in ESTIMATORS.values() if spec.group == BASELINE_GROUP]
    modules = [spec.target.partition(":")[0] for spec in specs if isinstance(spec.target, str)]
    return [ROOT / f"src/{module.replace('.', '/')}.py" for module in modules]


@pytest.mark.parametrize("stage", STAGES)
def test_stage_deps_cover_import_closure(stage):
    deps = STAGES[stage].get("do", STAGES[stage])["deps"]
    paths = [ROOT / dep.replace("${code}", "src/askance") for dep in deps]
    # Every stage shares these two, which only call `core.stage`.
    entry_files = {ROOT / "stages/__init__.py", ROOT / "stages/__main__.py"}
    script = STAGES[stage].get("do", STAGES[stage])["cmd"].split()[3]
    sources = [*entry_files, ROOT / f"stages/{script}.py", *get_estimator_files(stage)]
    files = {file for source in sources for file in find_imported_files(source)} - entry_files
    assert ROOT / "src/askance/core/stage.py" in files
    assert {file for file in files if not any(map(file.is_relative_to, paths))} == set()


def test_citation_file_credits_every_published_corpus():
    citations = {
        (reference["authors"][0]["family-names"], str(reference["year"]))
        for reference in load_yaml("CITATION.cff")["references"]
        if reference["type"] != "software"
    }
    for name in set(FORMATS) - {"tables"}:
        assert re.search(r"\((\w+).*?(\d{4})", FORMATS[name].citation).groups() in citations
