"""Downloads, against a server on loopback."""

import hashlib
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from askance.core.config.loading import parse_corpus_entry
from askance.core.errors import AskanceError
from askance.data.corpora import downloader
from askance.data.corpora.download import Download, fetch_files
from askance.data.corpora.downloader import CONNECTION_COUNT, MAX_FAILURES, MAX_RATE_LIMITS
from askance.data.corpora.formats import FORMATS, get_clip_downloads
from askance.project.studies import load_study_params
from tests.helpers import ROOT


def build_content(name):
    return f"id,text\n1,{name}\n".encode() * 1000


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, self.path.lstrip("/")
        with server.lock:
            server.requests.append((name, time.monotonic()))
            fault = server.faults.pop(0) if server.faults else None
            server.active_count += 1
            server.max_active_count = max(server.max_active_count, server.active_count)
        if fault is None:
            time.sleep(server.latency_s)
        with server.lock:
            server.active_count -= 1
        status, retry_after = fault if isinstance(fault, tuple) else (200, None)
        content = build_content(name)
        self.send_response(404 if name in server.missing else status)
        self.send_header("Content-Length", str(len(content)))
        if retry_after:
            self.send_header("Retry-After", retry_after)
        self.end_headers()
        self.wfile.write(
            {"truncated": content[:100], "altered": content.upper()}.get(fault, content)
        )

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(downloader, "BACKOFF_S", 0.001)
    monkeypatch.setattr(downloader, "DEFAULT_PAUSE_S", 0.001)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.faults, server.missing, server.lock = [], [], [], threading.Lock()
        server.active_count = server.max_active_count = server.latency_s = 0
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def build_downloads(server, count=1):
    return [
        Download(
            f"toy/clips/{index}",
            f"http://127.0.0.1:{server.server_port}/{index}",
            hashlib.sha256(build_content(index)).hexdigest(),
        )
        for index in range(count)
    ]


def assert_complete(directory, count=1):
    files = {file.name: file.read_bytes() for file in (directory / "clips").iterdir()}
    assert files == {str(index): build_content(index) for index in range(count)}


def test_files_are_downloaded_once_with_bounded_concurrency(server, tmp_path):
    server.latency_s = 0.05
    for name in ("first", "second"):
        fetch_files(build_downloads(server, 20), tmp_path / name)
        assert_complete(tmp_path / name, 20)
    assert len(server.requests) == 20
    assert 1 < server.max_active_count <= CONNECTION_COUNT


def test_transient_failures_are_retried(server, tmp_path):
    server.faults = [(503, None), "truncated", "altered"]
    fetch_files(build_downloads(server), tmp_path)
    assert_complete(tmp_path)
    assert len(server.requests) == 4


@pytest.mark.parametrize(
    ("faults", "cause"),
    [
        (["altered"] * MAX_FAILURES, "SHA256"),
        ([(503, None)] * MAX_FAILURES, "503"),
        ([(429, None)] * (MAX_RATE_LIMITS + 1), "persisted after 10 pauses"),
        ([(429, "3600")], "pause of 3600 s"),
    ],
)
def test_persistent_failure_leaves_no_file(server, tmp_path, faults, cause):
    server.faults = list(faults)
    with pytest.raises(AskanceError, match=f"(?s){cause}.*ASKANCE_DATA"):
        fetch_files(build_downloads(server), tmp_path / "raw")
    assert len(server.requests) == len(faults)
    assert not list((tmp_path / "raw").iterdir())


def test_second_run_requests_only_unfinished_files(server, tmp_path):
    downloads, server.missing = build_downloads(server, 12), ["9"]
    with pytest.raises(AskanceError, match=r"(?s)404.*run again to resume"):
        fetch_files(downloads, tmp_path)
    finished = {file.name for file in (tmp_path / "clips").iterdir()}
    assert len(finished) >= 9
    server.missing, server.requests = [], []
    fetch_files(downloads, tmp_path)
    assert_complete(tmp_path, 12)
    assert not finished & {name for name, _ in server.requests}


def test_corrupt_copy_is_replaced_from_cache(server, tmp_path):
    [path] = fetch_files(build_downloads(server), tmp_path)
    path.write_bytes(b"damaged")
    fetch_files(build_downloads(server), tmp_path)
    assert_complete(tmp_path)
    assert len(server.requests) == 1


@pytest.mark.parametrize(("status", "as_date"), [(429, False), (503, False), (429, True)])
def test_retry_after_pauses_every_connection(server, tmp_path, capsys, status, as_date):
    server.latency_s = 0.3
    server.faults = [(status, formatdate(time.time() + 2.5, usegmt=True) if as_date else "1")]
    fetch_files(build_downloads(server, 2 * CONNECTION_COUNT), tmp_path)
    assert_complete(tmp_path, 2 * CONNECTION_COUNT)
    times = [request_time for _, request_time in server.requests]
    # Only the requests that were already in flight precede the end of the pause.
    assert times[CONNECTION_COUNT] - times[0] >= 1
    assert capsys.readouterr().err.count("rate limit") == 1


def test_rate_limits_do_not_count_as_failures(server, tmp_path):
    server.faults = [(429, None), (429, "soon")] * MAX_FAILURES
    fetch_files(build_downloads(server), tmp_path)
    assert_complete(tmp_path)


def test_askance_data_copy_is_verified_and_replaces_download(server, tmp_path, monkeypatch):
    monkeypatch.setenv("ASKANCE_DATA", str(tmp_path))
    downloads, local_copy = build_downloads(server), tmp_path / "toy/clips/0"
    with pytest.raises(AskanceError, match="ASKANCE_DATA has no"):
        fetch_files(downloads, tmp_path / "raw")
    local_copy.parent.mkdir(parents=True)
    local_copy.write_bytes(b"other")
    with pytest.raises(AskanceError, match="SHA-256 differs"):
        fetch_files(downloads, tmp_path / "raw")
    local_copy.write_bytes(build_content(0))
    fetch_files(downloads, tmp_path / "raw")
    assert_complete(tmp_path / "raw")
    assert not server.requests


def test_github_url_is_pinned_and_escaped():
    assert FORMATS["mustardpp"].downloads[0].url == (
        "https://raw.githubusercontent.com/cfiltnlp/MUStARD_Plus_Plus/"
        "723267b3543ee51a3c0d628d6e45172d8261d875/mustard%2B%2B_text.csv"
    )


def list_clip_downloads(study):
    entries = load_study_params(study, ROOT)["corpora"].items()
    return {name: get_clip_downloads(parse_corpus_entry(entry, name)) for name, entry in entries}


def test_only_multimodal_downloads_clips():
    assert not any(list_clip_downloads("public").values())
    clips = list_clip_downloads("multimodal")
    assert {name: len(files) for name, files in clips.items()} == {
        "mustardpp": 1201,
        "mustard": 688,
        "etsa2": 0,
    }
    assert clips["mustardpp"][0].path == "mustardpp/audio/1_10004_u.wav"
    assert clips["mustard"][0].url == (
        "https://raw.githubusercontent.com/ik4sumi/SarCAN-Multimodal-Sarcasm-Detection/"
        "4bc26c176624b6439716b61d355cdaa3fb227959/data/utterances_final/1_10004.mp4"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "etsa2"}, "needs the format mustard or mustardpp; got etsa2"),
        ({"format": "mustard", "clips": ["mine"]}, "must be false if clips is set"),
    ],
)
def test_conflicting_download_clips_is_rejected(options, message):
    entry = {"folder": ".", "gaze_from": "a", "download_clips": True} | options
    with pytest.raises(AskanceError, match=message):
        get_clip_downloads(parse_corpus_entry(entry, "entry"))
