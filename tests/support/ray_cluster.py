"""A Ray cluster on loopback that contacts nothing else."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from support import ray_node
from support.ray_node import LOOPBACK
from support.sshd import free_port

ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Ray then takes loopback for its address, and does not look for a route to a public name server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_AUTH_MODE": "disabled",
    # gRPC's handlers can abort the process that Ray Client's proxy forks for each client.
    "GRPC_ENABLE_FORK_SUPPORT": "0",
}

_QUICK_TO_NOTICE_A_DEATH = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
# The proxy's range is fixed, so two clusters on one machine would race for the same ports.
_OWN_PORTS_FOR_CLIENTS = """
import sys
if "--mode=proxy" in sys.orig_argv:
    import ray.util.client.server.proxier as proxier
    proxier.MIN_SPECIFIC_SERVER_PORT, proxier.MAX_SPECIFIC_SERVER_PORT = {0}, {0} + 100
"""
_STARTUP_SECONDS = 60


class Cluster:
    def __init__(self, folder):
        self._folder, self._head_port, self._client_port = folder, free_port(), free_port()
        self.head_address = f"ray://{LOOPBACK}:{self._head_port}"
        self.client_address = f"ray://{LOOPBACK}:{self._client_port}"

    @contextmanager
    def head(self):
        with self._running(
            _OWN_PORTS_FOR_CLIENTS.format(free_port()),
            num_cpus=2,
            gcs_server_port=self._head_port,
            ray_client_server_port=self._client_port,
            _system_config=_QUICK_TO_NOTICE_A_DEATH,
        ) as process:
            _await_listening(self._client_port)
            yield process

    def node(self, prelude=""):
        """Each of its Python processes runs `prelude` first."""
        return self._running(prelude, num_cpus=1, gcs_address=f"{LOOPBACK}:{self._head_port}")

    @contextmanager
    def _running(self, prelude, **parameters):
        site = tempfile.mkdtemp(dir=self._folder)
        Path(site, "sitecustomize.py").write_text(prelude)
        with subprocess.Popen(
            [sys.executable, "-m", ray_node.__name__, json.dumps({"temp_dir": self._folder, **parameters})],
            env=os.environ | ENVIRONMENT | {"PYTHONPATH": os.pathsep.join([site, *sys.path])},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        ) as process:
            assert b"ready\n" in process.stdout, "Ray did not start"
            yield process


@contextmanager
def loopback_cluster():
    # Ray puts sockets there, for which the path of a test's folder is too long.
    with (
        tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder,
        (cluster := Cluster(folder)).head(),
    ):
        yield cluster


def _await_listening(port):
    deadline = time.monotonic() + _STARTUP_SECONDS
    while True:
        with suppress(ConnectionRefusedError), socket.create_connection((LOOPBACK, port)):
            return
        assert time.monotonic() < deadline, "Ray Client's server did not start"
        time.sleep(0.05)
