"""Synthetic corpora, written in the layouts of the releases that askance cannot download.

`items` has id, text and label:sentiment. `fixations` has item, reader, word and duration_ms.
"""

import pickle
import re
from xml.etree.ElementTree import Element, ElementTree, SubElement

import h5py
import numpy as np
import pandas as pd
from scipy.io import savemat

FIXATION_COLUMNS = ["item", "reader", "word", "duration_ms"]
MATLAB_VERSIONS = ("5", "7.3")
VOCABULARY = ["a", "Dull;", "café", "isn't", '"fine"', "so,", "null", "NA", "<3", "R&B", "1,500"]


def tables(items, fixations):
    """Return the rows `items` and `fixations` as tables. An off-text fixation's word is None."""
    return (
        pd.DataFrame(items, columns=["id", "text", "label:sentiment"]),
        pd.DataFrame(fixations, columns=FIXATION_COLUMNS).astype({"word": "Int32"}),
    )


def generate_tables(seed):
    """Return random tables from `seed`. Only P1 reads every text. Durations are whole samples."""
    rng = np.random.default_rng(seed)
    items, fixations = [], []
    for item in map(str, range(1, rng.integers(2, 13))):
        words = rng.choice(VOCABULARY, rng.integers(1, 15))
        items.append((item, " ".join(words), str(rng.integers(-1, 2))))
        for reader in ["P1", *(reader for reader in ("P2", "P10") if rng.random() < 0.7)]:
            for word in rng.integers(-1, len(words), rng.integers(1, 12)):
                duration = 2 * rng.integers(10, 400)
                fixations.append((item, reader, word if word >= 0 else None, duration))
    return tables(items, fixations)


def assert_corpus_equals(corpus, items, fixations):
    """Assert that `corpus` has these `items` and `fixations`, in any order of trials."""

    def sort_by_trial(table):
        table = table[FIXATION_COLUMNS].astype({"duration_ms": float})
        return table.sort_values(["item", "reader"], kind="stable", ignore_index=True)

    pd.testing.assert_frame_equal(corpus.items[list(items)], items)
    pd.testing.assert_frame_equal(sort_by_trial(corpus.fixations), sort_by_trial(fixations))


def write_etsa1(directory, items, fixations):
    """Write `items` and `fixations` to `directory` as an ETSA-I release."""
    snippets = directory / "Released" / "Snippet"
    (snippets / "Translog-II").mkdir(parents=True)
    consensus = items["label:sentiment"].map({"1": "P", "-1": "N", "0": "O"})
    annotations = {"ID": items["id"], "Sentences": items["text"], "Consensus": consensus}
    pd.DataFrame(annotations).to_csv(snippets / "Annotation.csv", index=False)
    texts = items.set_index("id")["text"]
    for (item, reader), trial in fixations.groupby(["item", "reader"]):
        midpoints = [(word.start() + word.end()) // 2 for word in re.finditer(r"\S+", texts[item])]
        cursors = [None if pd.isna(word) else midpoints[word] for word in trial["word"]]
        path = snippets / "Translog-II" / f"{reader}_{item}.xml"
        write_translog(path, texts[item], zip(cursors, trial["duration_ms"], strict=True))
    return directory


def write_translog(path, text, fixations):
    """Write a log of `text` to `path`.

    `fixations` are pairs of cursor and duration in ms. A cursor of None is in the other window.
    """
    root = settings = Element("LogFile")
    for name in ("Project", "Interface", "Standard", "Settings"):
        settings = SubElement(settings, name)
    SubElement(settings, "SourceTextUTF8").text = text
    events, time = SubElement(root, "Events"), 0
    for cursor, duration in fixations:
        position = {"Win": "2", "Cursor": "1"} if cursor is None else {"Win": "1"}
        if cursor:
            position["Cursor"] = str(cursor)
        excerpt = text[max((cursor or 0) - 3, 0) :][:7]
        attributes = {
            "Text": excerpt,
            "X": str(10 * (cursor or 0)),
            "Y": "40",
            "Dur": f"{duration:.0f}",
        }
        SubElement(events, "Fix", position | attributes, Time=str(time))
        time += int(duration)
        SubElement(events, "Fix", position, Time=str(time))
    ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def write_zuco(directory, items, fixations, version):
    """Write `items` and `fixations` to `directory` as ZuCo's MAT-files of this `version`.

    Items are numbered by their order, and a trial without fixations is written as missing.
    """
    rows = zip(items["text"], items["label:sentiment"], strict=True)
    lines = ["sentence_id;sentence;control;sentiment_label", "# a comment"]
    lines += [f"{index};{text};;{label}" for index, (text, label) in enumerate(rows, 5)]
    (directory / "Matlab files").mkdir(parents=True)
    (directory / "sentiment_labels_task1.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
    for reader, reader_rows in fixations.groupby("reader"):
        sentences = [
            build_zuco_sentence(text, reader_rows[reader_rows["item"] == item])
            for item, text in zip(items["id"], items["text"], strict=True)
        ]
        write_matlab(directory / "Matlab files" / f"results{reader}_SR.mat", sentences, version)
    return directory


def build_zuco_sentence(text, trial):
    """Return a `sentenceData` element for `trial` on `text`: 100 x 50 px words, four per line."""
    if trial.empty:
        return {"content": text, "word": np.nan, "allFixations": np.nan, "wordbounds": np.nan}
    words = text.split()
    corners = np.array(
        [(100 * (index % 4), 50 * (index // 4)) for index in range(len(words))], float
    )
    fixated = trial["word"].fillna(-1).to_numpy(int)
    x, y = np.where(fixated[:, None] < 0, -99, corners[fixated] + 25).T
    samples = trial["duration_ms"].to_numpy(float) / 2
    # The authors rank only the fixations that are on a word and last 50 samples or more.
    ranked = fixated[(fixated >= 0) & (samples >= 50)]
    return {
        "content": text,
        "word": [
            {"content": word, "fixPositions": np.flatnonzero(ranked == position) + 1.0}
            for position, word in enumerate(words)
        ],
        "allFixations": {"x": x, "y": y, "duration": samples, "pupilsize": np.full(len(x), 900.0)},
        "wordbounds": np.hstack([corners, corners + np.array([100, 50])]),
    }


def write_matlab(path, sentences, version):
    """Write `sentences` to `path` as `sentenceData`, in a MAT-file of this `version`.

    A dict becomes a struct, and a list of dicts a struct array.
    """
    if version == "5":
        savemat(path, {"sentenceData": _convert_to_records(sentences)}, do_compression=True)
        return
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_group("#refs#")
        _write_hdf5(file, "sentenceData", sentences)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def _convert_to_records(value):
    if not isinstance(value, list):
        return value
    records = np.empty((1, len(value)), [(field, object) for field in value[0]])
    for index, struct in enumerate(value):
        records[0, index] = tuple(map(_convert_to_records, struct.values()))
    return records


def _write_hdf5(parent, name, value):
    if isinstance(value, list) and len(value) == 1:
        (value,) = value
    if isinstance(value, dict):
        node, matlab_class = parent.create_group(name), "struct"
        for field, child in value.items():
            _write_hdf5(node, field, child)
    elif isinstance(value, list):
        node, matlab_class, store = parent.create_group(name), "struct", parent.file["#refs#"]
        for field in value[0]:
            children = [struct[field] for struct in value]
            references = [[_write_hdf5(store, str(len(store)), child).ref] for child in children]
            node.create_dataset(field, data=references, dtype=h5py.ref_dtype)
    elif isinstance(value, str):
        units = np.frombuffer(value.encode("utf-16-le"), "<u2")
        node, matlab_class = parent.create_dataset(name, data=units[:, None]), "char"
    elif np.size(value) == 0:
        node, matlab_class = parent.create_dataset(name, data=np.zeros(2, np.uint64)), "double"
        node.attrs["MATLAB_empty"] = np.uint8(1)
    else:
        node, matlab_class = parent.create_dataset(name, data=np.atleast_2d(value).T), "double"
    node.attrs["MATLAB_class"] = np.bytes_(matlab_class)
    return node


def write_etsa2(directory, items, fixations):
    """Write `items` and `fixations` to `directory` as an ETSA-II release."""
    directory.mkdir(parents=True)
    texts = items.rename(
        columns={"id": "Text_ID", "text": "Text", "label:sentiment": "Default_Polarity"}
    )
    texts = texts.assign(Aspect="It", Source="web", Sarcasm=np.resize(["Yes", "No"], len(items)))
    texts.assign(P1=texts["Default_Polarity"], P2="1").to_csv(
        directory / "text_and_annorations.csv", index=False
    )
    words = items.set_index("id")["text"].str.split()
    rows = [
        (reader, item, word + 2, words[item][word], duration)
        for item, reader, word, duration in fixations.dropna().astype({"word": int}).to_numpy()
    ]
    columns = ["Participant_ID", "Text_ID", "Word_ID", "Word", "Fixation_Duration"]
    pd.DataFrame(rows, columns=columns).to_csv(directory / "Fixation_sequence.csv", index=False)


def write_mustardpp_gaze(directory, texts, recorded_count):
    """Write `texts` to `directory` as scenes 1_0, 1_1, ..., and return the pickle's entries.

    The first `recorded_count` scenes have five readers, and the rest have a prediction.
    """
    rng, rows, entries = np.random.default_rng(0), [], {}
    for index, text in enumerate(texts):
        scene, sarcasm = f"1_{index}", index % 2
        rows += [(scene, f"{scene}_c_00", "Well?", "A", "BBT", "", "")]
        rows += [(scene, f"{scene}_u", text, "B", "BBT", sarcasm, ["NONE", "PRO"][sarcasm])]
        trial_keys = [f"{scene}_{reader}" for reader in range(1, 6)]
        for key in trial_keys if index < recorded_count else [scene]:
            entries[key] = {
                "uText": np.zeros(1024, np.float32),
                "gaze": rng.normal(200 + sarcasm, 1, 25),
            }
    columns = ["SCENE", "KEY", "SENTENCE", "SPEAKER", "SHOW", "Sarcasm", "Sarcasm_Type"]
    directory.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(rows, columns=columns).to_csv(directory / "mustard++_text.csv", index=False)
    (directory / "features_VTAG.pickle").write_bytes(pickle.dumps(entries))
    return entries
