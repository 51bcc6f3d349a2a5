import numpy as np
import pytest
from support.graphs import integers, noise
from support.one_node import assert_agrees, assert_same_outputs, one_node, tied

import togi
from togi.errors import InputError, ModelError
from togi.frontends import read_model
from togi.graph import declare_model
from togi.tensor import Result
from togi.tensor.traversal import topological_order

REDUCTIONS = ["none", "add", "mul", "max", "min"]


def scatter(operator, x, indices, updates, **options):
    return one_node(operator, [x, indices, updates], [x.dtype], **options)


@pytest.mark.parametrize("constants", [(), (1,)])
@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize(("axis", "shape"), [(0, (9, 2, 3)), (-1, (4, 5, 11))])
def test_scatter_elements_with_repeated_indices(run, axis, shape, reduction, constants):
    inputs = noise(4, 5, 4), tied(*shape, dtype=np.int32, kinds=8) - 4, noise(*shape)
    assert_agrees(
        run, *scatter("ScatterElements", *inputs, constants=constants, axis=axis, reduction=reduction)
    )


@pytest.mark.parametrize("constants", [(), (1,)])
@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("depth", [1, 3])
def test_scatter_nd_with_repeated_indices(run, depth, reduction, constants):
    x, indices = noise(3, 4, 5), tied(2, 9, depth, dtype=np.int64, kinds=6) - 3
    updates = noise(2, 9, *x.shape[depth:])
    assert_agrees(run, *scatter("ScatterND", x, indices, updates, constants=constants, reduction=reduction))


@pytest.mark.parametrize("reduction", ["add", "mul"])
def test_booleans_combine_logically(run, reduction):
    x, updates = tied(8, dtype=bool, kinds=2), tied(12, dtype=bool, kinds=3)
    assert_agrees(run, *scatter("ScatterElements", x, tied(12, dtype=np.int64), updates, reduction=reduction))


def test_the_mean_of_integers_is_rounded_down_and_does_not_overflow(run):
    inputs = np.int8([127, -3, 5]), integers(0, 1, 0), np.int8([127, 0, 126])
    assert run(*scatter("ScatterElements", *inputs, reduction="mean", opset=29))["y0"].tolist() == [
        126,
        -2,
        5,
    ]


@pytest.mark.parametrize("index", [3, -4, 2**62, -(2**63)])
@pytest.mark.parametrize("reduction", ["none", "add"])
@pytest.mark.parametrize(("constants", "error"), [((), InputError), ((1,), ModelError)])
def test_an_index_out_of_range_is_an_error(run, index, reduction, constants, error):
    inputs = noise(3, 4), integers(0, index)[:, None], noise(2, 4)
    with pytest.raises(error, match="an index is out of range for 3 elements"):
        run(*scatter("ScatterND", *inputs, constants=constants, reduction=reduction))


def test_an_assignment_at_constant_indices_is_a_plain_declaration():
    model, _ = scatter("ScatterND", noise(3, 4), integers(2, 0)[:, None], noise(2, 4), constants=(1,))
    tensors = topological_order(declare_model(read_model(model), {}).outputs)
    assert not any(isinstance(tensor, Result) for tensor in tensors)


def test_a_million_updates():
    n = 10**6
    inputs = noise(n), tied(n, dtype=np.int64, kinds=n), noise(n, seed=1)
    model, feeds = scatter("ScatterElements", *inputs, reduction="add")
    assert_same_outputs(togi.compile(model, cache=False).run(feeds), model, feeds)
