import json
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.small_models import inert_artifact, saved, scaling, sum_and_difference

import togi
from togi.cli.options import parse_shapes
from togi.compiler import STAGES
from togi.runtime.artifact_file import save_artifact

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture(autouse=True)
def files(tmp_path):
    saved(scaling(), tmp_path / "net.onnx")
    saved(scaling(shape=("batch", 3)), tmp_path / "batched.onnx")
    saved(scaling(shape=("batch", "length", 3)), tmp_path / "free.onnx")
    saved(sum_and_difference(), tmp_path / "pair.onnx")
    save_artifact(inert_artifact(target="future", features=("warp",)), tmp_path / "foreign.togi")
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "3x.npy", 3 * X)
    np.save(tmp_path / "doubles.npy", X.astype(np.float64))
    np.save(tmp_path / "objects.npy", np.array([None]))
    np.savez(tmp_path / "named.npz", a=X, b=3 * X)
    np.savez(tmp_path / "unnamed.npz", 3 * X, X)
    (tmp_path / "cut.npz").write_bytes((tmp_path / "named.npz").read_bytes()[:100])
    (tmp_path / "empty.togi").touch()


@pytest.mark.parametrize(
    "inputs", ["--input named.npz", "-i unnamed.npz", "-i a=x.npy -i b=3x.npy", "-i 3x.npy -i x.npy"]
)
def test_run_takes_arrays_by_name_or_position(togi_command, inputs):
    togi_command("run", "pair.onnx", *inputs.split(), "-o", "out.npz")
    with np.load("out.npz") as outputs:
        assert list(outputs) == ["sum", "difference"]
        assert_array_equal(outputs["difference"], 2 * X)


def test_run_prints_results_on_stdout_and_progress_on_stderr(togi_command):
    cold, warm = (togi_command("run", "batched.onnx", "-i", "x.npy") for _ in range(2))
    assert cold.out == warm.out == "Output  Type     Shape   Values\ny       float32  (2, 3)  0 2 4 6 8 10\n"
    assert "Compiling" in cold.err
    assert warm.err == ""


@pytest.mark.parametrize("name", ["file", "scope/out:0"])
def test_run_keeps_any_output_name(togi_command, tmp_path, name):
    togi_command("run", saved(scaling(output_name=name), tmp_path / "n.onnx"), "-i", "x.npy", "-o", "out.npz")
    with np.load("out.npz") as outputs:
        assert_array_equal(outputs[name], 2 * X)


def test_a_compiled_file_runs_whatever_its_name(togi_command):
    togi_command("compile", "batched.onnx", "--shapes", "x=2x3", "-o", "compiled")
    togi_command("run", "compiled", "-i", "x.npy", "-o", "y.npy", "--threads", 2)
    assert_array_equal(np.load("y.npy"), 2 * X)


def test_compile_leaves_free_dimensions_free(togi_command):
    togi_command("compile", "free.onnx")
    model = togi.load("free.togi")
    assert model.inputs[0].shape == ("batch", "length", 3)
    assert model(np.ones((4, 7, 3), np.float32)).shape == (4, 7, 3)


def test_made_up_inputs_settle_a_compiled_files_free_dimensions(togi_command):
    togi_command("compile", "batched.onnx")
    assert "Taking 'x' to be (1, 3)" in togi_command("bench", "batched.togi", "--seconds", 0).err
    togi_command("compile", "free.onnx")
    options = "free.togi", "--shapes", "x=2x5x3", "--seconds", 0, "--threads", 1
    assert "Latency" in togi_command("bench", *options).out
    assert "needs fixed shapes" in togi_command("bench", *options, "--kernels", status=2).err
    assert json.loads(togi_command("profile", *options, "--json").out)["inputs"][0]["shape"] == [2, 5, 3]


def test_inspect_lists_inputs_outputs_and_kernels(togi_command):
    summary = json.loads(togi_command("inspect", "net.onnx", "--json").out)
    assert summary["inputs"] == [{"name": "x", "shape": [2, 3], "dtype": "float32", "quantization": None}]
    assert "scale" in summary["kernels"][0]["nodes"]
    assert summary["kernels"][0]["name"] in togi_command("inspect", "net.onnx").out


def test_inspect_needs_no_shapes(togi_command):
    result = togi_command("inspect", "free.onnx")
    assert "(batch, length, 3)" in result.out
    assert "Kernel" in result.out


def test_inspect_reads_a_file_that_cannot_run_here(togi_command):
    assert "int8 (scale 0.1, zero point -128)" in togi_command("inspect", "foreign.togi").out


@pytest.mark.parametrize("stage", STAGES)
def test_inspect_prints_every_stage(togi_command, stage):
    assert togi_command("inspect", "net.onnx", "--stage", stage).out.strip()


def test_names_from_a_model_stay_text(togi_command, tmp_path):
    path = saved(scaling(input_name="[/red]:smile:\x1b[2J"), tmp_path / "n.onnx")
    for text in (
        togi_command("inspect", path).out,
        togi_command("run", path, "-i", "named.npz", status=2).err,
    ):
        assert r"[/red]:smile:\x1b[2J" in text


def test_cache_is_described_and_cleared(togi_command):
    togi_command("inspect", "net.onnx")
    togi_command("inspect", "pair.onnx", "--no-cache")
    assert json.loads(togi_command("cache", "--json").out)["models"] == 1
    assert "Models     0" in togi_command("cache", "clear").out


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("run absent.onnx -i x.npy", "does not exist"),
        ("run empty.togi -i x.npy", "is empty"),
        ("run foreign.togi -i x.npy", "lacks: warp"),
        ("run net.onnx", "--input"),
        ("run net.onnx -i absent.npy", "cannot be read"),
        ("run net.onnx -i net.onnx", "not a .npy or .npz"),
        ("run net.onnx -i cut.npz", "damaged"),
        ("run net.onnx -i objects.npy", "plain arrays"),
        ("run net.onnx -i doubles.npy", "must be float32"),
        ("run net.onnx -i unnamed.npz", "takes 1 input(s), not 2"),
        ("run net.onnx -i x=named.npz", "holds 2 arrays"),
        ("run net.onnx -i x=x.npy -i x=3x.npy", "given twice"),
        ("run net.onnx -i x.npy --threads 0", "threads"),
        ("run net.onnx -i x.npy -o x.npy", "command reads"),
        ("run pair.onnx -i a=x.npy", "missing the input 'b'"),
        ("run pair.onnx -i named.npz -o out.npy", "Write a .npz"),
        ("bench free.onnx", "--shapes x=NxNx3"),
        ("compile net.onnx --shapes 2x3", "name and shape"),
        ("compile net.onnx --target z80", "z80"),
        ("compile net.onnx -o absent/net.togi", "folder does not exist"),
        ("compile net.onnx -o .", "directory"),
        ("compile net.onnx -o net.onnx", "command reads"),
        ("inspect foreign.togi --target x86-64", "already compiled"),
        (f"inspect foreign.togi --stage {STAGES[0]}", "stages"),
        ("inspect net.onnx --stage fright", ", ".join(STAGES)),
    ],
)
def test_a_mistake_gives_one_message(togi_command, command, cause):
    result = togi_command(*command.split(), status=2)
    assert result.out == ""
    assert result.err.count("Error: ") == 1
    assert cause in result.err


@pytest.mark.parametrize("text", ["a=b:0=1x3x8", "a=b:0=1,3,8", "a=b:0=(1, 3, 8)", "a=b:0=[1,3,8]"])
def test_shapes_can_be_spelled_in_the_usual_ways(text):
    assert parse_shapes([text, "scalar="]) == {"a=b:0": (1, 3, 8), "scalar": ()}


def test_the_module_runs_without_importing_the_compiler():
    command = [sys.executable, "-X", "importtime", "-m", "togi", "--version"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stdout == f"togi {togi.__version__}\n"
    assert not {"onnx", "llvmlite"} & set(result.stderr.split())
