"""A real two-node Ray cluster in an isolated network namespace."""

import os
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress

import psutil
import pytest

from tests.helpers import build_environment, run_command

HEAD_ADDRESS = "127.0.0.1:6379"
_LOOPBACK_UP = """
import fcntl, socket, struct, sys
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH14x", b"lo", IFF_UP))
print(flush=True)
sys.stdin.read()
"""
_WAIT_FOR_NODES = f"""
import ray, time
ray.init("{HEAD_ADDRESS}")
while sum(node["Alive"] for node in ray.nodes()) < 2:
    time.sleep(0.2)
"""
_NO_USAGE_STATS = {"RAY_USAGE_STATS_ENABLED": "0"}


requires_network_namespace = pytest.mark.skipif(
    run_command("sh", "-c", "unshare -rn true", check=False).returncode != 0,
    reason="needs unshare -rn",
)


@contextmanager
def isolate_network():
    """Yield the command prefix that enters a namespace with only a loopback interface."""
    arguments = ["unshare", "-rn", sys.executable, "-c", _LOOPBACK_UP]
    with subprocess.Popen(
        arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as namespace_process:
        assert namespace_process.stdout.readline() == b"\n"
        yield [
            "nsenter",
            f"--target={namespace_process.pid}",
            "--user",
            "--net",
            "--preserve-credentials",
        ]


class Cluster:
    """A head and one worker node with `cpus` cores, in the namespace of `namespace_prefix`.

    `inside` is the command prefix that reaches it. Closing `stack` kills the nodes.
    """

    def __init__(self, namespace_prefix, stack, cpus):
        self.inside = [*namespace_prefix, "env", f"RAY_AUTH_TOKEN={secrets.token_hex()}"]
        self._stack = stack
        # Not tmp_path: Unix socket paths have a length limit.
        temp_directory = stack.enter_context(
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        )
        self._start_node(
            "--head", "--port=6379", "--include-dashboard=false", f"--temp-dir={temp_directory}"
        )
        self.add_node(cpus)

    def add_node(self, cpus=1):
        """Start a worker node with `cpus` cores, and wait until two nodes are alive."""
        device = f"/dev/tcp/{HEAD_ADDRESS.replace(':', '/')}"
        wait_script = f"until (: <{device}) 2>/dev/null; do sleep 0.2; done"
        run_command("timeout", "120", *self.inside, "bash", "-c", wait_script)
        self._node = self._start_node(f"--address={HEAD_ADDRESS}", cpus=cpus)
        run_command(
            "timeout", "120", *self.inside, sys.executable, "-c", _WAIT_FOR_NODES, **_NO_USAGE_STATS
        )

    def kill_node(self):
        """Send SIGKILL to every process of the worker node."""
        _kill_process_tree(self._node)

    def is_node_busy(self):
        """Return whether the worker node is running a task."""
        return any(
            "Worker.run_task" in " ".join(arguments)
            for arguments in _iter_command_lines(self._node)
        )

    def _start_node(self, *options, cpus=1):
        common_options = [
            "--block",
            f"--num-cpus={cpus}",
            "--num-gpus=0",
            "--object-store-memory=200000000",
        ]
        node = subprocess.Popen(
            [*self.inside, "ray", "start", *common_options, "--disable-usage-stats", *options],
            env=build_environment(**_NO_USAGE_STATS),
            cwd="/",
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._stack.callback(_kill_process_tree, node)
        return node


@contextmanager
def start_cluster(cpus=1):
    """Yield a `Cluster` whose head has one core and whose worker node has `cpus`."""
    with isolate_network() as namespace_prefix, ExitStack() as stack:
        yield Cluster(namespace_prefix, stack, cpus)


def wait_until(condition, timeout_s=300):
    """Poll `condition` until it is true. Fail after `timeout_s` seconds."""
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def _list_process_tree(node):
    if node.poll() is not None:
        return []
    return [psutil.Process(node.pid), *psutil.Process(node.pid).children(recursive=True)]


def _iter_command_lines(node):
    for process in _list_process_tree(node):
        with suppress(psutil.Error):
            yield process.cmdline()


def _kill_process_tree(node):
    for process in _list_process_tree(node):
        with suppress(ProcessLookupError):
            os.kill(process.pid, signal.SIGKILL)
    node.wait()
