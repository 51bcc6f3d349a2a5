"""Joins the Ray cluster at an address, and never starts one."""

import logging
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any
from urllib.parse import urlsplit

from togi.errors import InputError
from togi.extras import the_extra
from togi.remote.errors import RemoteError

_CLIENT_PORT = 10001
_HEAD_PORT = 6379
_ANSWER_SECONDS = 10
# Only the head's own port serves this method.
_HEAD_METHOD = "/ray.rpc.NodeInfoGcsService/GetClusterId"
# Ray reads these as it is imported.
_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_AUTO_CONNECT": "0",  # Or a call after the connection is lost would start a local cluster.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # Or `uv run togi` would upload the working folder.
    "RAY_gcs_server_request_timeout_seconds": "20",  # Also how long it looks for a node on this machine.
}


def import_ray() -> Any:
    os.environ.update(_SETTINGS)
    try:
        import grpc  # type: ignore[import-untyped]  # noqa: F401 (Ray imports it only once it connects)
        import ray
    except ImportError:
        raise InputError(f"Tuning on a cluster needs {the_extra('cluster')}") from None
    return ray


def parse_address(address: str) -> tuple[str, int]:
    with suppress(ValueError):
        parts = urlsplit(address)
        if parts.hostname and address.removesuffix("/") == f"ray://{parts.netloc}" and "@" not in address:
            parts.hostname.encode("idna")
            if parts.port != 0:
                return parts.hostname, parts.port or _CLIENT_PORT
    raise InputError(f"{address!r} is not an address of the form ray://HOST[:PORT].")


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """Gives the `ray` module. The port may be Ray Client's or, on one of the nodes, the head's own."""
    host, port = parse_address(address)
    ray, endpoint = import_ray(), f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    try:
        socket.create_connection((host, port), _ANSWER_SECONDS).close()
    except OSError as error:
        raise RemoteError(
            f"No Ray cluster can be reached at {endpoint}: {error.strerror or error}. "
            f"`ray start --head` listens on port {_CLIENT_PORT}, if it has ray[client], and on {_HEAD_PORT}."
        ) from None
    as_node = _is_head_port(endpoint, port)
    with redirect_stdout(sys.stderr):  # Ray prints the news of a lost node, which would spoil a JSON report.
        try:
            _join(ray, endpoint, as_node)
            yield ray
        finally:
            ray.shutdown()


def gist(error: BaseException) -> str:
    """Ray's messages may hold a traceback from another process, which ends with the cause."""
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return lines[-1 if "Traceback" in str(error) else 0].strip().removesuffix(".")


def _join(ray: Any, endpoint: str, as_node: bool) -> None:
    try:
        ray.init(
            endpoint if as_node else f"ray://{endpoint}", logging_level=logging.ERROR, log_to_driver=False
        )
    except Exception as error:  # Ray raises many kinds, some of them from the server.
        message = f"The Ray cluster at {endpoint} cannot be joined: {gist(error)}."
        if as_node:
            message += f" That port serves only the cluster's own nodes. From elsewhere, use {_CLIENT_PORT}."
        elif "Starting Ray client server failed" in message:
            message += " If that log is empty, start the head with GRPC_ENABLE_FORK_SUPPORT=0."
        raise RemoteError(message) from None


def _is_head_port(endpoint: str, port: int) -> bool:
    """Either kind can be on any port, and Ray retries for minutes at the wrong one."""
    import grpc

    if os.environ.get("RAY_USE_TLS", "").lower() in ("1", "true"):
        return port == _HEAD_PORT
    with grpc.insecure_channel(endpoint, [("grpc.enable_http_proxy", 0)]) as channel:
        try:
            channel.unary_unary(_HEAD_METHOD)(b"", timeout=_ANSWER_SECONDS)
        except grpc.RpcError as error:
            if error.code() not in (grpc.StatusCode.UNIMPLEMENTED, grpc.StatusCode.UNAUTHENTICATED):
                raise RemoteError(
                    f"What listens at {endpoint} does not answer as Ray does. "
                    f"Give Ray Client's port, usually {_CLIENT_PORT}, or the head's, usually {_HEAD_PORT}."
                ) from None
            return error.code() == grpc.StatusCode.UNAUTHENTICATED
    return True
