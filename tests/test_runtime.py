import pickle
import signal
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest.mock import Mock, call

import numpy as np
import pytest
import torch
from huggingface_hub import get_session
from ruamel.yaml import YAML
from safetensors.torch import load_file, save_file

from askance.core.cache import ArrayCache, compute_fingerprint, get_cache_root, list_cached_files
from askance.core.code_hash import find_imported_files, hash_code
from askance.core.errors import AskanceError
from askance.core.files import atomic_write
from askance.core.parallel import parallel_map
from askance.core.process import configure_runtime
from askance.core.runtime import Runtime, set_cudnn_flags
from askance.features.batching import batch_by_length, encode_with_retry
from askance.features.pretrained import Checkpoint
from tests.cluster import requires_network_namespace
from tests.helpers import BART, ROOT, TINY_BERT, run_command


def test_cache_key_covers_inputs_settings_code_but_not_comments(tmp_path):
    compute_calls = []

    def get_value(code="x = 1", settings=1, inputs="a"):
        module = tmp_path / str(len(list(tmp_path.iterdir()))) / "work/module.py"
        module.parent.mkdir(parents=True)
        module.write_text(code)

        def compute():
            compute_calls.append(1)
            return {"number": np.array([len(compute_calls)])}

        return (
            ArrayCache(str(module), ["numpy"], settings)
            .get_or_compute(inputs, compute)["number"]
            .item()
        )

    assert [get_value(), get_value(), get_value("x = 1  # why")] == [1, 1, 1]
    assert [get_value(inputs="b"), get_value(settings=2), get_value("x = 2")] == [2, 3, 4]
    for entry in get_cache_root().rglob("*.entry"):
        entry.write_bytes(entry.read_bytes()[:-3])
    assert [get_value(), get_value()] == [5, 5]


def test_fingerprint_distinguishes_array_shape_and_dtype():
    zeros = np.zeros(4, np.int32)
    assert (
        len({compute_fingerprint(a) for a in (zeros, zeros.reshape(2, 2), zeros.view(np.float32))})
        == 3
    )
    with pytest.raises(TypeError):
        compute_fingerprint(np.array(["addresses", "would be hashed"], object))


def test_imports_are_followed_transitively():
    files = find_imported_files(ROOT / "src/askance/features/video/extractor.py")
    names = {file.name for file in files}
    assert {"keyframes.py", "katna_worker.py", "media.py", "errors.py"} <= names
    assert not {"audio", "inference"} & {file.parent.name for file in files}


def write_sources(directory, sources):
    for name, source in sources.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(source)


def find_imported_names(directory, name):
    files = find_imported_files(directory / name)
    return {str(file.relative_to(directory)) for file in files if file.is_relative_to(directory)}


def test_relative_imports_and_package_initializers_are_followed(tmp_path):
    sources = {
        "lab/__init__.py": "from . import constants",
        "lab/constants.py": "",
        "lab/models/__init__.py": "",
        "lab/models/main.py": "from .sibling import x\ndef fit():\n    from ..layers import Gate",
        "lab/models/sibling.py": "from .. import scaling",
        "lab/scaling.py": "",
        "lab/layers/__init__.py": "from .gate import *",
        "lab/layers/gate.py": "",
    }
    write_sources(tmp_path, sources | {"lab/models/unused.py": ""})
    assert find_imported_names(tmp_path, "lab/models/main.py") == set(sources)


@pytest.mark.parametrize("condition", ["TYPE_CHECKING", "typing.TYPE_CHECKING"])
def test_type_checking_imports_are_skipped(tmp_path, condition):
    source = f"if {condition}:\n    from . import hints\nelse:\n    from . import fallback"
    write_sources(tmp_path, {"lab/main.py": source, "lab/hints.py": "", "lab/fallback.py": ""})
    assert find_imported_names(tmp_path, "lab/main.py") == {"lab/main.py", "lab/fallback.py"}


@pytest.mark.parametrize("initializer", [{}, {"plugins/__init__.py": ""}])
def test_plugin_imports_are_followed_only_into_its_package_and_askance(tmp_path, initializer):
    sources = initializer | {
        "plugins/main.py": "import numpy, other.module, plugins.helper",
        "plugins/helper.py": "from askance.core import errors",
    }
    write_sources(tmp_path, sources | {"other/__init__.py": "", "other/module.py": ""})
    expected = {tmp_path / name for name in sources}
    expected |= {ROOT / "src/askance/core" / name for name in ("__init__.py", "errors.py")}
    assert set(find_imported_files(tmp_path / "plugins/main.py")) == expected


def test_code_hash_ignores_docstrings_and_location(tmp_path):
    def hash_sources(directory, docstring, value):
        helper = f"{docstring}\nclass A:\n {docstring}\n def f():\n  {docstring}\n  return {value}"
        sources = {"lab/main.py": "from . import helper", "lab/helper.py": helper}
        write_sources(tmp_path / directory, sources)
        return hash_code(tmp_path / directory / "lab/main.py")

    expected = hash_sources("a", "", "'text'")
    assert hash_sources("b", "'A docstring.'", "'text'") == expected
    assert hash_sources("c", "", "'edited'") != expected


def test_cache_key_covers_every_module_in_sequence(tmp_path):
    def get_value(directory, source, value):
        sources = {"plugins/first.py": "", "other/second.py": source}
        write_sources(tmp_path / directory, sources)
        cache = ArrayCache([str(tmp_path / directory / name) for name in sources], [], None)
        return cache.get_or_compute("key", lambda: {"value": np.array([value])})["value"].item()

    assert [get_value("a", "x = 1", 1), get_value("b", "x = 1", 2)] == [1, 1]
    assert get_value("c", "x = 2", 3) == 3
    assert {file.parent for file in list_cached_files()} == {get_cache_root() / "plugins/first"}


def test_fingerprint_distinguishes_yaml_values():
    documents = [
        *("2024-01-01", "'2024-01-01'", "2024-01-02", "2024-01-01 10:00:00", "!!binary YQ=="),
        *("!!set {a, b}", "[a, b]", "{2024-01-01: a}", "{[1, 2]: a}", "{1: a, b: [{c: null}]}"),
        *(".nan", "&flag true", "1.5e-3"),
    ]
    fingerprints = [compute_fingerprint(YAML().load(f"x: {text}")) for text in documents * 2]
    assert fingerprints[: len(documents)] == fingerprints[len(documents) :]
    assert len(set(fingerprints)) == len(documents)


def test_fingerprint_of_json_values_is_stable():
    # It seeds scanpath sampling, and exported models store it.
    expected = "212c70d5ff2d7a5a6f706bb1e035a789cd1b5d91932cb794989a4d86b15b9c9a"
    assert compute_fingerprint(42, ["Oh", "jöy"]) == expected


def test_failed_write_preserves_existing_file(tmp_path):
    path = tmp_path / "file.txt"
    path.write_text("old")

    def fail_halfway():
        with atomic_write(path) as temporary:
            temporary.write_text("half")
            raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        fail_halfway()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_parallel_map_preserves_input_order(monkeypatch):
    monkeypatch.setenv("ASKANCE_TASK_CPUS", "3")

    def sleep_and_return(milliseconds):
        time.sleep(milliseconds / 1000)
        return milliseconds

    assert parallel_map(sleep_and_return, [30, 1, 10], "waiting", threaded=True) == [30, 1, 10]


def test_added_text_changes_only_one_batch():
    lengths = np.random.default_rng(0).integers(3, 300, 500).tolist()
    before, after = batch_by_length(lengths), batch_by_length([*lengths, 20])
    assert sorted(index for batch in before for index in batch) == list(range(500))
    assert sum(batch not in before for batch in after) == 1


def test_out_of_memory_batch_is_halved_until_it_fits():
    def build_encoder(max_batch_size):
        def encode(batch):
            if len(batch) > max_batch_size:
                raise torch.OutOfMemoryError
            return np.array(batch) * 2

        return encode

    assert encode_with_retry(build_encoder(2), [1, 2, 3, 4, 5]).tolist() == [2, 4, 6, 8, 10]
    with pytest.raises(AskanceError, match="too little free memory"):
        encode_with_retry(build_encoder(0), [1, 2])


@pytest.mark.parametrize(
    ("kernels", "instructions", "requested", "expected"),
    [
        ("AVX2", {}, "auto", "fp32"),
        ("AVX512", {"avx512_bf16": False}, "auto", "fp32"),
        ("AVX512", {"avx512_bf16": True}, "auto", "bf16"),
        ("AVX512", {"amx_bf16": True}, "auto", "bf16"),
        ("AVX512", {"amx_bf16": True}, "fp32", "fp32"),
        ("AVX512", {"amx_bf16": True}, "bf16", "bf16"),
    ],
)
def test_bf16_is_selected_only_with_cpu_support(
    monkeypatch, kernels, instructions, requested, expected
):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: kernels)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: instructions)
    assert Runtime.select("cpu", requested).precision == expected


@pytest.mark.parametrize(
    ("device", "precision", "message"),
    [
        ("cpu", "bf16", r"precision is bf16, but .*AVX2\) lacks it"),
        ("cpu", "fp16", "precision must be auto, fp32 or bf16; got 'fp16'"),
        ("gpu", "auto", "device must be auto, cpu or cuda; got 'gpu'"),
    ],
)
def test_unsupported_device_or_precision_is_rejected(monkeypatch, device, precision, message):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX2")
    with pytest.raises(AskanceError, match=message):
        Runtime.select(device, precision)


def get_gpu_flags():
    cudnn, cuda = torch.backends.cudnn, torch.backends.cuda
    precisions = [backend.fp32_precision for backend in (cudnn.conv, cudnn.rnn, cuda.matmul)]
    return *precisions, cuda.cudnn_sdp_enabled()


@pytest.fixture
def mock_gpu(monkeypatch):
    """Report a GPU, with torch's default cuDNN flags and TF32 matrix products."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: True)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "mock")
    matmul = torch.backends.cuda.matmul
    cudnn_flags, matmul_precision = set_cudnn_flags("tf32", "tf32", True), matmul.fp32_precision
    matmul.fp32_precision = "tf32"
    yield
    set_cudnn_flags(*cudnn_flags)
    matmul.fp32_precision = matmul_precision


@pytest.mark.usefixtures("mock_gpu")
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_only_configure_runtime_changes_process_settings(monkeypatch, device):
    mocks, flags = Mock(), get_gpu_flags()
    monkeypatch.setenv("ASKANCE_TASK_CPUS", "3")
    monkeypatch.setattr(torch, "set_num_threads", mocks.set_num_threads)
    monkeypatch.setattr("threadpoolctl.threadpool_limits", mocks.threadpool_limits)
    monkeypatch.setattr("platform.libc_ver", lambda: ("glibc", ""))
    monkeypatch.setattr("askance.core.process.ctypes", Mock(CDLL=lambda _: mocks))
    runtime = pickle.loads(pickle.dumps(Runtime.select(device)))
    assert (mocks.mock_calls, get_gpu_flags()) == ([], flags)

    assert configure_runtime(device, "auto") == runtime
    expected_calls = [call.set_num_threads(3), call.threadpool_limits(3, "blas")]
    if device == "cpu":
        expected_calls += [call.mallopt(-4, 0), call.mallopt(-1, -1)]
    assert mocks.mock_calls == expected_calls
    assert get_gpu_flags() == (flags if device == "cpu" else ("ieee", "ieee", "tf32", False))


@pytest.mark.usefixtures("mock_gpu")
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_activate_restores_gpu_flags_after_error(device):
    flags = get_gpu_flags()
    with suppress(AskanceError), Runtime.select(device).activate():
        assert get_gpu_flags() == (flags if device == "cpu" else ("ieee", "ieee", "ieee", False))
        raise AskanceError
    assert get_gpu_flags() == flags


def test_missing_gpu_does_not_fall_back_to_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert Runtime.select("auto").device == "cpu"
    with pytest.raises(AskanceError, match="no GPU"):
        Runtime.select("cuda")


def test_checkpoint_is_pinned_by_commit_or_directory_content(tmp_path):
    hub = Checkpoint.resolve(TINY_BERT)
    assert len(hub.revision) == 40
    assert Checkpoint.resolve(f"{TINY_BERT}@{hub.revision}") == hub
    hub.load_model().save_pretrained(tmp_path)
    complete = Checkpoint.resolve(str(tmp_path))
    weights = load_file(tmp_path / "model.safetensors")
    partial_weights = {name: value.clone() for name, value in weights.items() if ".1." not in name}
    save_file(partial_weights, tmp_path / "model.safetensors")
    damaged = Checkpoint.resolve(str(tmp_path))
    assert damaged.revision != complete.revision
    with pytest.raises(AskanceError, match=r"no weights for encoder\.layer\.1"):
        damaged.load_model()


def test_tokenizer_with_missing_files_is_rejected(tmp_path):
    Checkpoint.resolve(TINY_BERT).load_config().save_pretrained(tmp_path)
    with pytest.raises(AskanceError, match="has no vocabulary"):
        Checkpoint.resolve(str(tmp_path)).load_tokenizer()


@requires_network_namespace
@pytest.mark.slow
def test_cached_model_loads_offline_without_retries():
    code = (
        "from askance.features.pretrained import Checkpoint\n"
        f"checkpoint = Checkpoint.resolve({TINY_BERT!r})\n"
        "print(checkpoint, checkpoint.load_tokenizer()('Lovely.'))\n"
        "print(checkpoint.load_model().pooler.dense.bias.sum())"
    )
    online = run_command(sys.executable, "-c", code)
    offline = run_command("unshare", "-rn", "timeout", "100", sys.executable, "-c", code)
    assert (offline.stdout, offline.stderr) == (online.stdout, "")


@pytest.mark.slow
def test_training_imports_without_pipeline_dependencies():
    blocked_modules = ["av", "dvc", "ftfy", "librosa", "pooch", "pydantic", "ray", "ruamel"]
    modules = [f"askance.core.{name}" for name in ("parallel", "process", "ray_worker")] + [
        f"askance.{package.replace('/', '.')}.{file.stem}"
        for package in ("evaluation", "experiments", "models", "models/nn")
        for file in (ROOT / "src/askance" / package).glob("[a-z]*.py")
    ]
    code = f"import sys; sys.modules.update(dict.fromkeys({blocked_modules}))\n"
    code += f"import {', '.join(modules)}"
    assert run_command(sys.executable, "-c", code, cwd=ROOT / "src", check=False).stderr == ""


def test_cached_revision_loads_without_any_request(monkeypatch):
    checkpoint, requests = Checkpoint.resolve(TINY_BERT), []
    expected = checkpoint.load_tokenizer()("Oh, JOY.")
    checkpoint.load_model()
    monkeypatch.setitem(get_session().event_hooks, "request", [requests.append])
    pinned = Checkpoint.resolve(str(checkpoint))
    assert pinned.load_tokenizer()("Oh, JOY.") == expected
    assert pinned.load_model().config.num_hidden_layers == 2
    assert requests == []


@pytest.mark.slow
def test_huge_etag_timeout_does_not_overflow_a_new_connection():
    code = (
        "from huggingface_hub import close_session\n"
        "from askance.features.pretrained import Checkpoint\n"
        f"Checkpoint.resolve({TINY_BERT!r})\n"
        "close_session()\n"  # as happens to an idle connection during a long stage
        f"print(Checkpoint.resolve({TINY_BERT!r}))"
    )
    run = run_command(sys.executable, "-c", code, HF_HUB_ETAG_TIMEOUT=1_500_000_000)
    assert run.stdout == f"{Checkpoint.resolve(TINY_BERT)}\n"


class RefusingProxy(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.server.request_count += 1
        self.send_error(403)

    def log_message(self, *arguments):
        pass


@pytest.mark.slow
def test_cached_model_loads_behind_a_refusing_proxy():
    expected = Checkpoint.resolve(TINY_BERT)
    expected.load_tokenizer()
    code = (
        "from askance.features.pretrained import Checkpoint\n"
        f"checkpoint = Checkpoint.resolve({TINY_BERT!r})\n"
        "print(checkpoint, len(checkpoint.load_tokenizer()))"
    )
    with HTTPServer(("127.0.0.1", 0), RefusingProxy) as proxy:
        proxy.request_count, address = 0, f"http://127.0.0.1:{proxy.server_port}"
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        run = run_command(sys.executable, "-c", code, https_proxy=address, no_proxy="", NO_PROXY="")
        proxy.shutdown()
    assert run.stdout == f"{expected} 30522\n"
    assert proxy.request_count >= 1


@pytest.mark.slow
def test_partly_cached_tokenizer_is_completed(tmp_path):
    code = (
        "from huggingface_hub import hf_hub_download\n"
        "from askance.features.pretrained import Checkpoint\n"
        f"hf_hub_download({BART!r}, 'vocab.json')\n"
        f"print(Checkpoint.resolve({BART!r}).load_tokenizer()('Lovely day.').input_ids)"
    )
    expected = Checkpoint.resolve(BART).load_tokenizer()("Lovely day.").input_ids
    assert run_command(sys.executable, "-c", code, HF_HUB_CACHE=tmp_path).stdout == f"{expected}\n"


@pytest.mark.parametrize(
    ("statement", "status", "error"),
    [("pass", 0, ""), ("exit(0)", 0, ""), ("exit(3)", 3, ""), ("open('')", 1, "error: ")],
)
def test_program_exit_preserves_status_output_and_handlers(statement, status, error):
    code = f"""
import atexit
from askance.core.process import run_program
with run_program():
    atexit.register(print, "handled")
    print("done")
    {statement}
"""
    process = run_command(sys.executable, "-c", code, check=False, PYTHONUNBUFFERED="")
    assert (process.returncode, process.stdout, process.stderr[:7]) == (
        status,
        "done\nhandled\n",
        error,
    )


def test_program_exit_finalizes_objects(tmp_path):
    code = """
import sys
from askance.core.process import run_program
assert not {"numpy", "torch", "pydantic"} & sys.modules.keys()
with run_program():
    file = open("unclosed.txt", "w")
    file.write("flushed")
"""
    run_command(sys.executable, "-c", code, cwd=tmp_path)
    assert (tmp_path / "unclosed.txt").read_text() == "flushed"


@pytest.mark.parametrize(
    ("source", "status"),
    [
        ("raise_signal(SIGINT)", 130),
        # As an extension module does when its initialization is interrupted.
        ("try: raise_signal(SIGINT)\nexcept BaseException: raise ImportError from None", 130),
        # During shutdown the signal ends the process, which a shell also reports as 130.
        ("import atexit; atexit.register(raise_signal, SIGINT)", -signal.SIGINT),
    ],
)
def test_interrupt_prints_no_traceback(tmp_path, source, status):
    (tmp_path / "library.py").write_text(f"from signal import SIGINT, raise_signal\n{source}")
    code = """
import signal
from askance.core.process import run_program
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with SIG_IGN
with run_program():
    import library
"""
    process = run_command(sys.executable, "-c", code, cwd=tmp_path, check=False)
    assert (process.returncode, process.stderr) == (status, "")
