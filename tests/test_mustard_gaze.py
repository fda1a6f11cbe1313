import pickle
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

from askance.core.errors import AskanceError
from askance.data.corpora.mustard_gaze import read_mustardpp_gaze
from askance.data.corpora.unpickle import read_pickle
from tests.layouts import write_mustardpp_gaze

TEXTS = [f"Text {index}." for index in range(12)]


def write_pickle(tmp_path, value, protocol=None):
    path = tmp_path / "features_VTAG.pickle"
    path.write_bytes(pickle.dumps(value, protocol))
    return path


@pytest.mark.parametrize("protocol", range(6))
def test_arrays_and_containers_round_trip(tmp_path, protocol):
    matrix = np.random.default_rng(protocol).normal(size=(3, 4)) * 100
    arrays = [matrix, matrix.T, matrix[::2].astype(">f4"), matrix.astype(np.int16), matrix > 0]
    containers = defaultdict(list, {"a": [np.float32(0.5), (1, None), {2}]})
    *loaded_arrays, loaded_containers = read_pickle(
        write_pickle(tmp_path, [*arrays, containers], protocol)
    )
    assert loaded_containers == containers
    for actual, expected in zip(map(np.asarray, loaded_arrays), arrays, strict=True):
        np.testing.assert_array_equal(actual, expected)


def test_pickle_with_callable_or_object_array_is_rejected(tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    for value, message in [(Touch(), "it references"), (np.array([{}]), "array of object")]:
        with pytest.raises(AskanceError, match=message):
            read_pickle(write_pickle(tmp_path, value))
    assert not (tmp_path / "ran").exists()


def test_truncated_pickle_is_rejected(tmp_path):
    path = write_pickle(tmp_path, {"a": {"gaze": np.arange(3.0)}})
    content = path.read_bytes()
    for size in range(len(content)):
        path.write_bytes(content[:size])
        with pytest.raises(AskanceError, match="not a complete pickle"):
            read_pickle(path)


def test_keys_are_split_by_scene_ids(tmp_path):
    entries = write_mustardpp_gaze(tmp_path, TEXTS, recorded_count=2)
    reported = read_mustardpp_gaze(tmp_path).reported
    table = reported.fillna({"reader": "none"}).set_index(["item", "reader"])
    assert len(table) == 2 * 5 + 10
    assert table.loc["1_1", "1"].tolist() == entries["1_1_1"]["gaze"].tolist()
    assert table.loc["1_11", "none"].tolist() == entries["1_11"]["gaze"].tolist()


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([1], "maps no scenes"),
        ({"9_9_1": {"gaze": np.ones(25)}}, "name no scene of MUStARD..: 9_9_1"),
        ({"1_1": {"gaze": np.ones(24)}}, "1_1 has no gaze of 25"),
        ({"1_1": {}}, "1_1 has no gaze"),
    ],
)
def test_invalid_features_pickle_is_rejected(tmp_path, entries, message):
    write_mustardpp_gaze(tmp_path, TEXTS, recorded_count=2)
    write_pickle(tmp_path, entries)
    with pytest.raises(AskanceError, match=message):
        read_mustardpp_gaze(tmp_path)
