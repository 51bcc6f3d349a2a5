import json
import subprocess
import sys
from pathlib import Path

import pytest
from support.cross_compilers import use_gcc
from support.files import absent, program, shared_file

from togi.bench.engines import ONNX_RUNTIME
from togi.host import usable_cores

BENCHMARKS = Path(__file__).resolve().parents[2] / "benchmarks"


def run_script(name, *arguments):
    return subprocess.run([sys.executable, BENCHMARKS / name, *arguments], capture_output=True, text=True)


@pytest.fixture
def mnist():
    if not ONNX_RUNTIME.installed:
        absent("ONNX Runtime is not installed")
    return shared_file("onnx/mnist_cntk.onnx")


def test_the_race_summarises_each_thread_count(mnist):
    script = run_script("race.py", "--models", mnist, "--rounds", "1", "--seconds", "0", "--json")
    assert script.returncode == 0, script.stderr
    report = json.loads(script.stdout)
    assert [summary["threads"] for summary in report["summary"]] == [1, 2]
    for race, summary in zip(report["races"], report["summary"], strict=True):
        assert summary["geometric_mean"] == pytest.approx(race["speedup"])


def test_a_broken_model_fails_the_race_but_the_others_are_still_reported(mnist, tmp_path):
    (tmp_path / "empty.onnx").touch()
    script = run_script(
        "race.py", "--models", tmp_path / "empty.onnx", mnist, "--threads", "1", "--seconds", "0"
    )
    assert script.returncode == 1
    assert "empty.onnx FAILED" in script.stderr
    assert "| mnist_cntk.onnx |" in script.stdout


@pytest.mark.parametrize(("model", "cause"), [("ultraface", "--models-dir"), ("vgg", "'vgg' is neither")])
def test_the_race_names_a_model_that_it_cannot_find(model, cause, tmp_path):
    script = run_script("race.py", "--models", model, "--models-dir", tmp_path)
    assert script.returncode == 2
    assert cause in script.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_startup_measures_a_cold_start_a_cached_one_and_the_peer(mnist):
    script = run_script("startup.py", "--model", mnist, "--rounds", "1", "--json")
    assert script.returncode == 0, script.stderr
    starts = json.loads(script.stdout)["starts"]
    assert list(starts) == ["togi, compiling", "togi, from the cache", "ONNX Runtime"]
    assert starts["togi, from the cache"]["peak_mebibytes"] < starts["togi, compiling"]["peak_mebibytes"]


@pytest.mark.slow
def test_instructions_are_counted_for_each_model_and_set_beside_its_twins(monkeypatch):
    program("qemu-riscv64")
    use_gcc(monkeypatch, "rv64gc")
    models = [shared_file(f"tflite/mlperf_tiny_resnet8_{kind}.tflite") for kind in ("fp32", "int8")]
    script = run_script("instructions.py", "--models", *models, "--targets", "rv64gc", "--kernels", "--json")
    assert script.returncode == 0, script.stderr
    floats, integers = json.loads(script.stdout)
    assert floats["multiply_adds"] == integers["multiply_adds"] == 12_501_632
    assert integers["instructions"] == sum(integers["functions"].values())
    assert integers["over_fp32"] == pytest.approx(integers["instructions"] / floats["instructions"])


@pytest.mark.slow
def test_the_microcontroller_table_has_each_model(monkeypatch):
    program("qemu-system-arm")
    use_gcc(monkeypatch, "cortex-m4")
    shared_file("tflite/mlperf_tiny_kws_int8.tflite")
    script = run_script("microcontroller.py", "--json")
    assert script.returncode == 0, script.stderr
    rows = json.loads(script.stdout)
    assert len(rows) == 4
    assert all(0 < row["used_stack_bytes"] <= row["stack_bytes"] and row["instructions"] for row in rows)


@pytest.mark.slow
def test_the_search_benchmark_gives_the_same_table_from_saved_measurements(tmp_path):
    pytest.importorskip("lightgbm")
    saved, sizes = tmp_path / "measured.json", ["--trials", "2", "--held-out", "3", "--repeats", "1"]
    script = run_script("search.py", "--operators", "matmul", *sizes, "--save", saved)
    assert script.returncode == 0, script.stderr
    assert "| matmul " in script.stdout
    assert run_script("search.py", "--load", saved).stdout == script.stdout
    measured = json.loads(saved.read_text())["operators"]["matmul"]
    assert [len(measured[part]) for part in ("guided", "random", "held_out")] == [2, 2, 3]
    assert measured["held_out"].keys().isdisjoint(measured["guided"] | measured["random"])


def test_the_roofline_names_a_models_worst_kernels(mnist):
    script = run_script("roofline.py", mnist, "--kernels", "2", "--seconds", "0")
    assert script.returncode == 0, script.stderr
    _, name, _, share, kernels, _ = script.stdout.splitlines()[-1].split("|")
    assert (name.strip(), kernels.count("`")) == ("mnist_cntk.onnx", 4)
    assert 0 <= int(share.strip(" %")) <= 100


@pytest.mark.slow
def test_threads_are_set_against_processes_on_single_inferences_and_a_stream():
    model, threads = shared_file("onnx/mnist_cntk.onnx"), str(min(2, usable_cores()))
    sizes = ["--threads", threads, "--rounds", "2", "--seconds", "0"]
    script = run_script("threads.py", "--single", model, "--stream", model, *sizes, "--json")
    assert script.returncode == 0, script.stderr
    rows = json.loads(script.stdout)["comparisons"]
    assert [row["form"] for row in rows] == ["single inferences", "stream"]
    assert all(0 < row["quartiles"][0] <= row["share"] <= row["quartiles"][1] for row in rows)
