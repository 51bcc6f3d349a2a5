"""ONNX's own cases for every registered operator, through the evaluator. Each must pass, or be refused."""

import re

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support.bounds import assert_reads_in_range
from support.node_suite import DISPUTED, REFUSED, arrays_of, assert_as_expected

from togi.errors import NeedsHostError, TogiError, UnsupportedError
from togi.frontends import read_model, with_random_state
from togi.graph import declare_model, evaluate_model
from togi.ops import NotConstantError, supported_operators
from togi.tensor.extent import reserved

# ONNX has cases for its own domain alone. These have none with an exact answer, and have tests of their own.
WITHOUT_CASES = ("Bernoulli", "MaxRoiPool", "Multinomial", "Random")
DECLARED = sorted(
    name for name in supported_operators() if "." not in name and not name.startswith(WITHOUT_CASES)
)
OPERATORS = [*DECLARED, "QLinearConv", "QLinearMatMul"]


def check(run, case, fed):
    """Runs a case with its first `fed` inputs at run time and the rest as constants."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    inputs, expected = map(arrays_of, case.data_sets[0])
    named = [(value.name, array) for value, array in zip(model.graph.input, inputs, strict=True)]
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in named[fed:])
    assert_as_expected(case, list(run(model, dict(named[:fed])).values()), expected)


def evaluate_in_range(proto, feeds):
    model, shapes = read_model(proto), {name: x.shape for name, x in feeds.items()}
    assert_reads_in_range(declare_model(with_random_state(model), shapes).outputs)
    return evaluate_model(model, feeds)


@pytest.mark.parametrize("fed", [None, 1, 0], ids=["all fed", "first fed", "all constant"])
@pytest.mark.parametrize("operator", OPERATORS)
def test_node_cases(cases_by_operator, operator, fed):
    assert cases_by_operator[operator]
    for case in (case for case in cases_by_operator[operator] if case.name not in DISPUTED):
        try:
            check(evaluate_in_range, case, len(case.model.graph.input) if fed is None else fed)
        except NotConstantError:
            assert fed != 0  # The cases feed shapes and axes too, where real models hold them as constants.
        except NeedsHostError:  # No declaration has strings.
            assert any(x.dtype == object for x in arrays_of(case.data_sets[0][0]))
        except UnsupportedError:
            assert case.name in REFUSED


def damaged(case, random):
    """The case's model with a shape, an integer input or an attribute changed, and its feed."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    graph = model.graph
    arrays = arrays_of(case.data_sets[0][0])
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
            for found, declared in zip(evaluate_model(model, feeds).values(), program.outputs, strict=True):
                for length, extent in zip(found.shape, declared.shape, strict=True):
                    assert length == extent if isinstance(extent, int) else length <= reserved(extent)
