"""Whole models on the `opencl` delegate."""

import json
import runpy
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.graphs import floats, integers, model_of, node, noise
from support.opencl import opencl_device
from support.real_models import comparable_onnx, tflite_file
from support.tuning import products

import togi
from togi import custom
from togi.cli.app import main
from togi.delegates import CompileOptions, DelegateError
from togi.errors import InputError
from togi.gpu.driver import Executable, GpuDevice
from togi.gpu.rules import ranked_schedules
from togi.records import RecordFile
from togi.runtime.cache import Cache, Kind
from togi.seeded import seeded_inputs

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "running_maximum.py"


@pytest.fixture
def opencl():
    opencl_device()
    return togi.create_delegate("gpu")


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "mobilenet_v1_224_fp32",
        "mobilenet_v2_224_fp32",
        "mobilenet_v3_small_224_fp32",
        "mobilenet_v3_large_224_fp32_untrained",
        "light_resnet50",
        "mobilenet_v1_224_int8",
    ],
)
def test_real_models_run_whole_and_match_the_cpu(name, opencl):
    source = comparable_onnx(name) if name.startswith("light_") else tflite_file(name)
    model = togi.compile(source, delegates=[opencl], strict=True)
    inputs = seeded_inputs(model.inputs)
    (found,), (wanted,) = (each.run(inputs).values() for each in (model, togi.compile(source)))
    assert {(each.device, each.subgraph) for each in model.placements} == {("opencl", 1)}
    assert wanted.std() > 0
    if wanted.dtype.kind == "f":
        assert np.linalg.norm(found - wanted) < 1e-4 * np.linalg.norm(wanted)
    else:
        assert np.abs(found.astype(int) - wanted).max() <= 1


def test_serial_work_stays_on_the_cpu_and_says_why(opencl):
    feeds = {"x": noise(64, 256)}
    nodes = [node("MatMul", "x w", "p"), node("TopK", "p k", "y places")]
    model = model_of(nodes, feeds, {"w": noise(256, 256), "k": integers(3)})
    delegated = togi.compile(model, delegates=[opencl], strict=True)
    np.testing.assert_allclose(delegated(feeds["x"]), togi.compile(model)(feeds["x"]), rtol=1e-5)
    product, top = delegated.placements
    assert (product.device, top.device) == ("opencl", "cpu")
    assert "serial steps" in top.reason


def test_a_bad_index_is_the_users_error(opencl):
    model = model_of([node("Gather", "table x")], {"x": integers(0, 2)}, {"table": floats([5, 6, 7])})
    run = opencl.compile(model, CompileOptions())
    assert run([integers(-1, 1)])[0].tolist() == [7, 6]
    with pytest.raises(InputError, match="Gather"):
        run([integers(0, 3)])


def test_an_unknown_device_is_refused_with_those_that_there_are(opencl):
    with pytest.raises(DelegateError, match=r"no OpenCL device 'voodoo'.* 0 \("):
        togi.create_delegate("opencl", device="voodoo")


def test_the_example_of_a_users_kernel(opencl, capsys):
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    assert capsys.readouterr().out == "RunningMaximum agrees with the CPU. It ran on opencl\n"


@pytest.mark.parametrize(
    ("body", "launch", "cause"),
    [
        ("y[0] = nothing;", {}, "nothing"),
        ("", {"arguments": [np.int32(1)]}, "takes 2 arguments"),
        ("", {"arguments": [1]}, "NumPy scalars"),
        ("", {"group": [3]}, "do not fill"),
    ],
)
def test_a_faulty_kernel_is_explained(body, launch, cause, opencl):
    source = f"kernel void faulty(global float *x, global float *y) {{ {body} }}"
    register = custom.opencl_operator("Faulty", source=source, kernel="faulty")
    register(lambda x: custom.Launch(outputs=[(x.shape, x.dtype)], items=x.shape, **launch))
    with pytest.raises(togi.TogiError, match=cause):
        opencl.compile(model_of([node("Faulty", "x")], {"x": noise(4)}), CompileOptions())([noise(4)])


@pytest.mark.slow
def test_tuning_finds_schedules_that_later_compiles_use(opencl, tmp_path, monkeypatch, capsys):
    """The device's times are made up, so that every schedule beats the default."""
    onnx.save(model := products(32, 32, rows=8), path := tmp_path / "net.onnx")

    def schedule(opt_level=3):
        return (
            opencl.compile(model, CompileOptions(opt_level=opt_level)).executable.module.launches[0].schedule
        )

    default = schedule()

    def seconds(executable, inputs):
        return [2e-3 if launch.schedule == default else 1e-3 for launch in executable.module.launches]

    monkeypatch.setattr(Executable, "profile", seconds)
    monkeypatch.setattr("togi.tune.gpu._latencies", lambda models, _: [sum(seconds(m, None)) for m in models])
    monkeypatch.setattr("togi.tune.gpu.ranked_schedules", lambda *given: ranked_schedules(*given)[:3])
    with pytest.raises(SystemExit, match="0"):
        main(["tune", str(path), "--delegate", "opencl", "--budget", "10m", "--json"])
    report = json.loads(capsys.readouterr().out)
    assert (report["trials"], report["failures"]) == (2, 0)
    assert [schedule()] == [*report["adopted"].values()] != [default]
    assert schedule(opt_level=2) == default
    assert [record.kind for record in RecordFile.from_environment().read()] == ["trial", "trial", "choice"]


def test_binaries_are_cached_for_a_driver_that_keeps_none(opencl, monkeypatch):
    model, x = model_of([node("Neg", "x")], {"x": noise(4)}), noise(4)
    built, build, cache = [], GpuDevice._built, Cache.from_environment()

    def recording(device, *content):
        built.append("source" if len(content) == 1 else "binary")
        return build(device, *content)

    def use(**options):
        np.testing.assert_array_equal(opencl.compile(model, CompileOptions(**options))([x])[0], -x)

    monkeypatch.setattr(GpuDevice, "_driver_caches", lambda _: False)
    monkeypatch.setattr(GpuDevice, "_built", recording)
    use(cache=False)
    assert cache.entries() == []
    use()
    use()
    assert built == ["source", "source", "binary"]
    (entry,) = cache.entries(Kind.GPU_PROGRAM)
    cache.store_bytes(entry.path.stem, Kind.GPU_PROGRAM, b"what this driver refuses")
    use()
    assert built[3:] == ["binary", "source"]
