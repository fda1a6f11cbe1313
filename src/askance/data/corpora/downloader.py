"""HTTP downloads that are verified, retried, and paused together at a server's rate limit."""

import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import pooch
import requests
from urllib3 import Retry
from urllib3.exceptions import InvalidHeader

CONNECTION_COUNT = 4
MAX_FAILURES = 4  # for one file
MAX_RATE_LIMITS = 10  # for one file; these do not count as failures
MAX_PAUSE_S = 900
BACKOFF_S = 1.0  # doubled after each failure
DEFAULT_PAUSE_S = 60.0  # GitHub's advice for a 429 with no Retry-After
_TIMEOUT_S = 60


class DownloadError(Exception):
    """A file could not be downloaded. The message gives the last cause."""


class Downloader:
    """Downloads files into `cache_directory`, named by their SHA-256. Threads may share it."""

    def __init__(self, cache_directory: Path) -> None:
        self._cache_directory = cache_directory
        self._resume_time = 0.0
        self._lock, self._cancelled = threading.Lock(), threading.Event()
        pooch.get_logger().setLevel("WARNING")  # it would log a line for each of 1,900 files

    def download_file(self, url: str, sha256: str) -> Path:
        """Return the cached file with this `sha256`, after downloading `url` if there is none."""
        self._cache_directory.mkdir(parents=True, exist_ok=True)
        store = pooch.Pooch(self._cache_directory, "", {sha256: sha256}, urls={sha256: url})
        http = pooch.HTTPDownloader(timeout=_TIMEOUT_S, chunk_size=2**16)
        failure_count = rate_limit_count = 0
        while True:
            self._wait_until_resumed()
            try:
                return Path(store.fetch(sha256, downloader=http))
            # pooch raises ValueError for a hash mismatch.
            except (requests.RequestException, ValueError) as error:
                pause_s = _get_requested_pause(error)
                if pause_s is not None:
                    rate_limit_count += 1
                    self._pause_requests(pause_s, rate_limit_count)
                elif (failure_count := failure_count + 1) == MAX_FAILURES:
                    raise DownloadError(f"{failure_count} attempts failed: {error}") from None
                else:
                    self._cancelled.wait(BACKOFF_S * 2 ** (failure_count - 1))

    def cancel(self) -> None:
        """Interrupt every wait, and start no further request."""
        self._cancelled.set()

    def _pause_requests(self, pause_s: float, rate_limit_count: int) -> None:
        if rate_limit_count > MAX_RATE_LIMITS:
            raise DownloadError(f"the server's rate limit persisted after {MAX_RATE_LIMITS} pauses")
        if pause_s > MAX_PAUSE_S:
            raise DownloadError(f"the server's rate limit requires a pause of {pause_s:.0f} s")
        with self._lock:
            if self._resume_time <= time.monotonic():
                print(f"Pausing for {pause_s:.0f} s at the server's rate limit", file=sys.stderr)
            self._resume_time = max(self._resume_time, time.monotonic() + pause_s)

    def _wait_until_resumed(self) -> None:
        # Another thread may extend the pause during the wait.
        while not self._cancelled.wait(max(self._resume_time - time.monotonic(), 0)):
            if self._resume_time <= time.monotonic():
                return
        raise DownloadError("cancelled")


def _get_requested_pause(error: Exception) -> float | None:
    """Return the seconds that the server asks to wait, or None if `error` is not a rate limit."""
    if not isinstance(error, requests.HTTPError) or error.response is None:
        return None
    with suppress(KeyError, InvalidHeader):
        return max(Retry().parse_retry_after(error.response.headers["Retry-After"]), BACKOFF_S)
    return DEFAULT_PAUSE_S if error.response.status_code == requests.codes.too_many else None
