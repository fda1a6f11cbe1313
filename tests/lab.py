"""The sample corpus in a lab's file formats: a stimulus workbook and a Data Viewer report."""

import shutil

import pandas as pd

from tests.exports import format_asc, format_fixation, write_files
from tests.helpers import ROOT

ITEMS = pd.read_csv(ROOT / "data/sample/read/items.csv")
FIXATIONS = pd.read_csv(ROOT / "data/sample/read/fixations.csv")
DISTINCT_ITEMS = ITEMS[ITEMS["id"].isin(FIXATIONS["item"])].drop_duplicates("text")[:50]


def build_fixation_report(items=ITEMS, fixations=FIXATIONS):
    """Return `fixations` on `items` as a Data Viewer report, in a random order per reader."""
    rows = fixations.merge(items, left_on="item", right_on="id")
    trials = rows[["reader", "item"]].drop_duplicates().sample(frac=1, random_state=0)
    rows = trials.assign(trial=trials.groupby("reader").cumcount() + 1).merge(rows)
    words = [
        text.split()[int(word)] if word == word else None
        for text, word in zip(rows["text"], rows["word"], strict=True)
    ]
    return pd.DataFrame(
        {
            "RECORDING_SESSION_LABEL": rows["reader"],
            "TRIAL_INDEX": rows["trial"],
            "CURRENT_FIX_DURATION": rows["duration_ms"],
            "CURRENT_FIX_INTEREST_AREA_ID": (rows["word"] + 1).astype("Int64"),
            "CURRENT_FIX_INTEREST_AREA_LABEL": words,
            "stim": rows["item"],
        }
    )


def write_lab_files(directory):
    """Write the files that docs/own-data.md names to `directory`."""
    items = ITEMS[:60]
    stimuli = items.rename(columns={"id": "Stimulus", "text": "Reply", "sarcasm": "Ironic"})
    stimuli = stimuli[["Stimulus", "context", "Reply", "Ironic"]]
    stimuli["List"] = stimuli["Ironic"].map({"sarcastic": "A", "not_sarcastic": "B"})
    stimuli.to_excel(directory / "stimuli.xlsx", index=False, startrow=2)
    report = build_fixation_report(items)
    practice = report[:5].assign(TRIAL_INDEX=0, stim="practice")
    report = pd.concat([practice, report])
    report.to_csv(directory / "fixations.xls", sep="\t", index=False, na_rep=".", encoding="utf-16")
    clips = sorted((ROOT / "data/sample/filmed/utterance").iterdir())
    (directory / "clips").mkdir()
    for index, item in enumerate(items["id"]):
        shutil.copy(clips[index % 7], directory / "clips" / f"{item}.mp4")


def write_asc_files(directory):
    """Write `DISTINCT_ITEMS` as Experiment Builder does, paired as versions of an item."""
    items = DISTINCT_ITEMS.assign(number=lambda table: table.groupby("sarcasm").cumcount())
    files = {}
    for reader, rows in FIXATIONS.merge(items, left_on="item", right_on="id").groupby("reader"):
        trials = [trial for _, trial in rows.groupby("item")]
        lines, time = [], 0
        for index, trial in enumerate([trials[0], *trials]):
            item, name = trial.iloc[0], f"runtime/{reader}/IA_{index}.ias"
            files[name] = "".join(
                f"0 RECTANGLE\t{n + 1}\t{100 * n}\t0\t{100 * n + 100}\t50\t{word}\n"
                for n, word in enumerate(item["text"].split())
            )
            lines += [f"MSG\t{time} TRIALID {index}", format_fixation(time, 500, 50)]
            time += 600
            lines += [f"MSG\t{time} SYNCTIME", f"MSG\t{time} !V IAREA FILE ../{name}"]
            for word, duration in trial[["word", "duration_ms"]].fillna(-5).astype(int).to_numpy():
                lines.append(format_fixation(time, duration, 100 * word + 50))
                time += duration + 30
            variables = {
                "item": item["number"],
                "condition": item["sarcasm"],
                "practice": int(not index),
            }
            lines += [f"MSG\t{time} RESPONSE", f"MSG\t{time} TRIAL_RESULT 0"]
            lines += [f"MSG\t{time} !V TRIAL_VAR {key} {value}" for key, value in variables.items()]
        files[f"asc/{reader}.asc"] = format_asc(lines)
    write_files(directory, files)
