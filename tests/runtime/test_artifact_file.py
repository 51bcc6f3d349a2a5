import dataclasses
import io
import json
import mmap
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.small_models import inert_artifact

from togi.errors import ModelError
from togi.runtime.artifact_file import (
    is_artifact_file,
    load_artifact,
    read_artifact,
    save_artifact,
    write_artifact,
)
from togi.runtime.metadata import encode_artifact


def content_of(artifact):
    file = io.BytesIO()
    write_artifact(artifact, file)
    return file.getvalue()


def read(content):
    return read_artifact(io.BytesIO(content), "The file")


def assembled(header, code=b"\xc3", weights=b"", version=1):
    """Follows docs/file-format.md and shares no code with the writer, so it pins the format."""
    content = (
        b"\x89TOGI\r\n\x1a" + struct.pack("<IIQQQ", version, 0, len(header), len(code), len(weights)) + header
    )
    for section in (code, weights):
        content += bytes(-len(content) % 4096) + section
    return content + struct.pack("<I", zlib.crc32(content))


GOOD = content_of(inert_artifact())
VERSION_1_HEADER = {
    "inputs": [
        {"name": "x", "shape": [2], "dtype": "uint8", "quantization": {"scale": 0.5, "zero_point": 3}}
    ],
    "outputs": [{"name": "y", "shape": [], "dtype": "float32", "quantization": None}],
    "target": "x86-64",
    "architecture": "x86_64",
    "features": ["sse2"],
    "symbols": {"togi_run": 0, "togi_serve": 0},
    "arena_bytes": 64,
    "scratch_bytes": 0,
    "checks": [],
    "kernels": [
        {"name": "k", "nodes": ["n"], "schedule": "", "operations": 2, "bytes_moved": 6, "parallel": False}
    ],
}
ADDED_IN_VERSION_2 = {"blocks": [], "pinned": {}, "sizes": None}
SHARING = {"dependencies": [], "most_chunks": 1, "roams": False, "functions": []}
ADDED_IN_VERSION_3 = {"variables": [], "kernels": [VERSION_1_HEADER["kernels"][0] | SHARING]}
FREE_HEADER = (
    VERSION_1_HEADER
    | ADDED_IN_VERSION_2
    | {
        "inputs": [VERSION_1_HEADER["inputs"][0] | {"shape": ["n"]}],
        "sizes": {
            "dimensions": ["n"],
            "steps": [["number", -1, 0], ["mul", 0, 1], ["number", 9, 0], ["add", 2, 3]],
            "assumptions": [[4, "n <= 9"]],
            "arena": 0,
            "scratch": 3,
            "outputs": [[]],
            "counted": [],
        },
    }
)


@pytest.mark.parametrize("weight_bytes", [0, 5000, 3 << 20])
def test_every_field_survives(tmp_path, weight_bytes):
    original = inert_artifact(weight_bytes)
    save_artifact(original, tmp_path / "net")
    loaded = load_artifact(tmp_path / "net")
    assert vars(dataclasses.replace(loaded, weights=None)) == vars(
        dataclasses.replace(original, weights=None)
    )
    assert loaded.weights.tobytes() == original.weights.tobytes()
    assert loaded.weights.ctypes.data % mmap.PAGESIZE == 0
    assert is_artifact_file(tmp_path / "net")


def test_the_documented_format_is_read():
    artifact = read(assembled(json.dumps(VERSION_1_HEADER).encode(), b"code", b"weights"))
    assert (artifact.code, artifact.weights.tobytes()) == (b"code", b"weights")
    assert json.loads(json.dumps(encode_artifact(artifact))) == (
        VERSION_1_HEADER | ADDED_IN_VERSION_2 | ADDED_IN_VERSION_3
    )


def test_the_documented_sizes_are_read():
    artifact = read(assembled(json.dumps(FREE_HEADER).encode(), version=2))
    assert json.loads(json.dumps(encode_artifact(artifact))) == FREE_HEADER | ADDED_IN_VERSION_3
    assert artifact.coverage.unmet_condition([np.zeros(9, np.uint8)]) is None
    assert artifact.coverage.unmet_condition([np.zeros(10, np.uint8)]) == "n <= 9"


@pytest.mark.parametrize(
    "change",
    [
        {"dimensions": ["m"]},
        {"steps": [["add", 0, 1]]},
        {"steps": [["pow", 0, 0]] * 4},
        {"assumptions": [[5, "beyond"]]},
        {"arena": 5},
        {"outputs": [[0]]},
        {"counted": [[0, 0]]},
    ],
)
def test_inconsistent_sizes_are_refused(change):
    with pytest.raises(ModelError, match="invalid header"):
        read(
            assembled(json.dumps(FREE_HEADER | {"sizes": FREE_HEADER["sizes"] | change}).encode(), version=2)
        )


def test_damage_to_any_byte_is_found():
    for position in [*range(64), *range(64, len(GOOD), 61), *range(len(GOOD) - 8, len(GOOD))]:
        damaged = bytearray(GOOD)
        damaged[position] ^= 0x10
        with pytest.raises(ModelError):
            read(damaged)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        pytest.param(b"", "is empty", id="empty"),
        pytest.param(GOOD[:3], "truncated", id="cut in the magic"),
        pytest.param(GOOD[:20], "truncated", id="cut in the preamble"),
        pytest.param(GOOD[:-1], "truncated", id="cut at the end"),
        pytest.param(GOOD + b"\n", "damaged", id="too long"),
        pytest.param(GOOD.replace(b"\r\n", b"\n"), "copied as text", id="line ends"),
        pytest.param(GOOD[:8] + b"\x63" + GOOD[9:], "format version 99.*Upgrade", id="newer"),
        pytest.param(b"\x08\x08\x12\x07pytorch", "not a .togi file.*togi.compile", id="onnx"),
        pytest.param(b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull", id="pointer"),
        pytest.param(assembled(b"{"), "invalid header", id="not json"),
        pytest.param(assembled(b"[" * 100_000), "invalid header", id="nested"),
    ],
)
def test_a_bad_file_is_explained(content, cause):
    with pytest.raises(ModelError, match=cause):
        read(content)


def test_a_bad_path_is_explained(tmp_path):
    with pytest.raises(ModelError, match="does not exist"):
        load_artifact(tmp_path / "absent")
    with pytest.raises(ModelError, match="cannot be read"):
        load_artifact(tmp_path)
    with pytest.raises(ModelError, match="not a valid path"):
        load_artifact(tmp_path / "\0")
    assert not is_artifact_file(tmp_path)


@given(
    field=st.sampled_from(sorted(VERSION_1_HEADER)),
    value=st.sampled_from([None, -1, 1.5, True, [0], [{}], {"run": 1}, [{"name": "x", "shape": [-1]}]]),
)
def test_a_malformed_header_is_refused_despite_its_checksum(field, value):
    with pytest.raises(ModelError, match="invalid header"):
        read(assembled(json.dumps(VERSION_1_HEADER | {field: value}).encode()))
