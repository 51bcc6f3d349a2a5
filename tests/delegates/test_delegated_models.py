"""Models that delegates share with the CPU."""

import pickle
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from support import caffe2_nets
from support.delegates import Picky, devices_of, reasons_of
from support.graphs import floats, integers, model_of, node, noise, value_info
from support.small_models import saved
from support.tflite_graphs import running_sum

import togi
from togi.delegates import DelegateError
from togi.delegates.model import DelegatedModel
from togi.delegates.policy import Policy
from togi.delegates.steps import CpuOptions
from togi.frontends import read_model
from togi.graph import evaluate_model
from togi.specialization.source import open_source
from togi.specialization.variants import MOST_VARIANTS

X = noise(2, 3)
CHAIN = model_of([node("Relu", "x", "a"), node("Neg", "a", "b"), node("Add", "a b")], {"x": X})
SINE = model_of([node("Sin", "x")], {"x": X})


def uncompiled(proto, *delegates, **policy):
    return DelegatedModel(open_source(proto), delegates, Policy(**policy), CpuOptions())


def operators(proto):
    return [each.op_type for each in proto.graph.node]


def with_free_batch(proto):
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    return proto


def random_model(seed):
    draw, values, nodes = random.Random(seed), ["x"], []
    for number in range(14):
        operator = draw.choice(["Add", "Sub", "Max", "Tanh", "Neg", "Abs"])
        operands = draw.choices(values[-4:], k=2 if operator in ("Add", "Sub", "Max") else 1)
        nodes.append(node(operator, " ".join(operands), f"v{number}"))
        values.append(f"v{number}")
    return model_of(nodes, {"x": X}, outputs=" ".join([*draw.sample(values[1:-1], 3), values[-1]]))


def assert_same(actual, expected):
    assert list(actual) == list(expected)
    for name, array in expected.items():
        np.testing.assert_allclose(actual[name], array, rtol=1e-5, atol=1e-6, strict=True)


@pytest.mark.parametrize("seed", range(6))
def test_a_model_split_across_two_delegates_and_the_cpu_matches_the_evaluator(seed):
    proto = random_model(seed)
    delegates = [Picky("Add Tanh", name="first"), Picky("Add Sub Neg", name="second")]
    model = togi.compile(proto, delegates=delegates, strict=True)
    assert_same(model.run({"x": X}), evaluate_model(read_model(proto), {"x": X}))
    wanted = {"Add": "first", "Tanh": "first", "Sub": "second", "Neg": "second"}
    assert all(each.device == wanted.get(each.operator, "cpu") for each in model.placements)
    assert all(each.runs == len(each.compiled) for each in delegates)


def test_each_node_on_the_cpu_says_why():
    costly = Picky("Relu Add", name="costly")
    costly.transfer_cost = 2
    reasons = reasons_of(uncompiled(CHAIN, costly, Picky("Relu Add"), most_subgraphs=1))
    assert reasons == {
        "a": "costly: transferring 48 bytes would cost more than it saves; "
        "picky: the limit of 1 subgraph(s) leaves no room for its own",
        "b": "costly: it has no Neg; picky: it has no Neg",
        "y": None,
    }
    assert "the least is 2" in reasons_of(uncompiled(CHAIN, Picky("Relu"), least_nodes=2))["a"]


def test_a_product_pays_for_its_transfers():
    delegate, feeds = Picky("MatMul"), {"x": noise(16, 64)}
    delegate.transfer_cost = 5
    proto = model_of([node("MatMul", "x x2", "a"), node("Neg", "a")], feeds | {"x2": noise(64, 64)})
    assert devices_of(uncompiled(proto, delegate)) == {"a": "cpu", "y": "cpu"}
    delegate.transfer_cost = 1.5
    assert devices_of(uncompiled(proto, delegate)) == {"a": "picky", "y": "cpu"}


def test_constants_are_folded_for_every_reader():
    nodes = [
        node("Shape", "x", "shape"),
        node("ConstantOfShape", "shape", "ones", value=onnx.numpy_helper.from_array(floats([1]))),
        node("Add", "x ones", "a"),
        node("Sub", "ones a", "b"),
        node("Add", "b ones"),
    ]
    delegate = Picky("Add")
    proto = model_of(nodes, {"x": X}, outputs="y ones")
    proto.graph.output.append(proto.graph.input[0])
    model = togi.compile(proto, delegates=delegate)
    assert_same(model.run({"x": X}), {"y": 1 - X, "ones": np.ones_like(X), "x": X})
    assert [*map(operators, delegate.compiled)] == [["Add"], ["Add"]]
    assert [spec.shape for spec in model.outputs] == [(2, 3)] * 3
    assert devices_of(model) == {"shape": "picky", "ones": "picky", "a": "picky", "b": "cpu", "y": "picky"}
    for proto in delegate.compiled:
        onnx.checker.check_model(proto, full_check=True)
    last = next(each for each in delegate.asked if each.outputs[0].name == "y")
    assert [(v.shape, v.dtype.name) for v in (*last.inputs, *last.outputs)] == [((2, 3), "FLOAT")] * 3
    assert last.inputs[1].const_value.numpy().sum() == 6 and last.graph.opset_imports[""] == 19


def quantized_residual():
    constants = {
        "s": floats(0.05),
        "z": np.int8(3),
        "w": (noise(3, 3) * 40).astype(np.int8),
        "z0": np.int8(0),
    }
    nodes = [
        node("DequantizeLinear", "x s z", "real"),
        node("DequantizeLinear", "w s z0", "weights"),
        node("MatMul", "real weights", "product"),
        node("Relu", "product", "positive"),
        node("QuantizeLinear", "positive s z", "codes"),
        node("DequantizeLinear", "codes s z", "again"),
        node("Add", "real again", "sum"),
        node("QuantizeLinear", "sum s z"),
    ]
    feeds = {"x": (X * 30).astype(np.int8)}
    return model_of(nodes, feeds, constants, dtype=np.int8), feeds


def test_quantised_groups_are_cut_only_at_their_integers():
    proto, feeds = quantized_residual()
    model = togi.compile(proto, delegates=Picky(but="Relu"), rounding="fast", strict=True)
    first, second = (segment.model for segment in model.partition().segments)
    assert operators(first) == ["DequantizeLinear", "DequantizeLinear", "MatMul", "Relu", "QuantizeLinear"]
    assert operators(second) == ["DequantizeLinear", "DequantizeLinear", "Add", "QuantizeLinear"]
    assert reasons_of(model)["product"].startswith("picky: it goes with Relu node")
    np.testing.assert_array_equal(model.run(feeds)["y"], togi.compile(proto).run(feeds)["y"])


def test_weights_are_dequantised_for_a_delegate_that_cannot():
    nodes = [node("DequantizeLinear", "w s", "weights"), node("MatMul", "x weights")]
    proto = model_of(nodes, {"x": X}, {"w": np.ones((3, 2), np.int8), "s": floats(0.5)})
    for only, kept in ("MatMul", ["MatMul"]), ("", ["DequantizeLinear", "MatMul"]):
        [subgraph] = uncompiled(proto, Picky(only)).partition().subgraphs
        assert operators(subgraph.model) == kept


def test_a_long_stretch_of_floats_between_quantisers_is_no_group():
    chain = [node(kind, a, b) for kind, a, b in [("Sin", "a", "b"), ("Cos", "b", "c"), ("Abs", "c", "d")]]
    nodes = [node("DequantizeLinear", "x s", "a"), *chain, node("QuantizeLinear", "d s")]
    proto = model_of(nodes, {"x": np.ones(3, np.uint8)}, {"s": floats(0.1)}, dtype=np.uint8)
    assert [
        name for name, device in devices_of(uncompiled(proto, Picky(but="Cos"))).items() if device == "cpu"
    ] == ["c"]


def test_what_depends_on_data_for_its_shape_stays_on_the_cpu():
    nodes = [node("Relu", "x", "a"), node("NonZero", "a", "b"), node("Neg", "b")]
    model = togi.compile(model_of(nodes, {"x": X}, dtype=np.int64), delegates=Picky())
    np.testing.assert_array_equal(model(X), -np.array(np.nonzero(X > 0)))
    assert reasons_of(model) == {"a": None} | dict.fromkeys("by", "its shapes depend on the data")


def test_strings_and_random_numbers_stay_on_the_cpu():
    nodes = [
        node("Cast", "x", "a", to=onnx.TensorProto.FLOAT),
        node("Neg", "a", "y"),
        node("RandomUniformLike", "y", "drawn"),
    ]
    text = np.array(["1.5", "-2"], object)
    model = togi.compile(model_of(nodes, {"x": text}, outputs="y drawn"), delegates=Picky())
    (y, first), (_, second) = model(text), model(text)
    assert y.tolist() == [-1.5, 2] and first.tolist() != second.tolist()
    assert reasons_of(model) == {
        "a": "strings have no fixed size",
        "y": None,
        "drawn": "its random numbers must be togi's own",
    }


def test_a_branch_reads_a_delegates_result_without_listing_it():
    branches = {
        f"{name}_branch": onnx.helper.make_graph(
            [node(kind, "a", name)], name, [], [value_info(name, "f", None)]
        )
        for name, kind in (("then", "Neg"), ("else", "Abs"))
    }
    feeds = {"x": X, "flag": np.array(True)}
    proto = model_of([node("Sin", "x", "a"), node("If", "flag", **branches)], feeds)
    for delegate in Picky("Sin"), Picky("If"):
        model = togi.compile(proto, delegates=delegate, strict=True)
        assert_same(model.run(feeds), {"y": -np.sin(X)})
        assert delegate.runs == 1


def test_a_delegate_runs_an_operator_that_togi_lacks():
    class Doubling(Picky):
        def compile(self, subgraph, options):
            return lambda inputs: [inputs[0] * 2] if not self.fails else 1 / 0

    proto = model_of([node("Double", "x", "a", domain="beads"), node("Neg", "a")], {"x": X})
    proto.opset_import.add(domain="beads", version=1)
    proto.graph.value_info.append(value_info("a", np.float32, X.shape))
    assert_same(togi.compile(proto, delegates=Doubling("Double")).run({"x": X}), {"y": -2 * X})
    with pytest.raises(DelegateError, match=r"(?s)ZeroDivisionError.*CPU cannot take over.*beads\.Double"):
        togi.compile(proto, delegates=Doubling("Double", fails="run"))(X)


def test_each_shape_is_compiled_once_and_few_are_kept():
    delegate = Picky()
    model = togi.compile(with_free_batch(model_of([node("Neg", "x")], {"x": X})), delegates=delegate)
    assert model.inputs[0].shape == ("batch", 3) and not delegate.compiled
    for batch in (1, 2, 1, 2, *range(3, MOST_VARIANTS + 2), 1):
        np.testing.assert_array_equal(model(noise(batch, 3)), -noise(batch, 3))
    batches = [each.graph.input[0].type.tensor_type.shape.dim[0].dim_value for each in delegate.compiled]
    assert batches == [*range(1, MOST_VARIANTS + 2), 1]
    with pytest.raises(togi.InputError, match="must have the shape"):
        model(noise(2, 4))


def test_a_delegate_may_take_free_dimensions_if_it_takes_the_whole_model():
    nodes = [node("Shape", "x", "shape"), node("Neg", "x", "a"), node("Reshape", "a shape")]
    for but, compiles in ("", 1), ("Shape", 2):
        delegate = Picky(but=but)
        delegate.takes_free_dimensions = True
        model = togi.compile(with_free_batch(model_of(nodes, {"x": X})), delegates=delegate, strict=True)
        for batch in 1, 5:
            np.testing.assert_array_equal(model(noise(batch, 3)), -noise(batch, 3))
        assert len(delegate.compiled) == compiles


def test_variables_pickling_and_reset():
    ones = np.ones(3, np.float32)
    model = togi.compile(running_sum().content(), delegates=Picky("Add"), strict=True)
    assert [spec.name for spec in model.inputs + model.outputs] == ["x", "y"]
    assert [model(ones)[0] for _ in range(2)] == [2, 3]
    copy = pickle.loads(pickle.dumps(model))
    model.reset()
    assert (model(ones)[0], copy(ones)[0]) == (2, 4)
    assert "picky" in devices_of(copy).values()


def test_a_caffe2_model(tmp_path):
    predict = caffe2_nets.net(
        caffe2_nets.op("Relu", "x", "a"), caffe2_nets.op("Tanh", "a"), inputs="x", outputs="y"
    )
    caffe2_nets.write_model(tmp_path, predict)
    model = togi.compile(tmp_path, shapes={"x": X.shape}, delegates=Picky("Relu"))
    assert_same(model.run({"x": X}), {"y": np.tanh(np.maximum(X, 0))})
    assert {*devices_of(model).values()} == {"picky", "cpu"}


def test_calls_from_several_threads_reach_a_runner_one_at_a_time():
    class Slow(Picky):
        def compile(self, subgraph, options):
            self.compiled.append(subgraph)
            return self.run

        def run(self, inputs):
            self.held = inputs[0]
            time.sleep(0.002)
            return [np.sin(self.held)]

    delegate, inputs = Slow(), [noise(2, 3, seed=seed) for seed in range(12)]
    model = togi.compile(with_free_batch(model_of([node("Sin", "x")], {"x": X})), delegates=delegate)
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal([*pool.map(model, inputs)], np.sin(inputs))
    assert len(delegate.compiled) == 1


@pytest.mark.parametrize(("stage", "cause"), [("compile", "out of beads"), ("run", "a bead is stuck")])
def test_the_cpu_takes_over_with_one_warning_unless_it_is_strict(stage, cause, caplog):
    failure = f"picky failed to {stage} subgraph 1: RuntimeError: {cause}"
    model = togi.compile(SINE, delegates=Picky(fails=stage))
    for _ in range(2):
        assert_same(model.run({"x": X}), {"y": np.sin(X)})
    assert caplog.messages == [f"The delegate {failure}. The CPU takes over."]
    assert (devices_of(model), reasons_of(model)) == ({"y": "cpu"}, {"y": failure})
    with pytest.raises(DelegateError, match=failure):
        togi.compile(SINE, delegates=Picky(fails=stage), strict=True)(X)


@pytest.mark.parametrize(
    ("results", "complaint"),
    [
        ([], "0 output"),
        ([X.T], r"float32\(3, 2\) for 'y'"),
        ([X.astype(float)], "float64"),
        (None, "TypeError"),
    ],
)
def test_results_of_the_wrong_form_are_a_failure(results, complaint):
    class Careless(Picky):
        def compile(self, subgraph, options):
            return lambda inputs: results

    with pytest.raises(DelegateError, match=complaint):
        togi.compile(SINE, delegates=Careless(), strict=True)(X)


def test_a_delegate_that_cannot_answer_has_failed(caplog):
    class Dumb(Picky):
        def refusal(self, node):
            raise KeyError("beads")

    assert {*devices_of(uncompiled(CHAIN, Dumb())).values()} == {"cpu"}
    assert len(caplog.messages) == 1
    with pytest.raises(DelegateError, match="failed to judge"):
        togi.compile(CHAIN, delegates=Dumb(), strict=True)


@pytest.mark.parametrize("strict", [False, True])
def test_bad_data_is_no_failure_of_the_delegate(strict, caplog):
    proto = model_of([node("Gather", "table x")], {"x": integers(0)}, {"table": floats([5, 6])})
    model = togi.compile(proto, delegates="onnxruntime", strict=strict)
    with pytest.raises(togi.InputError, match="Gather"):
        model(integers(7))
    assert model(integers(1)) == 6
    assert not caplog.messages and devices_of(model) == {"y": "onnxruntime"}


def test_a_fault_in_the_model_is_reported_as_without_delegates():
    proto = model_of([node("Add", "x w")], {"x": X}, {"w": noise(7)})
    with pytest.raises(togi.ModelError, match="Add node"):
        togi.compile(proto, delegates=Picky())


def test_it_cannot_be_saved(tmp_path):
    with pytest.raises(togi.UnsupportedError, match="without delegates"):
        togi.compile(SINE, delegates=Picky()).save(tmp_path / "net.togi")


def test_a_model_without_delegates_imports_none_of_this(tmp_path):
    program = (
        "import sys, togi, togi.cli; togi.compile(sys.argv[1], delegates=[]);"
        "print([name for name in sys.modules if name.startswith('togi.delegates')])"
    )
    path = saved(SINE, tmp_path / "net.onnx")
    togi.compile(path)
    assert subprocess.check_output([sys.executable, "-c", program, path], text=True) == "[]\n"
