"""An sshd on loopback, with throwaway keys and configuration files of its own."""

import getpass
import os
import shlex
import socket
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from support.files import absent, program

_STARTUP_SECONDS = 10
# Debian's sshd insists on this empty folder when root starts it. Its package makes it only at boot.
_PRIVILEGE_SEPARATION = Path("/run/sshd")


@dataclass(frozen=True)
class Server:
    port: int
    temporary: Path
    """The `TMPDIR` of its logins."""
    programs: Path
    """Holds an `ssh` that reads none of the user's files and knows the server as `board`."""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def loopback_sshd(folder):
    sshd = "/usr/sbin/sshd" if Path("/usr/sbin/sshd").exists() else program("sshd")
    if os.geteuid() == 0 and not _PRIVILEGE_SEPARATION.exists():
        absent(f"sshd needs {_PRIVILEGE_SEPARATION}, which scripts/system-packages makes")
    server = Server(free_port(), folder / "board's tmp", folder / "bin")
    server.temporary.mkdir()
    for key in ("host_key", "user_key"):
        subprocess.run(
            [program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True
        )
    _configure_client(folder, server)
    with subprocess.Popen(
        [sshd, "-D", "-E", folder / "log", "-f", _configure_server(folder, server)]
    ) as process:
        try:
            _await_listening(process, folder / "log")
            yield server
        finally:
            process.terminate()


def _configure_server(folder, server):
    (folder / "sshd_config").write_text(f"""
        ListenAddress 127.0.0.1:{server.port}
        HostKey "{folder / "host_key"}"
        AuthorizedKeysFile "{folder / "user_key.pub"}"
        AllowUsers {getpass.getuser()}
        AuthenticationMethods publickey
        KexAlgorithms curve25519-sha256
        DisableForwarding yes
        PermitUserRC no
        PidFile none
        StrictModes no
        SetEnv "TMPDIR={server.temporary}" "HOME={folder}"
    """)
    return folder / "sshd_config"


def _configure_client(folder, server):
    (folder / "known_hosts").write_text(f"loopback {(folder / 'host_key.pub').read_text()}")
    (folder / "ssh_config").write_text(f"""
        Host board
            Port {server.port}
        Host *
            HostName 127.0.0.1
            HostKeyAlias loopback
            IdentityFile "{folder / "user_key"}"
            IdentityAgent none
            UserKnownHostsFile "{folder / "known_hosts"}"
            GlobalKnownHostsFile /dev/null
            BatchMode yes
    """)
    server.programs.mkdir()
    client = shlex.join([program("ssh"), "-F", str(folder / "ssh_config")])
    (server.programs / "ssh").write_text(f'#!/bin/sh\nexec {client} "$@"\n')
    (server.programs / "ssh").chmod(0o755)


def _await_listening(process, log):
    deadline = time.monotonic() + _STARTUP_SECONDS
    while "Server listening" not in (said := log.read_text() if log.exists() else ""):
        assert process.poll() is None and time.monotonic() < deadline, f"sshd did not start: {said}"
        time.sleep(0.02)
