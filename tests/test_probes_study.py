"""CopCo's layout, and the probes study on generated files in the published layouts."""

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML

from askance.core.config.loading import read_yaml
from askance.core.tables import get_responses
from askance.data.corpora.copco import read_copco
from tests import layouts
from tests.helpers import TINY_BERT
from tests.project import Project

READERS = [f"P{number:02}" for number in range(1, 60) if number != 14]
DYSLEXIC = READERS[::3]


def write_copco(directory):
    """Write 16 paragraphs of three-letter words, and return the fixations on them."""
    rng, words, fixations = np.random.default_rng(0), [], []
    for speech, paragraph in [(1327, 0), (7, -1), *((7 + n // 8, n % 8) for n in range(16))]:
        for word in range(count := rng.integers(4, 9)):
            areas = str([3 * word + 1, 3 * word + 2, 3 * word + 3])
            words.append((speech, paragraph, "".join(rng.choice([*"æøåbdk"], 3)), areas))
        for reader in READERS:
            for area in rng.integers(3 * count + 1, size=8):
                duration = int(rng.integers(150, 250)) + 60 * (reader in DYSLEXIC)
                fixations.append((reader, speech, paragraph, area or ".", duration))
    for name in ("FixationReports", "labels", "folds"):
        (directory / name).mkdir(parents=True)
    columns = ["speechId", "paragraphId", "word", "char_IA_ids"]
    pd.DataFrame(words, columns=columns).to_csv(directory / "word2char_IA_mapping.csv")
    columns = ["RECORDING_SESSION_LABEL", "speechid", "paragraphid", "CURRENT_FIX_INTEREST_AREA_ID"]
    report = pd.DataFrame(fixations, columns=[*columns, "CURRENT_FIX_DURATION"])
    for reader, rows in report.groupby(columns[0]):
        path = directory / f"FixationReports/FIX_report_{reader}.txt"
        rows.to_csv(path, sep="\t", index=False, encoding="utf_8_sig")
    labels = pd.DataFrame(
        {"subj": READERS, "dyslexia": np.where(np.isin(READERS, DYSLEXIC), "yes", "no")}
    )
    labels.to_csv(directory / "labels/participant_stats.csv", index=False)
    report = report[(report["speechid"] != 1327) & (report["paragraphid"] >= 0)]
    items = report["speechid"].astype(str) + "_" + report["paragraphid"].astype(str)
    trials = pd.DataFrame(
        {"unique_paragraph_id": items, "participant_id": report[columns[0]]}
    ).drop_duplicates()
    for fold in range(4):
        is_new_reader = trials["participant_id"].isin(READERS[fold::4])
        is_new_item = pd.factorize(trials["unique_paragraph_id"])[0] % 4 == fold
        names = np.array(["train_train", "test_unseen_reader", "test_unseen_item", "val_both"])
        path = directory / f"folds/fold_{fold}_trial_ids_by_regime.csv"
        trials.assign(regime=names[is_new_reader + 2 * is_new_item]).to_csv(path, index=False)
    return report.sort_values(columns[0], kind="stable")


def test_copco_maps_characters_to_words_and_keeps_trials_of_folds(tmp_path):
    report, corpus = write_copco(tmp_path), read_copco(tmp_path)
    assert corpus.items["id"].tolist() == [f"{7 + n // 8}_{n % 8}" for n in range(16)]
    expected = [
        -1 if area == "." else (area - 1) // 3 for area in report["CURRENT_FIX_INTEREST_AREA_ID"]
    ]
    assert corpus.fixations["word"].fillna(-1).tolist() == expected
    assert corpus.fixations["duration_ms"].tolist() == report["CURRENT_FIX_DURATION"].tolist()
    assert set(get_responses(corpus.items, "dyslexia").query("answer == 'yes'")["reader"]) == set(
        DYSLEXIC
    )


@pytest.mark.slow
def test_study_scores_regimes_encoders_and_curves(tmp_path):
    project = Project.create(tmp_path)
    project.run("askance study probes")
    write_copco(directory := project.root / "data/raw/copco")
    for path in list(directory.glob("*/*")):  # `download: false` takes the files side by side
        path.rename(directory / path.name)
    rng = np.random.default_rng(0)
    items = [
        (str(n + 1), f"text {'very ' * (n % 4)}number {n}", ["1", "-1"][n % 2]) for n in range(40)
    ]
    fixations = [
        (item, f"P{reader}", int(word), 2.0 * rng.integers(60, 200))
        for item, _, _ in items
        for reader in (1, 2)
        for word in rng.integers(3, size=6)
    ]
    layouts.write_etsa2(project.root / "data/raw/etsa2", *layouts.tables(items, fixations))
    params = read_yaml(project.root / "params.yaml")
    for name in ("etsa2", "copco"):
        params["corpora"][name].update(folder=f"data/raw/{name}", download=False)
    params["text"]["encoder"] = params["encoders"]["bart"] = TINY_BERT
    params["folds"]["count"] = 3
    YAML().dump(params, project.root / "params.yaml")
    project.run_stages()

    results = project.root / "results/probes"
    verdicts = pd.read_csv(results / "verdicts.csv").set_index(["corpus", "label", "system"])
    row = verdicts.loc["copco", "dyslexia", "probe:gaze@given_split"]
    assert (row["verdict"], row["scope"]) == ("informative", "new readers")
    assert "fold\\_mean\\_auroc:unseen\\_reader" in (results / "tables.tex").read_text()
    assert set(pd.read_csv(results / "gain_curves.csv")["axis"]) == {"training_items", "readers"}
    page = (project.root / "reports/probes/report.html").read_text()
    for text in ("When does gaze help?", "<h2>Encoders", "copco: 16 items, 58 readers, 928 trials"):
        assert text in page
