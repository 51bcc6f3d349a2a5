"""Runs one command on a board, in a folder of its own, through the system's ssh client.

The board needs a POSIX shell and its utilities, but no scp, sftp, tar or mktemp.
"""

import io
import re
import secrets
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

from togi.errors import InputError
from togi.remote.errors import RemoteError, quoted, required_program

# A name starts with no dash, and holds nothing that the shell of a ProxyCommand would act on.
_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]*"
_ADDRESS = re.compile(
    rf"ssh://(?:(?P<user>{_NAME}(?:@{_NAME})?)@)?"
    rf"(?:(?P<host>{_NAME})|\[(?P<ipv6>[0-9A-Fa-f:.]+(?:%{_NAME})?)\])"
    r"(?::(?P<port>[0-9]{1,5}))?/?"
)
_HIGHEST_PORT = 65535
# A login script may print to standard output before the command does.
_REPLY_FOLLOWS = "togi-reply-follows"
_STANDARD_OUTPUT = "standard-output"


class _Status(IntEnum):
    NO_ROOM = 90
    NOT_EXECUTABLE = 126
    ILLEGAL_INSTRUCTION = 128 + 4
    KILLED = 128 + 9
    SSH_FAILED = 255


_EXPLANATIONS: Mapping[int, str] = {
    _Status.NO_ROOM: "cannot store files in its temporary folder, which is $TMPDIR or /tmp there",
    _Status.NOT_EXECUTABLE: (
        "cannot execute the program. Either --target names another architecture, "
        "or its temporary folder, which is $TMPDIR or /tmp there, is mounted noexec"
    ),
    _Status.ILLEGAL_INSTRUCTION: "lacks an instruction of the target. Leave out --target to use its own",
    _Status.KILLED: "killed the program, most likely for lack of memory",
    _Status.SSH_FAILED: "cannot be reached, or refused the login. Check that plain ssh works",
}


@dataclass(frozen=True)
class Reply:
    printed: str
    files: list[bytes]


@dataclass(frozen=True)
class Login:
    """What is None is left to the user's ssh configuration."""

    host: str
    user: str | None = None
    port: int | None = None

    @classmethod
    def parse(cls, address: str) -> Self:
        match = _ADDRESS.fullmatch(address)
        port = int(match["port"]) if match and match["port"] else None
        if not match or (port is not None and not 1 <= port <= _HIGHEST_PORT):
            raise InputError(f"{address!r} is not an address of the form ssh://[USER@]HOST[:PORT].")
        return cls(match["host"] or match["ipv6"], match["user"], port)

    def execute(
        self, command: Sequence[str], sent: Mapping[str, bytes] | None = None, fetched: Sequence[str] = ()
    ) -> Reply:
        """Puts the files `sent` in a new folder, runs `command` there, and removes the folder."""
        sent = sent or {}
        script = _script(command, sent, [_STANDARD_OUTPUT, *fetched])
        done = subprocess.run(self._ssh(script), input=b"".join(sent.values()), capture_output=True)
        if done.returncode:
            cause = _EXPLANATIONS.get(done.returncode, f"ended '{command[0]}' with status {done.returncode}")
            raise RemoteError(f"{self.host} {cause}.{quoted(done.stderr)}")
        try:
            printed, *files = _unpack(done.stdout, 1 + len(fetched))
        except ValueError:
            raise RemoteError(
                f"{self.host} sent no complete reply. Its login must be allowed to run any command."
                + quoted(done.stderr)
            ) from None
        return Reply(printed.decode(errors="replace"), files)

    def _ssh(self, script: str) -> list[str]:
        return [
            required_program("ssh", "openssh-client"),
            "-T",  # a terminal would alter the bytes
            *(["-l", self.user] if self.user else []),
            *(["-p", str(self.port)] if self.port else []),
            "--",
            self.host,
            shlex.join(["exec", "sh", "-c", script]),
        ]


def _script(command: Sequence[str], sent: Mapping[str, bytes], fetched: Sequence[str]) -> str:
    """One line without a backslash, so that any login shell passes it on unchanged."""
    # dd can count on whole blocks from a file, but not from a pipe.
    cuts = [
        f"dd of={shlex.quote(name)} bs={len(content)} count=1 2>/dev/null"
        if content
        else f": >{shlex.quote(name)}"
        for name, content in sent.items()
    ]
    steps = [
        f'folder="${{TMPDIR:-/tmp}}/togi-{secrets.token_hex(8)}"',
        f'mkdir -m 700 "$folder" && cd "$folder" || exit {_Status.NO_ROOM}',
        'folder="$PWD"',
        """trap 'cd /; rm -rf "$folder"' EXIT""",
        "trap 'exit 1' HUP INT PIPE TERM",
        f"cat >sent && {{ {' && '.join([*cuts, ':'])}; }} <sent || exit {_Status.NO_ROOM}",
        "chmod u+x ./*",
        "rm sent",
        f"{shlex.join(command)} >{_STANDARD_OUTPUT} || exit",
        f"echo {_REPLY_FOLLOWS}",
        f'for file in {shlex.join(fetched)}; do wc -c <"$file" && cat "./$file" || exit; done',
    ]
    return "; ".join(steps)


def _unpack(received: bytes, count: int) -> list[bytes]:
    """Each file is a line with its length, and then its bytes."""
    stream = io.BytesIO(received.partition(f"{_REPLY_FOLLOWS}\n".encode())[2])
    files = []
    for _ in range(count):
        length = int(stream.readline())
        files.append(stream.read(length))
        if len(files[-1]) != length:
            raise ValueError("the reply is cut short")
    return files
