import numpy as np
import pytest
from support.custom_operators import custom_tflite, one_node, parsed
from support.graphs import noise
from support.tflite_files import Input, pack, schema

import togi
from togi import custom
from togi.export import export_model

X = noise(2, 3)


def test_it_runs_between_native_segments_and_may_decide_its_own_shapes():
    custom.operator("Doubled")(lambda x: custom.compute(x.shape, lambda *i: x[i] * 2))

    @custom.python_operator("Above", output_types=[np.float32, np.int64])
    def above(x, *, least):
        return x[x > least], np.flatnonzero(x > least)

    model = togi.compile(
        parsed("""(float[n] x) => (float[m] y) {
            doubled = my.Doubled(x)
            values, places = my.Above<least = 3.0>(doubled)
            reals = Cast<to = 1>(places)
            y = Add(values, reals) }""")
    )
    assert [(step.node, step.reason) for step in model.host_steps] == [("values", "it is a Python function")]
    assert model(np.float32([1, 5, 0, 2])).tolist() == [11, 7]
    assert model(np.float32([9])).tolist() == [18]


def test_it_runs_in_the_body_of_a_loop():
    custom.python_operator("Reversed")(lambda x: x[::-1])
    model = parsed(
        """(float[3] x) => (float[3] y) {
            y = Loop<body = step (int64 i, bool on, float[3] a) => (bool still, float[3] b) {
                still = Identity(on)
                turned = my.Reversed(a)
                b = Add(turned, x) }>(twice, "", x) }""",
        twice=np.int64(2),
    )
    assert togi.compile(model)(np.float32([1, 10, 100])).tolist() == [102, 30, 201]


def test_it_takes_and_gives_strings():
    custom.python_operator("Shouted")(lambda x: np.char.upper(x.astype(str)))
    model = togi.compile(parsed("(string[2] x) => (string[2] y) { y = my.Shouted(x) }"))
    assert model(["a", "bc"]).tolist() == ["A", "BC"]


def test_it_serves_a_quantised_tflite_model():
    custom.python_operator("Shifted")(lambda x, table, *, custom_options: x + table[len(custom_options)])
    model = custom_tflite("Shifted", [Input((2,), dtype=np.int8), np.int8([0, 0, 5])], b"ab", np.int8)
    model.subgraphs[0].tensors[0].quantization = schema.QuantizationParametersT(scale=[0.5], zeroPoint=[1])
    compiled = togi.compile(pack(model))
    assert compiled.inputs[0].quantization == togi.Quantization(0.5, 1)
    assert compiled(np.int8([1, 2])).tolist() == [6, 7]


def test_the_same_name_may_change_form_under_a_warm_cache():
    custom.operator("Either")(lambda x: x)
    np.testing.assert_array_equal(togi.compile(one_node("Either", "n, 3"))(X), X)
    custom.python_operator("Either")(np.negative)
    model = togi.compile(one_node("Either", "n, 3"))
    assert model.host_steps
    np.testing.assert_array_equal(model(X), -X)


def test_saving_and_exporting_name_the_node(tmp_path):
    custom.python_operator("Sorted")(lambda x: np.sort(x))
    with pytest.raises(togi.UnsupportedError, match=r"runs outside it: my.Sorted node 'y'"):
        togi.compile(one_node("Sorted")).save(tmp_path / "net.togi")
    with pytest.raises(togi.UnsupportedError, match=r"my.Sorted node 'y' .* it is a Python function"):
        export_model(one_node("Sorted"), output=tmp_path / "out", format="lib")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: 1 // 0, r"raised ZeroDivisionError at test_python.py:\d+"),
        (lambda x: x.sort(), "raised ValueError .*read-only"),
        (lambda x: None, "returned NoneType, which is not a NumPy array"),
        (lambda x: (), "it has 1 outputs, but <lambda> returned 0"),
        (lambda x: x.astype(float), "returned float64 where float32 is expected"),
        (lambda x: x.T, r"the shape \[3, 2\] where the model declares \[2, 3\]"),
        (lambda x, y: x, "missing a required argument"),
    ],
)
def test_a_failure_or_a_wrong_result_names_the_node(function, cause):
    custom.python_operator("Faulty")(function)
    with pytest.raises(togi.TogiError, match=f"my.Faulty node 'y': .*{cause}"):
        togi.compile(one_node("Faulty"))(X.copy())
