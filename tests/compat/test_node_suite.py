"""ONNX's whole node suite through generated code. Every case passes, unless `known_failures/` lists it."""

import pytest
from support.node_suite import DISPUTED, RANDOM, REFUSED, arrays_of, assert_as_expected, node_cases
from support.peers import relative_error, run_onnxruntime

from togi.compat import onnx_backend
from togi.errors import TogiError

# The cases are dealt into shares, because building them takes too long for pytest's collection.
SHARES = 40
QUICK_SHARES = 2


def outputs_of(case, inputs):
    return onnx_backend.run_model(case.model, inputs, threads=1, cache=False)


def check(case):
    for inputs, expected in (map(arrays_of, data_set) for data_set in case.data_sets):
        if case.name in REFUSED:
            with pytest.raises(TogiError):
                outputs_of(case, inputs)
        elif case.name in DISPUTED:
            check_disputed(case, inputs, expected)
        elif case.name in RANDOM:
            check_random(case, inputs, expected)
        else:
            assert_as_expected(case, outputs_of(case, inputs), expected)


def check_disputed(case, inputs, expected):
    outputs = outputs_of(case, inputs)
    with pytest.raises(AssertionError):
        assert_as_expected(case, outputs, expected)
    feeds = {value.name: array for value, array in zip(case.model.graph.input, inputs, strict=True)}
    for actual, peer in zip(outputs, run_onnxruntime(case.model, feeds).values(), strict=True):
        assert relative_error(actual, peer) < 1e-6


def check_random(case, inputs, expected):
    """tests/ops/test_randomness.py checks the distributions."""
    outputs = outputs_of(case, inputs)
    assert [(y.shape, y.dtype) for y in outputs] == [(y.shape, y.dtype) for y in expected]


@pytest.mark.parametrize(
    "share", [pytest.param(n, marks=[] if n < QUICK_SHARES else [pytest.mark.slow]) for n in range(SHARES)]
)
def test_cases(share):
    failures = {}
    for name in sorted(node_cases())[share::SHARES]:
        try:
            check(node_cases()[name])
        except (Exception, pytest.fail.Exception) as error:
            failures[name] = repr(error)
    assert not failures


def test_the_list_names_only_cases_that_exist():
    assert node_cases().keys() >= REFUSED | DISPUTED | RANDOM
