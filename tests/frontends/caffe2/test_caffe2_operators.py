"""Every operator gives what Caffe2 gave, in togi and, as converted, in ONNX Runtime."""

import functools

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from support.caffe2_cases import CASES, RECORDING
from support.caffe2_nets import write_model
from support.peers import run_onnxruntime

import togi
from togi.frontends import read_model
from togi.frontends.caffe2.operators import CONVERTERS
from togi.graph import evaluate_model
from togi.interchange import read_standard

# A sum of lengths decides the size of their results, so the host has a part in running them.
UNBOUNDED = ["GatherRanges", "LengthsRangeFill", "SparseToDense unsized"]
COMPILED = [
    *UNBOUNDED,
    "BoxWithNMSLimit batched",
    "GenerateProposals",
    "If",
    "Int8ConvRelu",
    "SparseLengthsWeightedSumFused4BitRowwise",
]


@functools.cache
def recording():
    with np.load(RECORDING) as arrays:
        return dict(arrays)


def check(name, outputs):
    case = CASES[name]
    expected = case.expected() if case.expected else [recording()[f"{name}:{x}"] for x in case.outputs]
    assert list(outputs) == case.outputs
    for actual, wanted in zip(outputs.values(), expected, strict=True):
        assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_allclose(actual, wanted, rtol=2e-5, atol=case.tolerance or 1e-5)


def written(name, folder, with_shapes):
    """Without shapes, value_info.json gives only the types."""
    case = CASES[name]
    info = {blob: [x.dtype.name, x.shape if with_shapes else None] for blob, x in case.inputs.items()}
    return write_model(folder, case.predict, case.fills, info)


@pytest.mark.parametrize("name", [name for name in CASES if name not in UNBOUNDED])
def test_evaluated_without_shapes(name, tmp_path):
    check(name, evaluate_model(read_model(written(name, tmp_path, with_shapes=False)), CASES[name].inputs))


@pytest.mark.parametrize("name", CASES)
def test_converted(name, tmp_path):
    proto = ir.to_proto(read_standard(written(name, tmp_path, with_shapes=True)))
    onnx.checker.check_model(proto, full_check=True)
    check(name, run_onnxruntime(proto, CASES[name].inputs))


@pytest.mark.parametrize("name", COMPILED)
def test_compiled(name, tmp_path):
    check(name, togi.compile(written(name, tmp_path, with_shapes=True)).run(CASES[name].inputs))


def test_every_operator_has_a_case():
    operators = [
        x for case in CASES.values() for x in (*case.fills, *(v for k, v in case.predict if k == "op"))
    ]
    random_fills = {
        "GaussianFill",
        "MSRAFill",
        "UniformFill",
        "XavierFill",
    }  # test_caffe2_folders.py has these
    assert CONVERTERS.keys() - {dict(operator)["type"] for operator in operators} == random_fills
