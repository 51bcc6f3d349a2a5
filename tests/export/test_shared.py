import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support.exports import LOOKUP, PICTURE, TABLE, classifier, execute, lookup, on_cpu
from support.files import program
from support.graphs import single
from support.small_models import scaling

import togi
from togi.export import export_model


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    path = tmp_path_factory.mktemp("shared") / "net.so"
    export_model(classifier(), output=path, format="shared", target="x86-64,x86-64-v3")
    return path


def test_a_loaded_library_is_used_like_a_compiled_model(net):
    compiled, loaded = togi.compile(classifier()), togi.load(net, threads=2)
    assert isinstance(loaded, togi.Model) and loaded.threads == 2
    assert loaded.inputs == compiled.inputs
    assert [(spec.name, spec.shape) for spec in loaded.outputs] == [("y", (1, 10))]
    expected = loaded.run(PICTURE)["y"]
    np.testing.assert_allclose(expected, compiled(PICTURE["x"]), rtol=1e-4)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(loaded))(PICTURE["x"]), expected)
    with ThreadPoolExecutor(4) as callers:
        assert all(np.array_equal(y, expected) for y in callers.map(loaded, [PICTURE["x"]] * 50))


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"x": PICTURE["x"][0]}, "must have the shape"),
        ({"x": np.zeros((1, 3, 24, 24))}, "float32"),
        ({}, "'x'"),
    ],
)
def test_wrong_inputs_are_refused(net, inputs, cause):
    with pytest.raises(togi.InputError, match=cause):
        togi.load(net).run(inputs)


def test_a_folder_holds_a_header_too_and_loads_with_its_checks_and_counts(tmp_path):
    folder = tmp_path / "look"
    export_model(lookup(), output=folder, format="shared", name="look")
    execute(program("gcc"), folder / "example.c", folder / "liblook.so", "-o", tmp_path / "example")
    execute(tmp_path / "example", env={"LD_LIBRARY_PATH": folder})
    assert "variant" not in execute(program("nm"), "--dynamic", folder / "liblook.so").stdout

    model = togi.load(folder)
    assert model.outputs[0].shape == (None, 2)
    np.testing.assert_array_equal(
        model.run(LOOKUP)["y"], TABLE[LOOKUP["indices"]][LOOKUP["keep"]], strict=True
    )
    with pytest.raises(togi.InputError, match="'look'"):
        model(LOOKUP["indices"] + 1, LOOKUP["keep"])


def test_each_call_draws_other_random_numbers(tmp_path):
    x = np.zeros(8, np.float32)
    export_model(single("RandomNormalLike", x)[0], output=tmp_path / "net.so", format="shared")
    model = togi.load(tmp_path / "net.so")
    assert [spec.name for spec in model.inputs] == ["x"]
    assert not np.array_equal(model(x), model(x))


def test_a_new_export_under_the_same_name_is_the_one_that_loads(tmp_path):
    models = []
    for factor in 2, 3:
        export_model(scaling(factor), output=tmp_path / "net.so", format="shared")
        models.append(togi.load(tmp_path / "net.so"))
    assert [model(np.ones((2, 3), np.float32))[0, 0] for model in models] == [2, 3]


def test_what_is_not_a_whole_export_for_this_machine_is_refused(net, tmp_path):
    with pytest.raises(togi.ModelError, match="was not written by"):
        togi.load(sys.executable)
    (tmp_path / "cut.so").write_bytes(net.read_bytes()[:-2000])
    with pytest.raises(togi.ModelError, match="cut short"):
        togi.load(tmp_path / "cut.so")
    export_model(scaling(), output=tmp_path / "arm.so", format="shared", target="aarch64")
    with pytest.raises(togi.TargetError, match="exported for aarch64 linux"):
        togi.load(tmp_path / "arm.so")


def bare_python(folder, code):
    """The command and the environment of a Python that can import nothing but NumPy and togi."""
    site = Path(np.__file__).parents[1]
    for package in Path(togi.__file__).parent, *site.glob("numpy"), *site.glob("numpy.libs"):
        (folder / package.name).symlink_to(package)
    return (os.path.realpath(sys.executable), "-S", "-c", code), {"PYTHONPATH": folder}


def test_loading_needs_numpy_alone(net, tmp_path):
    code = f"import numpy, togi; print(togi.load('{net}')(numpy.ones((1, 3, 24, 24), 'f')).sum().round(3))"
    command, environment = bare_python(tmp_path, code)
    assert execute(*command, env=environment, cwd=tmp_path).stdout == "1.0\n"


@pytest.mark.slow
def test_loading_names_the_features_that_the_cpu_lacks(tmp_path):
    export_model(scaling(), output=tmp_path / "net.so", format="shared", target="x86-64-v3")
    command, environment = bare_python(tmp_path, "import togi; togi.load('net.so')")
    done = execute(*on_cpu("SandyBridge"), *command, env=environment, cwd=tmp_path, status=1)
    assert "TargetError" in done.stderr and "lacks: avx2, bmi, bmi2, f16c, fma, lzcnt, movbe." in done.stderr
