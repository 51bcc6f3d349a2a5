"""ONNX's node suite, and the list of its cases that togi does not pass."""

import warnings
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.runner import Runner


def _known_failures():
    """The names by kind. Each file starts with `kind: reason`, and its cases follow."""
    names = {"refused": set(), "disputed": set(), "random": set()}
    for path in (Path(__file__).parents[1] / "compat" / "known_failures").glob("*.txt"):
        heading, _, cases = path.read_text().partition("\n")
        names[heading.partition(":")[0]].update(cases.split())
    return names["refused"], names["disputed"], names["random"]


REFUSED, DISPUTED, RANDOM = _known_failures()


@cache
def node_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The cases overflow on purpose.
        return {case.name: case for case in collect_testcases()}


def arrays_of(values):
    """A case gives a tensor as an array, a scalar or a `TensorProto`. Sequences and None stay as they are."""
    arrays = [onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in values]
    return [np.asarray(x) if isinstance(x, np.generic) else x for x in arrays]


def assert_as_expected(case, outputs, expected):
    """By the suite's own comparison and tolerances."""
    for output, wanted in zip(outputs, expected, strict=True):
        if isinstance(wanted, list):  # The suite overlooks a sequence's length, and fails on a scalar in one.
            assert isinstance(output, list)
            assert_as_expected(case, output, wanted)
        else:
            Runner.assert_similar_outputs([wanted], [output], case.rtol, case.atol)
