"""Files that are not models are named for what they are."""

import gzip
import os
import pickle

import pytest

from togi.errors import InputError, ModelError
from togi.frontends import read_model


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n", "git lfs pull"),
        (b"\n\n<!DOCTYPE html>\n<html>\xe2\x80\x94", "HTML"),
        (b"PK\x03\x04\x00\x00", "zip archive.*PyTorch"),
        (pickle.dumps({"weights": [1.0]}), "pickle"),
        (b"\x89HDF\r\n\x1a\n\x00", "HDF5"),
        (b'\x08\x01\x00\x00\x00\x00\x00\x00{"weight":', "safetensors"),
        (b"\x89PNG\r\n\x1a\n", "picture"),
        (b"\xff\xd8\xff\xe0", "picture"),
        (b"BM\x36\x10\x0e\x00\x00\x00\x00\x00", "picture"),
        (b"\x89TOGI\r\n\x1a\x01\x00", "togi.load"),
        (gzip.compress(b"model", mtime=0), "Unpack"),
        (b"404: Not Found", "is text"),
        (bytes(64), "not an ONNX or TFLite model"),
        (b"\x08\x07", "holds no graph"),
    ],
    ids=lambda argument: argument if isinstance(argument, str) else "",
)
def test_wrong_kind_of_file(tmp_path, content, message):
    path = tmp_path / "net.onnx"
    path.write_bytes(content)
    with pytest.raises(ModelError, match=rf"net\.onnx.*{message}"):
        read_model(path)
    with pytest.raises(ModelError, match=message):
        read_model(content)


def test_missing_file(tmp_path):
    with pytest.raises(ModelError, match=r"absent\.onnx' does not exist"):
        read_model(str(tmp_path / "absent.onnx"))


def test_directory(tmp_path):
    with pytest.raises(ModelError, match="is a directory"):
        read_model(tmp_path)


def test_unreadable_file(tmp_path):
    loop = tmp_path / "loop.onnx"
    loop.symlink_to(loop)  # Unlike a permission, this stops the superuser too.
    with pytest.raises(ModelError, match="cannot be read"):
        read_model(loop)


def test_invalid_path():
    with pytest.raises(ModelError, match="not a valid path"):
        read_model("a\0b")


def test_stream_that_cannot_be_mapped():
    with pytest.raises(ModelError, match="is empty"):
        read_model(os.devnull)


def test_source_of_another_type():
    with pytest.raises(InputError, match="not dict"):
        read_model({})
