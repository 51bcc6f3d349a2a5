"""Operators that are routines serve every size from one declaration."""

import numpy as np
import pytest
from support.graphs import floats, integers, noise
from support.one_node import assert_same_outputs, one_node, tied

import togi
from togi.frontends import read_model
from togi.graph.generalization import Request, generalize


def case(operator, inputs, output_types, *free, **options):
    return one_node(operator, inputs, output_types, free=dict(enumerate(free)), **options)


F, I64 = np.float32, np.int64
CASES = {
    "TopK": lambda m, n: case("TopK", [tied(m, n), integers(2)], [F, I64], "mn", constants=(1,)),
    "TopK of any k": lambda m, n: case("TopK", [tied(n, m), integers(m)], [F, I64], "nm", axis=0),
    "Unique": lambda m, n: case("Unique", [tied(m, n, kinds=2)], [F, I64, I64, I64], "mn", axis=1),
    "NonZero": lambda m, n: case("NonZero", [tied(m, n, kinds=2)], [I64], "mn"),
    "Compress": lambda m, n: case("Compress", [noise(m, n), tied(n, dtype=bool)], [F], "mn", "n", axis=1),
    "NonMaxSuppression": lambda m, n: case(
        "NonMaxSuppression",
        [noise(m, n, 4), noise(m, 2, n), integers(6), floats([0.1])],
        [I64],
        ("m", "n", 4),
        ("m", 2, "n"),
        constants=(2,),
    ),
    "ScatterElements": lambda m, n: case(
        "ScatterElements", [noise(m, n), tied(m, n, dtype=I64, kinds=n), tied(m, n)], [F], *["mn"] * 3, axis=1
    ),
    "ScatterND": lambda m, n: case(
        "ScatterND", [noise(m, n), tied(n, 1, dtype=I64, kinds=m), noise(n, n)], [F], "mn", ("n", 1), "nn"
    ),
    "ScatterND of the last row": lambda m, n: case(
        "ScatterND", [noise(m, n), [[-1]], noise(1, n)], [F], "mn", (1, 1), (1, "n"), constants=(1,)
    ),
    "TensorScatter": lambda m, n: case(
        "TensorScatter",
        [noise(m, n, 3), noise(m, 1, 3), tied(m, dtype=I64, kinds=n)],
        [F],
        ("m", "n", 3),
        ("m", 1, 3),
        "m",
        opset=24,
    ),
    "CumSum": lambda m, n: case("CumSum", [noise(m, n), I64(1)], [F], "mn", constants=(1,), reverse=1),
    "Det": lambda m, n: case("Det", [np.triu(tied(m, n, n, kinds=2) + 1)], [F], "mnn"),
}


@pytest.mark.parametrize("name", CASES)
def test_nothing_is_pinned(name):
    model, feeds = CASES[name](2, 5)
    free = {
        value.name: tuple(dimension.dim_param or None for dimension in value.type.tensor_type.shape.dim)
        for value in model.graph.input
    }
    request = Request({name: array.shape for name, array in feeds.items()}, free, feeds)
    general = generalize(read_model(model), request)
    named = {name for names in free.values() for name in names if name}
    assert {symbol.name for symbol in general.program.dimensions} == named
    assert not general.pinned_values


@pytest.mark.parametrize("name", CASES)
def test_every_size_agrees_with_onnxruntime(name):
    compiled = togi.compile(CASES[name](2, 5)[0], cache=False)
    for sizes in (2, 5), (1, 2), (3, 19):
        model, feeds = CASES[name](*sizes)
        assert_same_outputs(compiled.run(feeds), model, feeds)
