"""What a user meets first: completion, and a command whose extra is not installed."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from support.small_models import saved, scaling

from togi.cli import main
from togi.extras import Extra

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))["project"]
# The modules that each command needs, and the extra that it must name without them.
NEEDS = [
    ("cluster", "ray", "tune net.onnx --on ray://127.0.0.1:1"),
    ("cross", "ziglang", "export net.onnx -o net"),
    ("gpu", "pyopencl", "run net.onnx -i x.npy --delegate opencl"),
    ("hub", "huggingface_hub", "inspect hf:owner/repository/net.onnx"),
    ("peers", "onnxruntime", "verify net.onnx --against onnxruntime"),
    ("peers", "onnxruntime", "run net.onnx -i x.npy --delegate onnxruntime"),
    ("peers", "openvino", "run net.onnx -i x.npy --delegate openvino"),
    ("tune", "lightgbm", "tune net.onnx"),
]


def test_every_extra_is_known_and_tried():
    assert {*PROJECT["optional-dependencies"]} - {"dev"} == {*get_args(Extra)} == {n[0] for n in NEEDS}


@pytest.mark.slow
@pytest.mark.parametrize(("extra", "module", "command"), NEEDS)
def test_a_missing_extra_is_named(extra, module, command, tmp_path, monkeypatch):
    if extra == "cluster":
        pytest.importorskip("lightgbm")
    monkeypatch.delenv("CC", raising=False)
    saved(scaling(), tmp_path / "net.onnx")
    np.save(tmp_path / "x.npy", np.ones((2, 3), np.float32))
    script = f"import sys; sys.modules[{module!r}] = None; from togi.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", script, *command.split()], cwd=tmp_path, capture_output=True)
    assert done.returncode == 2
    assert done.stderr.decode().rstrip().endswith(f'the {extra} extra: pip install "togi[{extra}]"')


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("togi qua", ["quantize"]),
        ("togi run --roun", ["--rounding"]),
        ("togi run --rounding r", ["reference"]),
    ],
)
def test_completion(typed, offered, monkeypatch, capsys):
    asked = {"_TOGI_COMPLETE": "complete_bash", "COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
    monkeypatch.setattr(os, "environ", os.environ | asked)
    with pytest.raises(SystemExit):
        main([])
    assert capsys.readouterr().out.split() == offered
