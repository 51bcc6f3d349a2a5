"""`--on`, which takes run, bench and verify to an emulator or a board."""

import json

import numpy as np
import pytest
from support.cross_compilers import use_gcc
from support.files import program
from support.graphs import model_of, node, noise
from support.small_models import saved, scaling, sum_and_difference

from togi.remote import Qemu
from togi.remote.ssh import Login, Reply
from togi.targets import resolve_target

A, B = noise(5, 3), noise(5, 3) + 1
ON_QEMU = ("--on", "qemu", "--target", "cortex-m4")
ON_BOARD = ("--on", "ssh://board")


@pytest.fixture(autouse=True)
def files(tmp_path):
    saved(sum_and_difference(("rows", 3)), tmp_path / "two.onnx")
    saved(scaling(), tmp_path / "scale.onnx")
    np.savez(tmp_path / "two.npz", a=A, b=B)


@pytest.fixture
def on_qemu(monkeypatch):
    program("qemu-system-arm")
    use_gcc(monkeypatch, "cortex-m4")
    return ON_QEMU


@pytest.fixture
def on_board(board, monkeypatch):
    use_gcc(monkeypatch, "x86-64")
    return ON_BOARD


@pytest.fixture(params=["on_qemu", pytest.param("on_board", marks=pytest.mark.slow)])
def elsewhere(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("machine", ["on_qemu", "on_board"])
def test_run_takes_its_shapes_from_the_inputs(togi_command, machine, request):
    togi_command("run", "two.onnx", "-i", "two.npz", "-o", "out.npz", *request.getfixturevalue(machine))
    with np.load("out.npz") as outputs:
        np.testing.assert_array_equal(outputs["sum"], B + A)
        np.testing.assert_array_equal(outputs["difference"], B - A)


def test_an_output_has_the_shape_that_the_data_decides(togi_command, elsewhere, tmp_path):
    x = np.float32([[0, 1, 0], [2, 0, 3]])
    saved(model_of([node("NonZero", "x")], {"x": x}, dtype=np.int64), tmp_path / "where.onnx")
    np.save("x.npy", x)
    togi_command("run", "where.onnx", "-i", "x.npy", "-o", "y.npy", *elsewhere)
    np.testing.assert_array_equal(np.load("y.npy"), np.nonzero(x))


def test_a_refused_input_is_explained_as_it_is_here(togi_command, elsewhere, tmp_path):
    indices = np.int64([1, 99])
    saved(model_of([node("Gather", "table i")], {"i": indices}, {"table": A}), tmp_path / "gather.onnx")
    np.save("i.npy", indices)
    here = togi_command("run", "gather.onnx", "-i", "i.npy", status=2).err.rpartition("Error: ")[2]
    assert here.strip(".\n") in togi_command("run", "gather.onnx", "-i", "i.npy", *elsewhere, status=2).err


def test_verify_checks_the_outputs_and_the_layers_there(togi_command, elsewhere):
    report = json.loads(togi_command("verify", "two.onnx", "-i", "two.npz", "--json", *elsewhere).out)
    assert report["passed"]
    assert [finding["layer"]["name"] for finding in report["layers"]] == ["sum", "difference"]


def test_verify_fails_where_the_other_machine_is_wrong(togi_command, on_qemu, monkeypatch):
    run = Qemu.run
    monkeypatch.setattr(Qemu, "run", lambda *call: {name: y + 1 for name, y in run(*call).items()})
    assert "Mismatch" in togi_command("verify", "scale.onnx", *on_qemu, status=1).out


def test_bench_under_qemu_reports_counts_and_no_time(togi_command, on_qemu):
    report = json.loads(togi_command("bench", "scale.onnx", "--kernels", "--json", *on_qemu).out)
    assert report["instructions"] == sum(report["functions"].values()) > 0
    assert "timing" not in report
    assert "a count and not a time" in togi_command("bench", "scale.onnx", "--kernels", *on_qemu).out


@pytest.mark.slow
def test_bench_on_a_board_times_the_code_for_its_own_cpu(togi_command, on_board):
    report = json.loads(togi_command("bench", "two.onnx", "--seconds", "0", "--json", *on_board).out)
    assert resolve_target(report["target"]).features == resolve_target("native").features
    assert report["timing"]["runs"] >= 3
    assert "Latency" in togi_command("bench", "scale.onnx", "--seconds", "0.01", *on_board).out


def test_a_board_that_does_not_describe_its_cpu_needs_a_target(togi_command, monkeypatch):
    monkeypatch.setattr(Login, "execute", lambda *_: Reply("", []))
    assert "--target" in togi_command("verify", "scale.onnx", *ON_BOARD, status=2).err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("run", "scale.onnx", "--on", "board"), "takes qemu or ssh://"),
        (("run", "scale.onnx", "--on", ""), "takes qemu or ssh://"),
        (("run", "scale.togi", *ON_QEMU), "the model that it came from"),
        (("run", "scale.onnx", *ON_BOARD, "--target", "cortex-m4"), "POSIX shell"),
        (("run", "scale.onnx", *ON_QEMU, "-i", "two.npz"), "'x'"),
        (("run", "two.onnx", *ON_QEMU, "-i", "two.npz", "--shapes", "a=4x3"), "(4, 3), not (5, 3)"),
        (("bench", "scale.onnx", *ON_QEMU, "--vs-peers"), "only on this machine"),
    ],
)
def test_a_mistake_is_explained(togi_command, on_qemu, arguments, cause):
    assert cause in togi_command(*arguments, status=2).err


def test_a_missing_emulator_is_named_with_its_package(togi_command, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "apt install qemu-system-arm" in togi_command("bench", "scale.onnx", *ON_QEMU, status=2).err
