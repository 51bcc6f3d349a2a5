import sys

import numpy as np
import onnx
import pytest
from support.custom_operators import one_node

import togi
from togi import custom
from togi.cli import main

X = np.ones((2, 3), np.float32)


def times(factor):
    return f"""
from togi import custom
custom.operator("Work")(lambda x: custom.compute(x.shape, lambda *i: x[i] * {factor}))
"""


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """A package with one entry point that works, after one that does not."""
    (info := tmp_path / "plugin-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: plugin\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[togi.operators]\nbroken = no_such_module\nwork = togi_plugin\n")
    (tmp_path / "togi_plugin.py").write_text(times(2))
    monkeypatch.syspath_prepend(tmp_path)
    custom.registry._installed.cache_clear()
    yield
    sys.modules.pop("togi_plugin", None)


def factor():
    return togi.compile(one_node("Work"))(X)[0, 0]


def test_an_entry_point_yields_to_a_file_and_that_to_a_decorator(installed, tmp_path, monkeypatch, caplog):
    assert factor() == 2
    assert "'no_such_module' cannot be loaded" in caplog.text
    (tmp_path / "ours.py").write_text(times(3))
    monkeypatch.setenv("TOGI_OPERATORS", str(tmp_path / "ours.py"))
    assert factor() == 3
    exec(times(4), {})
    assert factor() == 4


def test_nothing_installed_is_imported_for_a_model_that_needs_none_of_it(installed):
    model = one_node("Neg")
    model.graph.node[0].domain = ""
    togi.compile(model)
    assert "togi_plugin" not in sys.modules


def run_command(*arguments):
    with pytest.raises(SystemExit) as stop:
        main([*map(str, arguments)])
    return stop.value.code


def test_the_command_line_loads_a_file_and_explains_one_that_fails(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    onnx.save(one_node("Work"), "net.onnx")
    np.save("x.npy", X)
    (tmp_path / "ours.py").write_text(times(5))
    (tmp_path / "bad.py").write_text("import no_such_module")
    command = "run", "net.onnx", "--input", "x.npy", "-o", "y.npz"
    for flags, cause in (
        ([], "togi --operators FILE.py"),
        (["--operators", "absent.py"], "There is no file of operators"),
        (["--operators", "bad.py"], "ModuleNotFoundError"),
    ):
        assert run_command(*flags, *command) == 2
        assert cause in " ".join(capsys.readouterr().err.split())
    assert run_command("--operators", "ours.py", *command) == 0
    np.testing.assert_array_equal(np.load("y.npz")["y"], X * 5)
