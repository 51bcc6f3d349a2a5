"""`togi targets`, and compiling on or for a CPU that is not this one."""

import json
import subprocess

import numpy as np
import pytest
from support.emulated_python import python_on
from support.graphs import noise, single
from support.small_models import saved, scaling

import togi
from togi import host
from togi.specialization import Specializer
from togi.targets import TARGET_NAMES

on_x86_linux = pytest.mark.skipif(
    (host.architecture(), host.system()) != ("x86_64", "linux"), reason="needs x86-64 Linux"
)


def test_listing_describes_this_machine_and_every_target(togi_command):
    text = togi_command("targets").out
    assert all(word in text for word in (host.cpu_name(), *TARGET_NAMES, "raspberry-pi-4"))
    listing = json.loads(togi_command("targets", "--json").out)
    assert listing["machine"]["native"]["runs_here"]
    assert [target["name"] for target in listing["targets"]] == list(TARGET_NAMES[1:])


def test_a_spelling_is_explained(togi_command):
    for spelling, triple in ("Lichee RV", "riscv64-unknown-linux-gnu"), ("-mcpu=cortex-m0", "thumbv6m-"):
        assert triple in togi_command("targets", "--target", spelling).out
    assert "did you mean 'thead-c906'" in togi_command("targets", "--target", "thed-c906", status=2).err


@on_x86_linux
def test_a_file_for_aarch64_compiles_here_and_refuses_to_run(togi_command, tmp_path):
    saved(scaling(), tmp_path / "net.onnx")
    togi_command("compile", "net.onnx", "--target", "raspberry-pi-4", "-o", "net.togi")
    with pytest.raises(togi.TogiError, match="compiled for aarch64, and this machine is x86_64"):
        togi.load("net.togi")


@pytest.mark.parametrize("target", ["rv64gc", "cortex-m4", "x86-64-none"])
def test_other_targets_point_to_export(togi_command, tmp_path, target):
    saved(scaling(), tmp_path / "net.onnx")
    refusal = togi_command("compile", "net.onnx", "--target", target, "-o", "net.togi", status=2)
    assert "togi export" in refusal.err


@pytest.mark.parametrize(
    ("target", "given", "used"),
    [("cortex-m0", None, "reference"), ("cortex-m0", "fast", "fast"), ("cortex-m4", None, "fast")],
)
def test_rounding_follows_the_fpu_unless_it_is_given(target, given, used):
    assert Specializer(scaling(), target, {}, False, given).rounding == used


@pytest.mark.slow
@on_x86_linux
def test_togi_runs_on_a_skylake_without_avx(tmp_path):
    x, weights = np.rint(4 * noise(9, 21)), np.rint(4 * noise(21, 19))  # so that sums are exact
    model, feeds = single("MatMul", x, weights)
    saved(model, tmp_path / "net.onnx")
    np.savez(tmp_path / "x.npz", **feeds)
    python = python_on("Skylake-Client,-avx,-avx2,-fma,-f16c,-bmi1,-bmi2")
    run = ["run", tmp_path / "net.onnx", "-i", tmp_path / "x.npz", "-o", tmp_path / "y.npz", "--no-cache"]
    subprocess.run([*python, "-m", "togi", *run], check=True, capture_output=True)
    with np.load(tmp_path / "y.npz") as outputs:
        np.testing.assert_array_equal(outputs["y"], x @ weights)
