"""ONNX's own cases for every registered operator. Each must pass, or be refused as unsupported."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support.bounds import assert_reads_in_range
from support.peers import run_onnxruntime

from togi.errors import TogiError, UnsupportedError
from togi.frontends import read_model
from togi.graph import declare_model, evaluate_model
from togi.ops import supported_operators

# ONNX has cases for its own domain alone.
DECLARED = sorted(name for name in supported_operators() if "." not in name)
OPERATORS = [*DECLARED, "QLinearConv", "QLinearMatMul"]

FLOORS = [line.split() for line in Path(__file__).with_name("passing_cases.txt").read_text().splitlines()[2:]]
PASSING_AT_RUN_TIME = {operator: int(count) for operator, count, _ in FLOORS}
PASSING_AS_CONSTANTS = {operator: int(count) for operator, _, count in FLOORS}

# This case counts the overhang of `ceil_mode` as padding, against the specification and ONNX's other cases.
MISTAKEN = {"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"}


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def passes(run, case, fed):
    """Runs a case with its first `fed` inputs at run time and the rest as constants."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    inputs, expected = ([as_array(value) for value in values] for values in case.data_sets[0])
    named = [(value.name, array) for value, array in zip(model.graph.input, inputs, strict=True)]
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in named[fed:])
    if case.name in MISTAKEN:
        expected = run_onnxruntime(model, dict(named[:fed])).values()
    try:
        outputs = run(model, dict(named[:fed]))
    except UnsupportedError:
        return False
    for actual, wanted in zip(outputs.values(), expected, strict=True):
        assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape), case.name
        if wanted.dtype.kind in "biu":
            np.testing.assert_array_equal(actual, wanted, err_msg=case.name)
        else:
            np.testing.assert_allclose(actual, wanted, case.rtol, case.atol, err_msg=case.name)
    return True


@pytest.mark.parametrize("operator", OPERATORS)
def test_node_cases(run, cases_by_operator, operator):
    # The cases feed shapes and axes at run time too, where real models hold them as constants.
    passed = [
        case.name
        for case in cases_by_operator[operator]
        if any(passes(run, case, fed) for fed in dict.fromkeys([len(case.model.graph.input), 1]))
        or (operator in ("ConstantOfShape", "Range") and passes(run, case, 0))
    ]
    assert len(passed) >= PASSING_AT_RUN_TIME[operator]


@pytest.mark.parametrize("operator", OPERATORS)
def test_node_cases_as_constants(cases_by_operator, operator):
    def fold(proto, feeds):
        return evaluate_model(read_model(proto), feeds)

    passed = [case.name for case in cases_by_operator[operator] if passes(fold, case, 0)]
    assert len(passed) >= PASSING_AS_CONSTANTS[operator]


def damaged(case, random):
    """The case's model with a shape, an integer input or an attribute changed, and its feed."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    graph = model.graph
    arrays = [as_array(value) for value in case.data_sets[0][0]]
    numeric = [a for a in graph.node[0].attribute if a.type in (a.INT, a.INTS, a.FLOAT)]
    odd = int(random.choice([-7, -2, -1, 0, 0, 1, 2, 3, 9]))
    if numeric and random.random() < 0.5:
        attribute = numeric[random.integers(len(numeric))]
        if attribute.type == attribute.FLOAT:
            attribute.f = odd
        elif attribute.type == attribute.INT:
            attribute.i = odd
        elif random.random() < 0.2:
            attribute.ints.append(odd)
        elif attribute.ints:
            attribute.ints[random.integers(len(attribute.ints))] = odd
    elif arrays:
        position = random.integers(len(arrays))
        array = arrays[position].copy()
        if position and array.size and array.dtype.kind in "if" and random.random() < 0.5:
            array.flat[random.integers(array.size)] = odd
        else:
            shape = [
                [*array.shape, 2],
                array.shape[1:],
                [abs(odd), *array.shape[1:]],
                [*array.shape[:-1], abs(odd)],
            ]
            array = np.resize(array, shape[random.integers(len(shape))])
        arrays[position] = array
    for value, array in list(zip(graph.input, arrays, strict=True))[1:]:
        graph.initializer.append(numpy_helper.from_array(array, value.name))
    for value in graph.output:
        value.type.tensor_type.ClearField("shape")
    return model, {value.name: array for value, array in zip(graph.input[:1], arrays, strict=False)}


@pytest.mark.parametrize("operator", DECLARED)
def test_damaged_cases_are_refused_by_name_or_stay_in_range(cases_by_operator, operator):
    random = np.random.default_rng(0)
    cases = cases_by_operator[operator]
    for number in random.integers(len(cases), size=30):
        proto, feeds = damaged(cases[number], random)
        try:
            model = read_model(proto)
            program = declare_model(model, {name: array.shape for name, array in feeds.items()})
        except TogiError as error:
            assert re.match(rf"{operator} node '|Input '|Output '|The ModelProto", str(error))
        else:
            assert_reads_in_range(program.outputs)
            assert [y.shape for y in evaluate_model(model, feeds).values()] == [
                y.shape for y in program.outputs
            ]
