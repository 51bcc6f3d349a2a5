import re
import runpy
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from support.cross_compilers import use_gcc
from support.exports import execute
from support.files import absent, program
from support.graphs import noise
from support.tuning import MadeUpRunner, subject_of

import togi
from togi.export import export_model
from togi.records import RecordFile
from togi.remote.job import Job
from togi.remote.qemu import Qemu
from togi.specialization import Specializer
from togi.tune.sketches import RULES
from togi.tune.tuner import Tuner

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def run_example(tmp_path, monkeypatch):
    """In a copy, since it writes its model and its objects."""
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return lambda name: runpy.run_path(str(tmp_path / f"{name}.py"), run_name="__main__")


def test_the_python_function(run_example, capsys):
    run_example("solve")
    assert capsys.readouterr().out == "Solve has found the plane.\n"


def test_the_declaration_runs_here_and_in_an_export(run_example, capsys, monkeypatch):
    run_example("transposed_matmul")
    assert capsys.readouterr().out == "TransposedMatMul agrees with NumPy.\n"
    use_gcc(monkeypatch, "x86-64")
    export_model("transposed_matmul.onnx", output="net.so", format="shared", shapes={"x": (5, 64)})
    x = noise(5, 64)
    np.testing.assert_allclose(togi.load("net.so")(x), togi.compile("transposed_matmul.onnx")(x), atol=1e-4)


def test_the_c_function_runs_here_and_in_exports_under_qemu(run_example, capsys, monkeypatch):
    if not find_spec("ziglang"):
        absent("ziglang is not installed")
    run_example("median_filter")
    assert capsys.readouterr().out == "MedianFilter agrees with NumPy.\n"

    use_gcc(monkeypatch, "aarch64")
    export_model("median_filter.onnx", output="program", target="aarch64")
    execute(program("qemu-aarch64"), "program", "selftest")

    use_gcc(monkeypatch, "cortex-m4")
    monkeypatch.delenv("LDFLAGS")
    program("qemu-system-arm")
    x, job = noise(4, 100), Job("median_filter.onnx", Qemu().target("cortex-m4"))
    inference = Qemu().infer(job, {"x": x})
    np.testing.assert_array_equal(inference.outputs["y"], togi.compile("median_filter.onnx")(x))
    assert inference.used_stack_bytes <= inference.footprint.stack_bytes
    with pytest.raises(togi.InputError, match="a NaN has no place"):
        Qemu().infer(job, {"x": x * np.nan})


def test_the_declaration_gets_the_very_code_of_its_built_in_twin():
    benchmark = runpy.run_path(str(ROOT / "benchmarks" / "custom.py"))
    runpy.run_path(str(benchmark["EXAMPLE"]))
    for size in benchmark["SIZES"]:
        twins = [Specializer(model, "native", {}, cache=False) for model in benchmark["twins"](*size)]
        ours, theirs = (twin.artifact((size[:2],)) for twin in twins)
        assert [k.schedule for k in ours.kernels] == [k.schedule for k in theirs.kernels]
        assert (ours.arena_bytes, ours.code) == (theirs.arena_bytes, theirs.code)
        np.testing.assert_array_equal(ours.weights, theirs.weights)


def test_the_declaration_is_tuned_and_a_later_compile_takes_the_result(monkeypatch):
    pytest.importorskip("lightgbm")
    benchmark = runpy.run_path(str(ROOT / "benchmarks" / "custom.py"))
    runpy.run_path(str(benchmark["EXAMPLE"]))
    model, _ = benchmark["twins"](48, 64, 96)
    x, untuned = noise(48, 64), togi.compile(model)
    runner = MadeUpRunner().keep_time(monkeypatch)
    assert Tuner(subject_of(model), runner, RecordFile.from_environment(), RULES, print).run(5).adopted
    tuned = togi.compile(model)
    assert tuned._program.kernels[0].schedule != untuned._program.kernels[0].schedule
    np.testing.assert_allclose(tuned(x), untuned(x), atol=1e-5)


@pytest.mark.slow
def test_the_benchmark_prints_a_row_for_each_size():
    command = [
        sys.executable,
        ROOT / "benchmarks" / "custom.py",
        "--threads",
        "1",
        "--rounds",
        "1",
        "--seconds",
        "0",
    ]
    printed = subprocess.run(command, capture_output=True, text=True).stdout  # Its status depends on timings.
    assert len(re.findall(r"^\| \d+×\d+×\d+ ", printed, re.MULTILINE)) == 4
