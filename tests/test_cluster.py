"""The parallel map on a real Ray cluster. `test_pipeline` runs the whole sample study on one."""

import json
import pickle
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest
from transformers import AutoImageProcessor

from askance.core.config.features import TextSettings
from askance.core.errors import AskanceError
from askance.core.parallel import parallel_map
from askance.features.pretrained import Checkpoint
from askance.features.text import TextEncoder
from tests.cluster import (
    HEAD_ADDRESS,
    isolate_network,
    requires_network_namespace,
    start_cluster,
    wait_until,
)
from tests.helpers import RESNET, ROOT, TINY_BERT, run_command

PRELUDE = """
import json, os, signal, time
from contextlib import suppress
from pathlib import Path
import numpy as np
from askance.core.errors import AskanceError, exit_on_error
from askance.core.parallel import parallel_map
with exit_on_error():
"""


@pytest.fixture(scope="module")
def cluster():
    with start_cluster() as cluster:
        yield cluster


def run_script(prefix, directory, code, address=HEAD_ADDRESS, **variables):
    script = PRELUDE + textwrap.indent(textwrap.dedent(code), "    ")
    variables |= {"ASKANCE_RAY_ADDRESS": address, "PYTHONPATH": str(ROOT / "src")}
    arguments = ["timeout", "200", *prefix, sys.executable, "-c", script]
    return run_command(*arguments, cwd=directory, check=False, **variables)


def parse_output(process):
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout.splitlines()[-1])


@pytest.mark.parametrize("value", ["two", "0", "1.5", "nan", "1,5"])
def test_invalid_task_cpus_error_names_variable(monkeypatch, value):
    monkeypatch.setenv("ASKANCE_TASK_CPUS", value)
    with pytest.raises(AskanceError, match="ASKANCE_TASK_CPUS must be"):
        parallel_map(abs, [1, 2], "signs", threaded=True)


def test_missing_ray_extra_fails_only_ray_runs(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert parallel_map(abs, [-1, -2], "signs") == [1, 2]
    monkeypatch.setenv("ASKANCE_RAY_ADDRESS", HEAD_ADDRESS)
    with pytest.raises(AskanceError, match="needs an extra"):
        parallel_map(abs, [-1, -2], "signs")


@requires_network_namespace
@pytest.mark.slow
@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("local", "must be the head's HOST:PORT"),
        ("auto", "must be the head's HOST:PORT"),
        ("ray://127.0.0.1:10001", "must be the head's HOST:PORT"),
        (HEAD_ADDRESS, "cannot connect to Ray"),
    ],
)
def test_cluster_is_never_started_or_discovered(tmp_path, address, message):
    with isolate_network() as prefix:
        process = run_script(
            prefix, tmp_path, "parallel_map(abs, [1, 2], '', uses_torch=False)", address
        )
    assert (process.returncode, process.stderr.count("\n")) == (1, 1)
    assert message in process.stderr


def test_loaded_encoder_survives_pickling(fp32):
    encoder = TextEncoder(TextSettings(encoder=TINY_BERT), fp32, cached=False)
    tokens = encoder.tokenize_utterances({"a": "Lovely."})
    expected = encoder.encode(tokens).vectors
    assert (pickle.loads(pickle.dumps(encoder)).encode(tokens).vectors == expected).all()


@requires_network_namespace
@pytest.mark.slow
def test_task_is_retried_once_after_losing_node_with_idle_workers(tmp_path):
    code = """
    import ray
    def run_task(index):
        node_id = ray.get_runtime_context().get_node_id()
        on_head = any(n["NodeID"] == node_id and n["Resources"]["CPU"] == 1 for n in ray.nodes())
        Path(f"worker {os.getpid()}").touch()
        while len(list(Path().glob("worker *"))) < 7:
            time.sleep(0.05)
        if not on_head:
            time.sleep(1)  # so that the head's worker is not the next to get a task
            with suppress(FileExistsError):
                Path("selected").touch(exist_ok=False)
                time.sleep(2)
                Path("ready").touch()
                time.sleep(100)
        return index
    print(parallel_map(run_task, range(7), "", uses_torch=False))
    """
    with start_cluster(cpus=6) as cluster, ThreadPoolExecutor(1) as pool:
        future = pool.submit(run_script, cluster.inside, tmp_path, code)
        wait_until(lambda: (tmp_path / "ready").exists() or future.done())
        cluster.kill_node()
        assert parse_output(future.result()) == list(range(7))
    assert future.result().stderr.count("lost a task") == 1


@requires_network_namespace
@pytest.mark.slow
class TestOnTwoNodes:
    def test_function_state_persists_within_each_worker(self, cluster, tmp_path):
        code = """
        import ray
        counter, node_ids = np.zeros(5_000_000), []
        def run_task(index):
            counter[0] += 1
            if not node_ids:
                node_ids.append(ray.get_runtime_context().get_node_id())
            Path(node_ids[0]).touch()
            while len(os.listdir()) < 2:
                time.sleep(0.05)
            inner_pids = parallel_map(lambda _: os.getpid(), [0, 1], "")
            return index, node_ids[0], counter[0], inner_pids == [os.getpid()] * 2
        print(json.dumps(parallel_map(run_task, range(40), "", uses_torch=False)))
        """
        indices, nodes, calls, nested = zip(
            *parse_output(run_script(cluster.inside, tmp_path, code)), strict=True
        )
        assert indices == tuple(range(40))
        assert all(nested)
        assert len(set(nodes)) == 2
        for node in set(nodes):
            node_calls = [
                call for node_id, call in zip(nodes, calls, strict=True) if node_id == node
            ]
            assert node_calls == list(range(1, len(node_calls) + 1))

    def test_worker_is_configured_when_it_unpickles_runtime(self, cluster, tmp_path):
        code = """
        import pickle, torch
        from askance.core.runtime import Runtime
        payload = pickle.dumps(Runtime.select("cpu"))
        def count_threads(_):
            torch.set_num_threads(3)
            pickle.loads(payload)
            return torch.get_num_threads()
        print(parallel_map(count_threads, [0, 1], "", uses_torch=False))
        """
        assert parse_output(run_script(cluster.inside, tmp_path, code)) == [1, 1]

    def test_lost_task_is_retried_up_to_limit(self, cluster, tmp_path):
        code = """
        def die_once(index):
            if index == 3 and not Path("died").exists():
                Path("died").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return -index
        print(parallel_map(die_once, range(19), "", threaded=True, uses_torch=False))
        parallel_map(lambda index: index and os.kill(os.getpid(), 9), [0, 1], "", uses_torch=False)
        """
        process = run_script(cluster.inside, tmp_path, code)
        assert str([-index for index in range(19)]) in process.stdout
        assert "error: Ray workers died 4 times" in process.stderr

    def test_task_error_propagates_without_breaking_next_map(self, cluster, tmp_path):
        code = """
        def fail(index):
            time.sleep(index)
            raise AskanceError("no such item")
        try:
            parallel_map(fail, [0, 100], "", uses_torch=False)
        except AskanceError as error:
            print(json.dumps([str(error), parallel_map(abs, [-1, -2], "", uses_torch=False)]))
        """
        assert parse_output(run_script(cluster.inside, tmp_path, code)) == ["no such item", [1, 2]]

    @pytest.mark.parametrize(
        ("setup", "variables", "message"),
        [
            ("", {"ASKANCE_TASK_CPUS": "2"}, "no node of the cluster has 2 CPU"),
            ("", {"ASKANCE_TASK_GPUS": "1"}, "torch finds no GPU here"),
            (
                "runtime = replace(runtime, processor='Z80')",
                {},
                "use nodes with identical processors",
            ),
            ("os.environ['RAY_AUTH_TOKEN'] = 'a' * 64", {}, "token"),
            ("ray_worker.version = lambda _: '0'", {}, "has another version of numpy"),
        ],
    )
    def test_incompatible_cluster_is_rejected(self, cluster, tmp_path, setup, variables, message):
        code = f"""
        from dataclasses import replace
        from askance.core import ray_worker
        from askance.core.runtime import Runtime
        runtime = Runtime.select("cpu")
        {setup}
        parallel_map(lambda _: runtime.threads, [0, 1], "")
        """
        process = run_script(cluster.inside, tmp_path, code, CUDA_VISIBLE_DEVICES="", **variables)
        assert (process.returncode, message in process.stderr) == (1, True), process.stderr
        assert "Traceback" not in process.stderr

    def test_clip_missing_on_node_is_not_reported_as_corrupt(self, cluster, tmp_path):
        code = """
        from askance.features.clip_validation import find_clip_errors
        os.dup2(os.open(".", os.O_RDONLY), 900)  # a path that only this process has
        clips = [Path(f"/proc/self/fd/900/{name}.mp4") for name in "ab"]
        for clip in clips:
            clip.touch()
        find_clip_errors(clips)
        """
        assert (
            "Every node must share the clips" in run_script(cluster.inside, tmp_path, code).stderr
        )

    def test_scaling_benchmark_matches_local_results(self, cluster):
        # The cluster has no network to download it from.
        checkpoint = Checkpoint.resolve(RESNET)
        checkpoint.load_model()
        checkpoint.load(AutoImageProcessor, backend="pil")
        arguments = [*cluster.inside, sys.executable, "-m", "benchmarks.scaling", "--toy"]
        timings = json.loads(
            run_command(*arguments, cwd=ROOT, ASKANCE_RAY_ADDRESS=HEAD_ADDRESS).stdout
        )
        assert list(timings) == ["start", "20 empty tasks", "4 fits", "8 generated clips"]
