import getpass

import pytest
from support.sshd import free_port

from togi.errors import InputError
from togi.remote.errors import RemoteError
from togi.remote.ssh import Login


@pytest.mark.parametrize(
    ("address", "login"),
    [
        ("ssh://board", Login("board")),
        ("ssh://pi@pi-4.local:2222/", Login("pi-4.local", "pi", 2222)),
        ("ssh://root@[::1]:22", Login("::1", "root", 22)),
    ],
)
def test_an_address_names_a_host_and_may_add_a_user_and_a_port(address, login):
    assert Login.parse(address) == login


@pytest.mark.parametrize(
    "rest", ["", "-V", "-v@board", "me@-V", "a b", "a;b", "$HOME", "board:0", "board:65536", "board/x", "a\n"]
)
def test_an_address_cannot_become_an_option_or_a_command(rest):
    with pytest.raises(InputError, match=r"ssh://\[USER@\]HOST"):
        Login.parse(f"ssh://{rest}")


def test_files_and_arguments_arrive_unchanged(board):
    content, awkward = bytes(range(256)) * 1000, "it's $HOME; *"
    sent = {"copy": b'#!/bin/sh\ncat "$1" empty >"$2"; printf %s "$1"', awkward: content, "empty": b""}
    login = Login("127.0.0.1", getpass.getuser(), board.port)
    reply = login.execute(["./copy", awkward, "a result"], sent, ["empty", "a result"])
    assert (reply.printed, reply.files) == (awkward, [b"", content])


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (b"#!/bin/sh\necho no luck >&2; exit 3", r"status 3\.\n  no luck"),
        (b"#!/bin/sh\nkill -ILL $$", "lacks an instruction"),
        (b"\x7fELF" + bytes(60), "another architecture"),
    ],
    ids=["status", "instruction", "architecture"],
)
def test_a_failure_on_the_board_is_explained(board, script, cause):
    with pytest.raises(RemoteError, match=cause):
        Login("board").execute(["./program"], {"program": script})


def test_a_board_that_does_not_answer_is_explained(board):
    with pytest.raises(RemoteError, match=r"(?s)cannot be reached.*Connection refused"):
        Login("board", port=free_port()).execute(["true"])


def test_a_missing_client_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(RemoteError, match="openssh-client"):
        Login("board").execute(["true"])
