"""Recovery from a kill, Ctrl-C, a full disk and corrupt files."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from dvc.dvcfile import Lockfile
from dvc.repo import Repo

from askance.core.cache import ArrayCache, CacheEntry, get_cache_root, list_cached_files
from askance.core.errors import AskanceError
from askance.models import training
from askance.project.lock_repair import repair_dvc_files
from tests import systems
from tests.helpers import ROOT, mark_slow, run_command


def get_cached_squares(compute_calls):
    def compute():
        compute_calls.append(1)
        return {"squares": np.arange(50) ** 2}

    return (
        ArrayCache(training.__file__, [], None)
        .get_or_compute("squares", compute)["squares"]
        .tolist()
    )


def test_corrupt_entry_is_recomputed():
    compute_calls, rng = [], np.random.default_rng(0)
    expected = get_cached_squares(compute_calls)
    [entry] = list_cached_files()
    original = entry.read_bytes()
    corruptions = [b"", bytes(len(original)), original + b"\0"]
    for offset in rng.integers(len(original), size=40):
        flipped = original[offset] ^ 1 << rng.integers(8)
        corruptions += [
            original[:offset],
            original[:offset] + bytes([flipped]) + original[offset + 1 :],
        ]
    for content in corruptions:
        entry.write_bytes(content)
        assert get_cached_squares(compute_calls) == expected
    assert get_cached_squares(compute_calls) == expected
    assert len(compute_calls) == 1 + len(corruptions)


def test_concurrent_writes_never_expose_partial_entry(tmp_path):
    entry, arrays = CacheEntry(tmp_path / "shared.entry"), {"value": np.ones(200_000)}
    entry.write(arrays)

    def write_and_read(_):
        entry.write(arrays)
        return entry.read() is not None

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(write_and_read, range(100)))


def test_clearing_cache_during_write_does_not_fail(monkeypatch):
    def clear_cache(*_):
        shutil.rmtree(get_cache_root())
        return b""

    monkeypatch.setattr(CacheEntry, "_compute_checksum", clear_cache)
    assert get_cached_squares([])[:3] == [0, 1, 4]


def test_cache_command_lists_and_deletes_only_cache_files():
    get_cached_squares([])
    [entry] = list_cached_files()
    entry.with_name(f".{'0' * 32}.partial").write_bytes(bytes(2000 - entry.stat().st_size))
    unrelated_files = [
        get_cache_root() / name for name in (f"downloads/{'0' * 64}", "a/b/my.entry", "notes")
    ]
    for file in unrelated_files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    assert "2.00kB        2 models/training" in run_command("askance", "cache").stdout
    assert "Deleted 2.00kB in 2 entries" in run_command("askance", "cache", "--clear").stdout
    assert {file for file in get_cache_root().rglob("*") if file.is_file()} == set(unrelated_files)


@pytest.mark.parametrize(
    ("system", "settings"),
    [
        ("fusion:text+gaze", {"epochs": 30, "patience": 3, "learning_rate": 0.02}),
        mark_slow("plm_as", {"epochs": 3, "warmup": 0.5, "schedule": "linear"}),
        mark_slow("cnn:text+gaze", {"epochs": 3, "patience": None}),
    ],
)
@pytest.mark.parametrize("hardware", ["fp32", "gpu"])
def test_interrupted_fit_resumes_with_identical_results(
    system, settings, hardware, request, monkeypatch, tmp_path
):
    runtime = request.getfixturevalue(hardware)
    run_epoch, started_epochs, interrupt_every = training._run_epoch, [], [0]

    def run_epoch_or_interrupt(state, *arguments):
        started_epochs.append(len(state.losses))
        if interrupt_every[0] and len(started_epochs) % interrupt_every[0] == 0:
            started_epochs[-1] = None
            raise KeyboardInterrupt
        return run_epoch(state, *arguments)

    monkeypatch.setattr(training, "_run_epoch", run_epoch_or_interrupt)
    monkeypatch.setattr(training, "CHECKPOINT_INTERVAL_S", 0)
    uninterrupted, epochs = systems.run_systems(runtime, system, **settings), list(started_epochs)
    entry_count = len(list_cached_files())

    monkeypatch.setenv("ASKANCE_CACHE", str(tmp_path / "another"))
    started_epochs.clear()
    interrupt_every[0], resumed = 5, None
    while resumed is None and len(started_epochs) < 200:
        try:
            resumed = systems.run_systems(runtime, system, **settings)
        except KeyboardInterrupt:
            continue
    assert [epoch for epoch in started_epochs if epoch is not None] == epochs
    assert started_epochs[started_epochs.index(None) + 1] > 0
    for name in ("predictions", "epochs"):
        tables = (getattr(result, name) for result in (resumed, uninterrupted))
        pd.testing.assert_frame_equal(*tables, check_exact=True)
    assert len(list_cached_files()) == entry_count


@pytest.mark.parametrize("rate", [30, 1e30])
def test_diverged_fit_raises_without_caching(fp32, rate):
    with pytest.raises(AskanceError, match="fusion:text, seed 42, fold 0: training diverged"):
        systems.run_systems(fp32, "fusion:text", learning_rate=rate, epochs=5, batch_size=8)
    assert list_cached_files() == []


def test_full_disk_error_preserves_finished_entries(tmp_path):
    if run_command("sh", "-c", "unshare -rm true", check=False).returncode:
        pytest.skip("needs unshare -rm")
    (tmp_path / "work.py").write_text(
        "import numpy as np\n"
        "from askance.core.errors import exit_on_error\n"
        "from askance.core.cache import ArrayCache\n"
        "with exit_on_error():\n"
        "    for key in range(5):\n"
        "        cache = ArrayCache(__file__, [], None)\n"
        "        cache.get_or_compute(key, lambda: print(key) or {'a': np.ones(50_000)})\n"
    )
    get_cache_root().mkdir()
    invocation = f"{sys.executable} work.py"
    script = (
        f"mount -t tmpfs -o size=1m none cache && ! {invocation} && find cache -type f | wc -l"
        f" && mount -o remount,size=4m cache && {invocation}"
    )
    run = run_command("unshare", "-rm", "sh", "-c", script, cwd=tmp_path)
    assert run.stdout.split() == ["0", "1", "2", "2", "2", "3", "4"]
    assert run.stderr.count("\n") == 1
    assert f"cannot write {get_cache_root()}" in run.stderr


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("dvc.yaml").touch()
    return tmp_path


@pytest.mark.slow
def test_truncated_lock_file_loses_only_last_stage(root):
    lock, original = Path("dvc.lock"), (ROOT / "dvc.lock").read_bytes()[:6000]
    with Repo.init(no_scm=True) as repo:
        for length in [*range(60), *np.random.default_rng(0).integers(len(original), size=60)]:
            lock.write_bytes(original[:length])
            repair_dvc_files()
            stages = Lockfile(repo, str(lock)).load().get("stages", {})
            assert len(stages) >= original[:length].count(b" cmd: ") - 1
            assert repair_dvc_files() == []


@pytest.mark.parametrize("line_index", [5, -2])
def test_lock_file_with_merge_conflict_is_not_modified(root, line_index):
    lines = (ROOT / "dvc.lock").read_text().splitlines(keepends=True)[:200]
    Path("dvc.lock").write_text(
        conflicted := "".join([*lines[:line_index], "<<<<<<< HEAD\n", *lines[line_index:]])
    )
    with pytest.raises(AskanceError, match="middle of a merge"):
        repair_dvc_files()
    assert Path("dvc.lock").read_text() == conflicted


def test_rwlock_file_is_deleted_only_if_truncated(root):
    rwlock = root / ".dvc/tmp/rwlock"
    rwlock.parent.mkdir(parents=True)
    for content, is_valid in [('{"read": {}}', True), ('{"read": {', False), ("", False)]:
        rwlock.write_text(content)
        run_command("askance", "mend")
        assert rwlock.exists() == is_valid
