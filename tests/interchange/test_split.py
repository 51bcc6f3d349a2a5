import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from onnx import TensorProto, helper
from support.files import shared_file
from support.graphs import floats, integers, node, noise
from support.peers import run_onnxruntime
from support.small_models import saved, scaling
from support.texts import operators, parse, port_names

import togi

X = {"X": floats([1, -2])}


def halves_of(model):
    halves = togi.split(model)
    for half in halves:
        onnx.checker.check_model(half, full_check=True)
    return halves


def chained(init, predict, feeds):
    return run_onnxruntime(predict, feeds | run_onnxruntime(init, {}))


def faithful_halves(model, feeds=X):
    halves = halves_of(model)
    actual, expected = chained(*halves, feeds), run_onnxruntime(model, feeds)
    assert list(actual) == list(expected)
    for name in expected:
        assert_array_equal(actual[name], expected[name], strict=True)
    return halves


def test_init_computes_the_inner_sum():
    model = parse("""(float[2] X) => (float[2] Y) {
        c0 = Constant<value = float[2] {1, 2}>()
        c1 = Constant<value_float = 3.0>()
        c = Add(c0, c1)
        Y = Add(X, c)
    }""")
    before = model.SerializeToString()
    init, predict = faithful_halves(model)
    assert (operators(init), port_names(init)) == (["Add"], ([], ["c"]))
    assert (operators(predict), port_names(predict)) == (["Add"], (["X", "c"], ["Y"]))
    assert not predict.graph.initializer
    assert model.SerializeToString() == before
    assert_array_equal(togi.compile(predict).run(X | togi.compile(init).run({}))["Y"], [5, 3])


def test_constant_strings_need_not_be_ascii():
    model = parse("""(string[1] X) => (string[3] Y, bool[1] same) {
        words = Constant<value_strings = ["naïve", "a"]>()
        word = Constant<value_string = "é">()
        Y = Concat<axis = 0>(X, words)
        same = Equal(X, word)
    }""")
    faithful_halves(model, {"X": np.array(["é"], object)})


def test_a_weight_goes_to_the_halves_that_read_it():
    init, predict = faithful_halves(
        parse("""(float[2] X, float[2] listed) => (float[2] Y)
        <float[2] both = {1, 2}, float[2] listed = {3, 4}, float[2] plain = {5, 6}, float idle = {7}> {
            c = Mul(both, listed)
            dead = Neg(idle)
            Y = Sum(X, c, both, plain)
        }""")
    )
    assert {tensor.name for tensor in init.graph.initializer} == {"both", "listed"}
    assert {tensor.name for tensor in predict.graph.initializer} == {"both", "plain"}
    assert port_names(predict) == (["X", "c"], ["Y"])


def test_constant_outputs_and_unused_inputs_keep_their_places():
    init, predict = faithful_halves(
        parse("""(float[2] X) => (float[2] K, float[2] W, float L) <float[2] W = {1, 2}> {
            K = Neg(W)
            L = Constant<value = float {3}>()
        }""")
    )
    assert port_names(init) == ([], ["K", "L"])
    assert (operators(predict), port_names(predict)) == ([], (["X", "K", "L"], ["K", "W", "L"]))


def test_with_nothing_to_compute_the_halves_chain_and_predict_stands_alone():
    init, predict = faithful_halves(parse("(float[2] X) => (int64[1] unused) { unused = Shape(X) }"))
    assert (operators(init), operators(predict)) == ([], ["Shape"])
    assert_array_equal(run_onnxruntime(predict, X)["unused"], [2])


@pytest.mark.parametrize(
    "draw",
    [
        "Bernoulli(p)",
        "RandomUniformLike(p)",
        "RandomNormal<shape = [2]>()",
        "Dropout(p, half, yes)",
        "local.Draw(p)",
        "custom.Mystery(p)",
        """If(yes) <then_branch = a () => (float[2] t) { t = RandomNormalLike(p) },
                    else_branch = b () => (float[2] e) { e = Neg(p) }>""",
    ],
)
def test_what_may_be_random_stays_in_predict(draw):
    model = parse(
        f"""(float[2] X) => (float[2] Y)
        <float[2] w = {{0.2, 0.4}}, float half = {{0.5}}, bool yes = {{1}}> {{
            p = Abs(w)
            r = {draw}
            n = Neg(r)
            Y = Sum(X, n, p)
        }}
        <domain: "local", opset_import: ["": 19]> Draw(a) => (b) {{ b = Bernoulli(a) }}""",
        domains=["local", "custom"],
    )
    init, predict = halves_of(model)
    assert operators(init) == ["Abs"]
    assert operators(predict)[1:] == ["Neg", "Sum"]


def test_a_dropout_that_is_not_training_is_constant():
    init, _ = faithful_halves(
        parse("""(float[2] X) => (float[2] Y) <float[2] w = {1, 2}, bool no = {0}> {
            r = Dropout(w, "", no)
            Y = Add(X, r)
        }""")
    )
    assert operators(init) == ["Dropout"]


@pytest.mark.parametrize("flag", [False, True])
def test_captured_values_cross_over_from_any_depth(flag):
    model = parse("""(float[2] X, bool flag) => (float[2] Y) <float[2] w = {1, 2}, bool yes = {1}> {
        k = Neg(w)
        Y = If(yes) <
            then_branch = a () => (float[2] t) {
                t = If(flag) <then_branch = c () => (float[2] u) { u = Add(X, k) },
                              else_branch = d () => (float[2] v) { v = Mul(X, w) }>
            },
            else_branch = b () => (float[2] e) { e = Abs(w) }>
    }""")
    init, predict = faithful_halves(model, X | {"flag": np.array(flag)})
    assert (operators(init), port_names(init)) == (["Neg"], ([], ["k"]))
    assert operators(predict) == ["If"]


def test_a_name_that_a_branch_uses_before_the_graph_defines_it():
    model = parse("""(float[2] X) => (float[2] Y) <float[2] w = {1, 2}, bool yes = {1}> {
        chosen = If(yes) <then_branch = a () => (float[2] k) { k = Abs(X) },
                          else_branch = b () => (float[2] k) { k = Neg(X) }>
        k = Neg(w)
        Y = Add(chosen, k)
    }""")
    onnx.checker.check_model(model, full_check=True)
    init, predict = halves_of(model)
    assert port_names(init) == ([], ["k"])
    assert_array_equal(chained(init, predict, X)["Y"], [0, 0])


def test_a_constant_loop_runs_in_init_although_its_rank_cannot_be_inferred():
    init, predict = faithful_halves(
        parse("""(float[2] X) => (float[2] Y) <float[2] w = {1, 2}, int64 trips = {3}, bool yes = {1}> {
            k = Neg(w)
            total = Loop(trips, yes, w) <body = b (int64 i, bool go, float[2] s) => (bool on, float[2] t) {
                on = Identity(go)
                t = Add(s, k)
            }>
            Y = Add(X, total)
        }""")
    )
    assert (operators(init), operators(predict)) == (["Neg", "Loop"], ["Add"])


def test_a_value_whose_rank_nothing_can_tell_stays_in_predict(monkeypatch):
    monkeypatch.setattr("togi.interchange.splitting._declare_by_running", lambda init: None)
    init, predict = faithful_halves(
        parse("""(float[2] X) => (float[2] Y) <float[1, 2] w = {1, 2}, int64[1] zero = {0}> {
            axes = Abs(zero)
            c = Squeeze(w, axes)
            Y = Add(X, c)
        }""")
    )
    assert (operators(init), operators(predict)) == (["Abs"], ["Squeeze", "Add"])


def test_sequences_strings_and_lengths_that_depend_on_values_cross_over():
    model = parse("""(int64 i) => (float[2] Y, string[1] text, int64[1, N] Z)
    <float[2] w = {0, 2}, string[1] word = {"a"}> {
        list = SequenceConstruct(w, w)
        text = Identity(word)
        found = NonZero(w)
        Y = SequenceAt(list, i)
        Z = Add(found, i)
    }""")
    _, predict = faithful_halves(model, {"i": np.array(1)})
    assert operators(predict) == ["SequenceAt", "Add"]
    assert not predict.graph.input[-1].type.tensor_type.shape.dim[1].dim_param


def test_an_opset_that_is_too_old_to_compile():
    model = parse(
        "(float[2] X, float[2] w) => (float[2] Y) <float[2] w = {1, 2}> { c = Neg(w) Y = Sum(X, c) }", 6
    )
    model.ir_version = 3
    init, predict = faithful_halves(model)
    assert (operators(init), operators(predict)) == (["Neg"], ["Sum"])


def test_sparse_weights():
    model = parse("(float[2] X) => (float[2] Y) { Y = Add(X, c) }")
    values = helper.make_tensor("w", TensorProto.FLOAT, [1], [5])
    sparse = helper.make_sparse_tensor(values, onnx.numpy_helper.from_array(integers(1)), [2])
    model.graph.node.insert(0, node("Constant", "", "c", sparse_value=sparse))
    assert_array_equal(chained(*halves_of(model), X)["Y"], [1, 3])


def test_the_halves_hold_the_external_data(tmp_path):
    model = scaling()
    model.ir_version = 10
    halves = halves_of(saved(model, tmp_path / "net.onnx", external=True))
    assert_array_equal(chained(*halves, {"x": noise(2, 3)})["y"], 2 * noise(2, 3))


@pytest.mark.parametrize("source", ["absent.onnx", b"", 3])
def test_what_is_no_model_is_refused(source):
    with pytest.raises(togi.TogiError):
        togi.split(source)


def test_a_real_model():
    model = onnx.load(shared_file("onnx/mnist_cntk.onnx"))
    init, _ = faithful_halves(model, {"Input3": noise(1, 1, 28, 28)})
    assert operators(init) == ["Reshape"]
