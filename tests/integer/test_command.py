"""The `--rounding` option."""

import numpy as np
import onnx
import pytest
from support.quantized import Coded, qdq_group

from togi.cli import main


def status_of(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(arguments))
    return stop.value.code


@pytest.fixture(autouse=True)
def halving_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, feeds = qdq_group("Identity", [Coded(np.int8([1, 5]), 0.5)], (np.int8, 1.0, 0))
    onnx.save(model, "net.onnx")
    np.savez("in.npz", **feeds)


@pytest.mark.parametrize(("flags", "expected"), [([], [0, 2]), (["--rounding", "reference"], [1, 3])])
def test_a_compiled_file_keeps_its_rounding(flags, expected):
    assert status_of("compile", "net.onnx", "-o", "net.togi", *flags) == 0
    assert status_of("run", "net.togi", "--input", "in.npz", "-o", "out.npz") == 0
    assert np.load("out.npz")["y"].tolist() == expected


def test_a_compiled_file_cannot_change_its_rounding(capsys):
    assert status_of("compile", "net.onnx", "-o", "net.togi") == 0
    assert status_of("run", "net.togi", "--input", "in.npz", "--rounding", "reference") == 2
    assert "already compiled" in capsys.readouterr().err
