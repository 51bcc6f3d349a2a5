"""Quantised groups inside branches and loops."""

import numpy as np
import pytest
from support.graphs import noise
from support.peers import run_onnxruntime
from support.quantized import run_togi, steps_apart
from support.texts import parse

from togi.frontends import read_model
from togi.graph import with_integer_operators

HEAD = """(float[2, 2] x, bool flag) => (int8[2, 2] y)
<float s = {0.05}, int8 z = {-7}, int8 nil = {0}, int8[2, 2] w = {9, -14, 3, 20}, int64 trips = {3}> {
    codes = QuantizeLinear(x, s, z)
    real = DequantizeLinear(codes, s, z)
    weights = DequantizeLinear(w, s, nil)
"""
# Each with the products that are left in it.
BODIES = {
    "branches that read groups' inputs from outside": (
        """y = If(flag) <
            then_branch = a () => (int8[2, 2] t) { p = MatMul(real, weights) t = QuantizeLinear(p, s, z) },
            else_branch = b () => (int8[2, 2] e) { e = QLinearMatMul(codes, s, z, w, s, nil, s, nil) }>""",
        ["togi", "togi"],
    ),
    "a loop that carries codes": (
        """y = Loop(trips, flag, codes) <body = step (int64 n, bool on, int8[2, 2] old)
            => (bool more, int8[2, 2] new) {
            more = Identity(on)
            new = QLinearMatMul(old, s, z, w, s, nil, s, z)
        }>""",
        ["togi"],
    ),
    "a product outside that both branches quantise": (
        """p = MatMul(real, weights)
        y = If(flag) <
            then_branch = a () => (int8[2, 2] t) { t = QuantizeLinear(p, s, z) },
            else_branch = b () => (int8[2, 2] e) { e = QuantizeLinear(p, s, z) }>""",
        [""],
    ),
    "a branch that nothing needs": (
        """unused = If(flag) <
            then_branch = a () => (float[2, 2] t) { t = MatMul(real, weights) },
            else_branch = b () => (float[2, 2] e) { e = Neg(real) }>
        y = Identity(codes)""",
        [],
    ),
}


@pytest.mark.parametrize("name", BODIES)
def test_groups_in_bodies(name):
    text, domains = BODIES[name]
    proto = parse(f"{HEAD} {text} }}")
    nodes = with_integer_operators(read_model(proto), "fast").graph.all_nodes()
    assert [node.domain for node in nodes if node.op_type in ("MatMul", "FullyConnected")] == domains
    for flag in True, False:
        feeds = {"x": noise(2, 2), "flag": np.array(flag)}
        assert steps_apart(run_togi(proto, feeds), run_onnxruntime(proto, feeds)["y"]) <= 1
