"""`togi delegates`, and --delegate on the other commands."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.delegates import Picky, install_plugins
from support.graphs import model_of, node, noise
from support.small_models import saved

from togi.delegates import registry

X = noise(1, 3, 4, 4)
SPLIT = "--delegate", "abacus:only=Relu Flatten"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    install_plugins(tmp_path, monkeypatch, abacus="support.delegates:Picky", broken="no_such_module:Delegate")
    monkeypatch.setitem(registry._OWN, "opencl", "support.delegates:Picky")  # No driver need start.
    kinds = [("Relu", "x", "a"), ("GlobalAveragePool", "a", "b"), ("Flatten", "b", "y")]
    saved(model_of([node(*each, name=each[0].lower()) for each in kinds], {"x": X}), tmp_path / "net.onnx")
    np.save(tmp_path / "x.npy", X)
    Image.new("RGB", (4, 4), (0, 255, 0)).save(tmp_path / "green.png")
    (tmp_path / "labels.txt").write_text("red\ngreen\nblue\n")


def test_each_delegate_has_devices_or_a_reason(togi_command):
    found = {each["name"]: each for each in json.loads(togi_command("delegates", "--json").out)}
    [device] = found["abacus"]["devices"]
    assert (device["name"], device["kind"], device["driver"]) == ("abacus", "npu", "1.0")
    assert found["opencl"]["aliases"] == ["gpu"] and found["onnxruntime"]["available"]
    assert not found["broken"]["available"] and "no_such_module" in found["broken"]["reason"]
    assert "unavailable: hexagon needs" in togi_command("delegates").out


def test_run_classify_and_bench(togi_command):
    togi_command("run", "net.onnx", "-i", "x.npy", "-o", "y.npy", *SPLIT, "--strict")
    np.testing.assert_allclose(np.load("y.npy"), np.maximum(X, 0).mean((2, 3)), rtol=1e-6)
    assert (
        "green"
        in togi_command("classify", "net.onnx", "green.png", "--labels", "labels.txt", "--top", 1, *SPLIT).out
    )
    report = togi_command("bench", "net.onnx", "--seconds", 0, *SPLIT).out
    assert "abacus: 2 node(s) in 2 subgraph(s); cpu: 1 node(s)" in report


def test_a_failure_is_a_warning_or_with_strict_an_error(togi_command):
    command = "run", "net.onnx", "-i", "x.npy", "--delegate", "abacus:fails=run"
    assert "The CPU takes over" in togi_command(*command).err
    assert "a bead is stuck" in togi_command(*command, "--strict", status=2).err


def test_inspect_says_where_each_node_runs_and_why(togi_command):
    placements = json.loads(togi_command("inspect", "net.onnx", "--json", *SPLIT).out)["placements"]
    assert [(each["node"], each["device"], each["subgraph"], each["reason"]) for each in placements] == [
        ("relu", "abacus", 1, None),
        ("globalaveragepool", "cpu", None, "abacus: it has no GlobalAveragePool"),
        ("flatten", "abacus", 2, None),
    ]
    assert "abacus: it has no GlobalAveragePool" in togi_command("inspect", "net.onnx", *SPLIT).out


def test_a_profile_has_each_subgraph_and_the_reason_for_each_kernel(togi_command):
    result = togi_command("profile", "net.onnx", "--seconds", 0.01, "--threads", 1, "--json", *SPLIT)
    profile = json.loads(result.out)
    assert [(each["device"], each["reason"], each["nodes"][0]["name"]) for each in profile["kernels"]] == [
        ("abacus", None, "relu"),
        ("cpu", "abacus: it has no GlobalAveragePool", "globalaveragepool"),
        ("abacus", None, "flatten"),
    ]
    assert [(edge["source"], edge["target"]) for edge in profile["edges"]] == [(0, 1), (1, 2)]
    Path("saved.json").write_text(result.out)
    assert "abacus: it has no GlobalAveragePool" in togi_command("profile", "saved.json").out


def test_verify_finds_a_delegates_wrong_answers(togi_command, monkeypatch):
    togi_command("verify", "net.onnx", "--delegate", "abacus")
    monkeypatch.setattr(Picky, "compile", lambda self, *_, **__: lambda inputs: [inputs[0] + 1])
    assert "Relu" in togi_command("verify", "net.onnx", "--delegate", "abacus:only=Relu", status=1).out


def test_the_tflite_tools_flags(togi_command):
    benchmark = "benchmark_model", "--graph=net.onnx", "--dry_run=true", "--use_gpu=true"
    assert "applied opencl delegate" in togi_command(*benchmark, "--require_full_delegation=true").out
    assert "applied" not in togi_command(*benchmark, "--min_nodes_per_partition=4").out
    result = togi_command(*benchmark, "--min_nodes_per_partition=4", "--require_full_delegation=1", status=2)
    assert "Relu node 'relu' stays on the CPU" in result.err
    lines = togi_command("label_image", "-m", "net.onnx", "-i", "green.png", "-g", 1, "-j", 1).err
    assert (
        "Applied opencl delegate" in lines and "--use_hexagon has no effect" in lines and "1 green" in lines
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run net.onnx --delegate abakus", "Did you mean 'abacus'"),
        ("run net.onnx --delegate abacus --on qemu", "only on this machine"),
        ("run net.togi --delegate abacus", "for the CPU alone"),
        ("inspect net.onnx --delegate abacus --stage plan", "--stage"),
        ("bench net.onnx --delegate abacus --kernels", "togi profile"),
    ],
)
def test_mistakes(togi_command, command, message):
    assert message in togi_command(*command.split(), status=2).err
