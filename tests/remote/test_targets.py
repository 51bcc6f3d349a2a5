"""Executes real models on every principal target, and compares them with this machine's results."""

import subprocess
from dataclasses import replace
from functools import cache
from importlib.util import find_spec

import numpy as np
import pytest
from support.cross_compilers import GCC, use_gcc
from support.files import absent, program
from support.real_models import tflite_file

import togi
from togi import host
from togi.deviation import deviation
from togi.export import export_model
from togi.remote import Job, Qemu
from togi.remote.emulators import emulator_for
from togi.seeded import seeded_inputs
from togi.specs import ROUNDINGS
from togi.targets import TARGET_NAMES, resolve_target

# Between them: dense, depthwise and strided convolutions, residuals, pools, dense layers and softmax.
KEYWORDS, IMAGES, FLOAT_IMAGES = (
    "mlperf_tiny_kws_int8",
    "mlperf_tiny_resnet8_int8",
    "mlperf_tiny_resnet8_fp32",
)
CASES = [*((name, rounding) for name in (KEYWORDS, IMAGES) for rounding in ROUNDINGS), (FLOAT_IMAGES, "fast")]
NOT_EMULATED = "x86-64-v4"


@cache
def on_host(name, rounding):
    """Inputs, and what they give. Faint noise leaves a softmax unsaturated, so that it shows small errors."""
    model = togi.compile(tflite_file(name), threads=1, rounding=rounding, cache=False)
    [spec] = model.inputs
    [noise] = seeded_inputs([replace(spec, dtype=np.dtype(np.float32))]).values()
    centre = spec.quantization.zero_point if spec.quantization else 0
    inputs = {spec.name: np.clip(centre + 8 * noise, -128, 127).astype(spec.dtype)}
    outputs = model.run(inputs)
    assert not any(np.isin(output, (-128, 127, 0, 1)).all() for output in outputs.values()), "it is saturated"
    return inputs, outputs


def assert_same(actual, expected):
    """Integers bit for bit, and floats as closely as `togi verify` asks."""
    assert list(actual) == list(expected)
    for name in expected:
        found = deviation(actual[name], expected[name], quantized=False)
        assert found.agrees, found.summary


def check_under_qemu(name, rounding, target):
    """Damage to the guard bytes on either side of the arena raises an error."""
    program(emulator_for(resolve_target(target)).program)
    inputs, expected = on_host(name, rounding)
    inference = Qemu().infer(Job(tflite_file(name), resolve_target(target), rounding), inputs)
    assert_same(inference.outputs, expected)
    assert 0 < inference.used_stack_bytes <= inference.footprint.stack_bytes
    return inference.footprint


def test_no_principal_target_is_left_out():
    assert {*GCC, NOT_EMULATED, "native"} == set(TARGET_NAMES)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "rounding"), CASES)
@pytest.mark.parametrize("target", GCC)
def test_a_library_linked_by_gcc_matches_the_host(target, name, rounding, monkeypatch):
    use_gcc(monkeypatch, target)
    check_under_qemu(name, rounding, target)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "rounding"), CASES)
def test_the_level_that_qemu_lacks_matches_on_this_cpu(name, rounding, monkeypatch, tmp_path):
    if not resolve_target(NOT_EMULATED).features <= host.cpu_features():
        pytest.skip("needs a CPU with AVX-512")
    use_gcc(monkeypatch, "x86-64")
    inputs, expected = on_host(name, rounding)
    export_model(tflite_file(name), output=tmp_path / "model", target=NOT_EMULATED, rounding=rounding)
    [data], [(output, wanted)] = inputs.values(), expected.items()
    data.tofile(tmp_path / "in")
    subprocess.run(["./model", "run", "in", "out"], cwd=tmp_path, check=True)
    assert_same({output: np.fromfile(tmp_path / "out", wanted.dtype).reshape(wanted.shape)}, expected)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["x86-64", "aarch64", "armv7", "rv64gcv", "cortex-m4", "rv32imc"])
def test_a_library_linked_by_zig_matches_the_host(target, monkeypatch):
    if find_spec("ziglang") is None:
        absent("ziglang is not installed")
    monkeypatch.delenv("CC", raising=False)
    check_under_qemu(KEYWORDS, "reference", target)


@pytest.mark.slow
@pytest.mark.parametrize("name", [KEYWORDS, FLOAT_IMAGES])
@pytest.mark.parametrize("target", ["aarch64+dotprod", "armv7", "rv64gc", "rv64gcv"])
def test_a_program_passes_its_selftest_on_several_threads(target, name, monkeypatch, tmp_path):
    use_gcc(monkeypatch, target)
    export_model(tflite_file(name), output=tmp_path / "model", target=target)
    emulator = emulator_for(resolve_target(target))
    command = [program(emulator.program), *emulator.options, tmp_path / "model", "selftest", "--threads=2"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, f"selftest passed: {target}, 2 thread(s)\n"), done.stderr


@pytest.mark.parametrize(
    ("name", "most_arena_bytes"),
    [
        (KEYWORDS, 16_000),
        pytest.param(IMAGES, 36_000, marks=pytest.mark.slow),
        pytest.param("mlperf_tiny_vww_int8", 56_000, marks=pytest.mark.slow),
        ("mlperf_tiny_anomaly_int8", 800),
    ],
)
def test_mlperf_tiny_runs_within_its_memory_on_a_cortex_m4(name, most_arena_bytes, monkeypatch):
    use_gcc(monkeypatch, "cortex-m4")
    assert check_under_qemu(name, "fast", "cortex-m4").arena_bytes <= most_arena_bytes
