import json

import numpy as np
import pytest
from support.graphs import integers, model_of, node
from support.small_models import saved, scaling

LIB = "--format", "lib", "-o", "out"


@pytest.fixture
def net(tmp_path):
    return saved(scaling(shape=(200, 3)), tmp_path / "my-net.onnx")


def metadata(tmp_path):
    return json.loads((tmp_path / "out" / "metadata.json").read_text())


def names_in(folder):
    return sorted(path.name for path in folder.iterdir() if path.name != "cache")


def test_a_library_is_a_folder_named_after_the_model(togi_command, net, tmp_path):
    printed = togi_command("export", net, *LIB, "--target", "cortex-m0").out
    assert names_in(tmp_path / "out") == [
        "CMakeLists.txt",
        "example.c",
        "libmy_net.a",
        "metadata.json",
        "my_net.h",
    ]
    assert f"{metadata(tmp_path)['arena_bytes']} bytes of arena" in printed
    assert metadata(tmp_path)["rounding"] == "reference"


def test_limits_that_are_met_exactly_pass(togi_command, net, tmp_path):
    togi_command("export", net, *LIB, "--ram-limit", "1MiB", "--flash-limit", "0.5M")
    sizes = metadata(tmp_path)
    flash = sizes["weights_bytes"] + sizes["code_bytes"]
    togi_command("export", net, *LIB, "--ram-limit", sizes["arena_bytes"], "--flash-limit", flash)
    assert (
        f"need {flash} bytes" in togi_command("export", net, *LIB, "--flash-limit", flash - 1, status=2).err
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--ram-limit", "2k"), "but the RAM limit is 2048"),
        (("--flash-limit", "0.125 KiB"), "but the flash limit is 128"),
        (("--ram-limit", "lots"), "--ram-limit takes a number of bytes"),
        (("--threads", "0"), "`threads` must be"),
        (("--target", "x86-64,aarch64"), "aarch64"),
        (("--target", "cortex-m4,cortex-m7"), "cannot ask its CPU"),
        (("--target", "cortex-m4", "--format", "exe"), "Use --format lib"),
        (("-o", "absent/out"), "its folder does not exist"),
        (("-o", "my-net.onnx"), "is a file"),
        (("-o", "my-net.onnx", "--format", "exe"), "is the model itself"),
        (("-o", ".", "--format", "exe"), "is a directory"),
    ],
)
def test_a_refusal_writes_nothing(togi_command, net, tmp_path, options, cause):
    assert cause in togi_command("export", net, *LIB, *options, status=2).err
    assert names_in(tmp_path) == ["my-net.onnx"]


def test_only_an_earlier_export_is_overwritten(togi_command, tmp_path):
    net, out = saved(scaling(), tmp_path / "net.onnx"), tmp_path / "out"
    out.mkdir()
    (out / "CMakeLists.txt").write_text("mine")
    assert "CMakeLists.txt, which togi did not write" in togi_command("export", net, *LIB, status=2).err
    (out / "CMakeLists.txt").rename(out / "notes.txt")
    for target in "x86-64", "rv32imc":
        togi_command("export", net, *LIB, "--target", target)
    assert metadata(tmp_path)["architecture"] == "riscv32"
    assert (out / "notes.txt").read_text() == "mine" and len(names_in(out)) == 6


def test_only_a_free_batch_is_assumed(togi_command, tmp_path):
    batched = saved(scaling(shape=("batch", 3)), tmp_path / "batched.onnx")
    assert "Taking 'x' to be (1, 3)" in togi_command("export", batched, *LIB).err
    free = saved(scaling(shape=("batch", "length", 3)), tmp_path / "free.onnx")
    assert "--shapes x=NxNx3" in togi_command("export", free, *LIB, status=2).err
    togi_command("export", free, *LIB, "--shapes", "x=2x5x3")
    assert metadata(tmp_path)["outputs"][0]["shape"] == [2, 5, 3]


def test_a_shape_that_an_input_decides_is_refused(togi_command, tmp_path):
    model = model_of([node("Reshape", "x shape")], {"x": np.zeros(6, np.float32), "shape": integers(2, 3)})
    assert (
        "make that a constant"
        in togi_command("export", saved(model, tmp_path / "n.onnx"), *LIB, status=2).err
    )


def test_a_compiled_file_is_refused(togi_command, tmp_path):
    togi_command("compile", saved(scaling(), tmp_path / "net.onnx"))
    assert "already compiled" in togi_command("export", "net.togi", *LIB, status=2).err
