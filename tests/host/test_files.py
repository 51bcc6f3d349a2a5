import os
import stat
import sys

import pytest

from togi.errors import InputError
from togi.host import write_atomically

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs links, pipes or permissions")


def write(path, **options):
    with write_atomically(path, **options) as file:
        file.write(b"new")


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), write_atomically(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(("name", "cause"), [("absent/file", "folder does not exist"), (".", "")])
def test_a_bad_destination_is_named(tmp_path, name, cause):
    with pytest.raises(InputError, match=f"cannot be written.*{cause}"):
        write(tmp_path / name)


@posix_only
def test_a_link_is_followed_and_permissions_are_kept(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(mode=0o600)
    link.symlink_to(target)
    write(link)
    assert link.is_symlink()
    assert (target.read_bytes(), stat.S_IMODE(target.stat().st_mode)) == (b"new", 0o600)


@posix_only
def test_a_private_file_replaces_a_link(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.write_bytes(b"old")
    link.symlink_to(target)
    write(link, private=True)
    assert (target.read_bytes(), link.read_bytes()) == (b"old", b"new")


@posix_only
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write(pipe)
        assert reader.read() == b"new"
    assert pipe.is_fifo()
