from collections import defaultdict

import pytest
from support.bounds import assert_reads_in_range
from support.node_suite import RANDOM, node_cases

import togi
from togi.frontends import read_model
from togi.graph import declare_model, evaluate_model


def run_evaluator(proto, feeds):
    model = read_model(proto)
    assert_reads_in_range(declare_model(model, {name: x.shape for name, x in feeds.items()}).outputs)
    return evaluate_model(model, feeds)


def run_native(proto, feeds):
    return togi.compile(proto, cache=False).run(feeds)


RUNNERS = {"evaluator": run_evaluator, "native": run_native}


@pytest.fixture(params=RUNNERS)
def run(request):
    """Takes a `ModelProto` and its feeds, and gives the outputs by name."""
    return RUNNERS[request.param]


@pytest.fixture(scope="session")
def cases_by_operator():
    """ONNX's own cases of one node, but for those whose answers are drawn at random."""
    found = defaultdict(list)
    for case in node_cases().values():
        graph = case.model.graph
        takes_tensors = all(value.type.HasField("tensor_type") for value in graph.input)
        if (
            takes_tensors
            and len(graph.node) == 1
            and "_expanded" not in case.name
            and case.name not in RANDOM
        ):
            found[graph.node[0].op_type].append(case)
    return found
