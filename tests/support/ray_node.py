"""A program that is one node of a loopback Ray cluster. Its argument holds Ray's parameters, as JSON.

`ray start` will not do. Even with the dashboard and usage statistics off, its API server asks the clouds'
metadata addresses where it is running, and reports that statistics are off.
"""

import json
import os
import signal
import sys
from contextlib import suppress

LOOPBACK = "127.0.0.1"
NODE_PID = "TOGI_TEST_NODE_PID"
"""Every process of a node has this variable. SIGTERM to the process that it names kills them all."""

_OBJECT_STORE_BYTES = 100 << 20


def _serve(parameters):
    """Until standard input closes, as it does however the tests end."""
    from ray._private.accelerators import get_all_accelerator_resource_names
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    class NodeWithoutApiServer(Node):
        def start_head_processes(self):
            assert hasattr(Node, "start_api_server"), "This Ray starts its API server in another way"
            super().start_head_processes()

        def start_api_server(self, **_):
            pass

    # Where it finds a TPU, Ray asks a metadata address about it. Given a count, it does not look.
    accelerators = dict.fromkeys(set(get_all_accelerator_resource_names()) - {"GPU"}, 0)
    settings = RayParams(
        node_ip_address=LOOPBACK,
        num_gpus=0,
        resources=accelerators,
        object_store_memory=_OBJECT_STORE_BYTES,
        include_dashboard=False,
        include_log_monitor=False,
        no_monitor=True,
        **parameters,
    )
    NodeWithoutApiServer(
        settings, "gcs_address" not in parameters, shutdown_at_exit=False, spawn_reaper=False
    )
    print("ready", flush=True)
    sys.stdin.read()


def _kill_descendants():
    import psutil  # Ray's own copy

    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            process.kill()


if __name__ == "__main__":
    os.environ[NODE_PID] = str(os.getpid())
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        _serve(json.loads(sys.argv[1]))
    finally:
        _kill_descendants()
