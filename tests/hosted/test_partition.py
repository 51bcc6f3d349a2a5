"""Where a model is cut, and the control flow that the host drives."""

import numpy as np
import pytest
from support.containers import agrees_with_onnxruntime, assert_same, parse, strings
from support.graphs import floats, noise
from support.peers import run_onnxruntime

import togi
from togi.hosted import HostedModel


def segments(model):
    return [segment.nodes for segment in model.native_segments]


def host_operators(model):
    return [step.operator for step in model.host_steps]


def test_independent_arithmetic_shares_a_segment():
    proto = parse("""(float[3] x, string[3] s) => (float[3] y, string[3] text) {
        a = Relu(x)
        number = Cast<to = 1>(s)
        b = Neg(number)
        text = Cast<to = 8>(a)
        y = Add(a, b)
    }""")
    model = agrees_with_onnxruntime(proto, {"x": floats([-1, 2, 0.5]), "s": strings("1", "2", "3")})
    assert segments(model) == [("a", "b", "y")]


def test_what_follows_from_shapes_and_constants_is_repeated_in_each_segment():
    proto = parse("""(float[N, 2] x) => (float[N, 2] y) <int64 half = {2}> {
        shape = Shape(x)
        scale = Cast<to = 1>(half)
        a = Mul(x, scale)
        text = Cast<to = 8>(a)
        flat = Flatten<axis = 0>(text)
        b = Cast<to = 1>(flat)
        c = Reshape(b, shape)
        y = Div(c, scale)
    }""")
    model = agrees_with_onnxruntime(proto, {"x": noise(3, 2)}, {"x": noise(1, 2)})
    assert segments(model) == [("scale", "a"), ("shape", "scale", "c", "y")]


def test_a_loop_collects_a_sequence_and_reads_values_around_it():
    proto = parse("""(int64 n, float[2] x) => (seq(float[]) all, float[2] last, float[M, 2] sums) {
        step = Exp(x)
        empty = SequenceEmpty()
        all, last, sums = Loop(n, "", empty, x) <body = body (int64 i, bool go, seq(float[]) s, float[2] v)
            => (bool again, seq(float[]) t, float[2] w, float[2] sum) {
            again = Identity(go)
            w = Add(v, step)
            t = SequenceInsert(s, w)
            sum = Add(w, v)
        }>
    }""")
    model = agrees_with_onnxruntime(proto, *({"n": np.array(n), "x": noise(2)} for n in (3, 0)))
    assert host_operators(model) == ["SequenceEmpty", "Loop", "SequenceInsert"]
    assert segments(model) == [("step",), ("again", "w", "sum")]


def test_a_loop_without_a_trip_count_collects_until_it_stops():
    proto = parse("""(float x) => (float[N] halves) <bool yes = {1}, float half = {0.5}> {
        last, halves = Loop("", yes, x) <body = body (int64 i, bool go, float v)
            => (bool again, float w, float item) {
            w = Mul(v, half)
            again = Greater(w, half)
            item = Identity(w)
        }>
    }""")
    model = agrees_with_onnxruntime(proto, *({"x": floats(x)} for x in (100, 1)))
    assert host_operators(model) == ["Loop"]


def test_a_scan_output_that_nothing_reads_leaves_a_loop_native():
    proto = parse("""(float x) => (float y) <bool yes = {1}, float limit = {100}> {
        y, history = Loop("", yes, x) <body = step (int64 n, bool on, float old)
            => (bool more, float new, float h) {
            new = Add(old, old)
            more = Less(new, limit)
            h = Identity(old)
        }>
    }""")
    model = togi.compile(proto, cache=False)
    assert not isinstance(model, HostedModel)
    assert model(floats(3)) == 192


def test_on_request_the_host_drives_a_loop_whose_shapes_change():
    proto = parse("""(int64 n, float[1] x) => (float[N] y) {
        y = Loop(n, "", x) <body = body (int64 i, bool go, float[] v) => (bool again, float[] w) {
            again = Identity(go)
            negated = Neg(v)
            w = Concat<axis = 0>(v, negated)
        }>
    }""")
    feeds = {"n": np.array(3), "x": noise(1)}
    assert_same(togi.compile(proto).run(feeds), run_onnxruntime(proto, feeds))


def test_nested_branches_may_reuse_names():
    proto = parse("""(bool a, bool b, float[2] x) => (string[2] y) {
        twice = Add(x, x)
        y = If(a) <then_branch = outer () => (string[2] r) {
            r = If(b) <then_branch = yes () => (string[2] s) { n = Neg(twice) s = Cast<to = 8>(n) },
                       else_branch = no () => (string[2] s) { n = Abs(x) s = Cast<to = 8>(n) }>
        }, else_branch = other () => (string[2] r) { r = Constant<value_strings = ["é", ""]>() }>
    }""")
    choices = [(True, True), (True, False), (False, True)]
    agrees_with_onnxruntime(
        proto, *({"a": np.array(a), "b": np.array(b), "x": floats([1, -2])} for a, b in choices)
    )


def test_a_map_over_sequences():
    proto = parse("""(seq(float[N]) a, seq(float[N]) b, float k) => (seq(float[N]) y) {
        y = SequenceMap(a, b) <body = body (float[N] p, float[N] q) => (float[N] r) {
            s = Add(p, q)
            r = Mul(s, k)
        }>
    }""")
    items = [noise(2), noise(5)]
    model = agrees_with_onnxruntime(proto, {"a": items, "b": items, "k": floats(3)})
    assert model([], [], 3.0) == []
    with pytest.raises(togi.InputError, match=r"one length, not \[1, 2\]"):
        model(items, items[:1], 3.0)


def test_narrow_types_cross_as_they_are():
    proto = parse("""(seq(float16[2]) s) => (float16[2] y) <int64 first = {0}> {
        x = SequenceAt(s, first)
        y = Neg(x)
    }""")
    agrees_with_onnxruntime(proto, {"s": [noise(2).astype(np.float16)]})


def test_all_missing_operators_are_listed_at_once():
    proto = parse(
        "(string[2, 2] s, float x) => (string[] t, float y) { t = Trilu(s) y = ai.onnx.ml.Oracle(x) }"
    )
    with pytest.raises(togi.UnsupportedError, match=r"(?s)2 operators.*Trilu on strings.*Oracle"):
        togi.compile(proto)
