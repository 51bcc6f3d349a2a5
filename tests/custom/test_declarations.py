import logging
import struct

import numpy as np
import onnx
import pytest
from support.custom_operators import custom_tflite, one_node, parsed
from support.graphs import noise
from support.tflite_files import Input, pack, schema

import togi
from togi import custom, frontends, graph
from togi.custom import compute, sum_over

X = noise(2, 3)


def evaluated(model, **inputs):
    return graph.evaluate_model(frontends.read_model(model), inputs)["y"]


def scaled(x, *, by=1.0):
    return compute(x.shape, lambda *i: x[i] * by)


def test_the_language_means_what_numpy_does():
    table = np.float32([5, 7, 11])
    meanings = [
        (lambda x, i, j: custom.sqrt(custom.absolute(x[i, j])), np.sqrt(abs(X))),
        (lambda x, i, j: custom.log(custom.exp(x[i, j]) + 1), np.log(np.exp(X) + 1)),
        (lambda x, i, j: custom.tanh(x[i, j]) - custom.sigmoid(x[i, j]), np.tanh(X) - 1 / (1 + np.exp(-X))),
        (lambda x, i, j: custom.sin(x[i, j]) / custom.cos(x[i, j]), np.tan(X)),
        (lambda x, i, j: custom.maximum(0, custom.minimum(x[i, j], 0.5)), np.clip(X, 0, 0.5)),
        (
            lambda x, i, j: custom.select(custom.equal(custom.floor(x[i, j]), 0), x[i, j], 9),
            np.where(np.floor(X) == 0, X, 9),
        ),
        (
            lambda x, i, j: custom.padded(x, (i, j - 1), -2),
            np.pad(X, [(0, 0), (1, 0)], constant_values=-2)[:, :3],
        ),
        (lambda x, i, j: custom.max_over([2], lambda k: x[k, j]), X.max(0) + 0 * X),
        (lambda x, i, j: custom.cast(custom.position(3 * i + j), x.dtype), np.arange(6).reshape(2, 3)),
        (
            lambda x, i, j: custom.gather(custom.constant(table), [custom.cast(x[i, j] * 4, np.int32)]),
            table[np.clip((X * 4).astype(int), 0, 2)],
        ),
    ]

    @custom.operator("All")
    def everything(x):
        return [compute(x.shape, lambda i, j, element=element: element(x, i, j)) for element, _ in meanings]

    names = [f"y{number}" for number in range(len(meanings))]
    outputs = ", ".join(f"float[2, 3] {name}" for name in names)
    model = parsed(f"(float[2, 3] x) => ({outputs}) {{ {', '.join(names)} = my.All(x) }}")
    for actual, (_, expected) in zip(togi.compile(model)(X), meanings, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


def test_one_compile_serves_every_length_and_the_operator_fuses_with_its_neighbours(tmp_path):
    custom.operator("Scaled")(scaled)
    model = parsed(
        "(float[n, 3] x) => (float[n, 3] y) { a = MatMul(x, w) b = my.Scaled<by = 2.0>(a) y = Relu(b) }",
        w=(w := noise(3, 3)),
    )
    togi.compile(model).save(tmp_path / "net.togi")
    loaded = togi.load(tmp_path / "net.togi")
    assert [kernel.nodes for kernel in loaded._program.kernels] == [("a", "b", "y")]
    for x in noise(1, 3), noise(37, 3):
        np.testing.assert_allclose(loaded(x), np.maximum(x @ w * 2, 0), atol=1e-5)


def test_a_read_that_is_safe_for_the_first_call_is_checked_again_for_the_next():
    custom.operator("Third")(lambda x: compute((), lambda: x[2]))
    model = togi.compile(parsed("(float[n] x) => (float y) { y = my.Third(x) }"))
    assert model(np.float32([4, 5, 6])) == 6
    with pytest.raises(togi.ModelError, match=r"reads x: float32\[2\] from 2 to 2"):
        model(np.float32([4, 5]))


def test_a_small_input_may_decide_the_shape():
    custom.operator("Head")(lambda x, n: compute((int(custom.known(n)),), lambda i: x[i]))
    model = togi.compile(parsed("(float[4] x, int64 n) => (float[m] y) { y = my.Head(x, n) }"))
    assert [model(np.float32([1, 2, 3, 4]), np.int64(n)).tolist() for n in (1, 3)] == [[1], [1, 2, 3]]


def test_attributes_arrive_by_name_and_an_absent_input_as_none():
    seen = {}

    @custom.operator("Told")
    def told(x, absent, last, trailing=None, *, text, **others):
        seen.update(others, text=text, inputs=(absent, custom.known(last).tolist(), trailing))
        return x

    graph = """(float[2, 3] x) => (float[2, 3] y) {
        y = my.Told<text = "hi", count = 2, reals = [0.5, 1.0], words = ["a", "b"]>(x, "", c) }"""
    evaluated(parsed(graph, c=np.int64([7])), x=X)
    assert seen == {
        "text": "hi",
        "count": 2,
        "reals": (0.5, 1),
        "words": ("a", "b"),
        "inputs": (None, [7], None),
    }


def test_float16_is_computed_as_float32():
    custom.operator("Scaled")(scaled)
    model = parsed("(float16[2, 3] x) => (float16[2, 3] y) { a = my.Scaled<by = 2.0>(x) y = Add(a, x) }")
    np.testing.assert_array_equal(evaluated(model, x=X.astype(np.float16)), X.astype(np.float16) * 3)


def test_one_registration_serves_onnx_and_tflite():
    custom.operator("Scaled")(scaled)
    tflite = pack(custom_tflite("Scaled", [Input((2, 3))], {"by": 3.0, "unasked": "for"}))
    for model in tflite, one_node("Scaled<by = 3.0>"):
        np.testing.assert_array_equal(togi.compile(model)(X), X * 3)


def test_a_tflite_operator_gets_its_raw_options_and_its_scales():
    @custom.operator("Real", domain="tflite")
    def real(x, *, custom_options, input_scales, input_zero_points):
        (offset,) = struct.unpack("<f", custom_options)
        return compute(
            x.shape,
            lambda *i: (custom.cast(x[i], np.float32) - input_zero_points[0]) * input_scales[0] + offset,
        )

    model = custom_tflite("Real", [Input((3,), dtype=np.int8)], struct.pack("<f", 100))
    model.subgraphs[0].tensors[0].quantization = schema.QuantizationParametersT(scale=[0.5], zeroPoint=[-2])
    assert togi.compile(pack(model))(np.int8([-2, 0, 9])).tolist() == [100, 101, 105.5]


def test_a_domain_narrows_a_registration_and_beats_one_for_all():
    custom.operator("Scaled", domain="other")(scaled)
    with pytest.raises(togi.UnsupportedError, match=r"my.Scaled: node 'y'(.|\n)*custom.operator\('Scaled'\)"):
        togi.compile(one_node("Scaled"))
    custom.operator("Scaled", domain="my")(lambda x: scaled(x, by=2))
    custom.operator("Scaled")(scaled)
    np.testing.assert_array_equal(evaluated(one_node("Scaled"), x=X), X * 2)


def test_togi_keeps_its_own_operator_and_says_so_unless_another_domain_uses_the_name(caplog):
    graph.custom._warn_once.cache_clear()
    custom.operator("Neg")(lambda x: scaled(x, by=2))
    both = parsed("(float[2, 3] x) => (float[2, 3] y) { a = my.Neg(x) y = Neg(a) }")
    with caplog.at_level(logging.WARNING):
        np.testing.assert_array_equal(evaluated(both, x=X), X * -2)
        assert not caplog.text
        own = parsed("(float[2, 3] x) => (float[2, 3] y) { y = Neg(x) }")
        np.testing.assert_array_equal(evaluated(own, x=X), -X)
    assert "togi has its own Neg" in caplog.text


@pytest.mark.parametrize(
    "name", ["LayerNormalization", "SimplifiedLayerNormalization", "Constant", "If", "Mul"]
)
def test_no_rewrite_mistakes_it_for_its_namesake(name):
    custom.operator(name)(lambda x: scaled(x, by=2))
    np.testing.assert_array_equal(evaluated(one_node(name), x=X), X * 2)


def two_sums(x, i, j):
    return sum_over([2], lambda k: x[k, j]) * sum_over([3], lambda k: x[i, k])


def leaked_index(x, i, j):
    return compute((3,), lambda k: x[i, k])[j]


@pytest.mark.parametrize(
    ("element", "cause"),
    [
        (lambda x, i, j: x[j, i], r"reads x: float32\[2, 3\] from 0 to 2 along dimension 0"),
        (lambda x, i, j: x[i, j - 1], "from -1 to 1 along dimension 1"),
        (lambda x, i, j: custom.gather(x, [i + 1, custom.position(j)]), "from 1 to 2 along dimension 0"),
        (lambda x, i, j: custom.gather(x, [i, custom.cast(x[i, j + 1], np.int32)]), "from 1 to 3"),
        (lambda x, i, j: custom.gather(x, [i, x[i, j]]), "an index must be an integer"),
        (lambda x, i, j: x[i], "takes 2 indices"),
        (lambda x, i, j: 1.0, r"a value such as x\[i\] is needed, not float"),
        (lambda x, i, j: i, r"position\(\) makes one"),
        (lambda x, i, j: custom.select(x[i, j] == 0, x[i, j], 1), r"use equal\(\)"),
        (lambda x, i, j: x[i, j] if x[i, j] > 0 else -x[i, j], r"use select\(\)"),
        (lambda x, i, j: x[i, j] & x[i, j], "'and' is not defined for float32"),
        (lambda x, i, j: custom.exp(custom.position(i)), "a float is needed, not int64"),
        (
            lambda x, i, j: custom.position(i),
            "declares an output of type float32, but the operator gives int64",
        ),
        (lambda x, i, j: {}["key"], r"faulty raised KeyError at test_declarations.py:\d+: 'key'"),
        (two_sums, "one sum_over or max_over at most"),
        (leaked_index, "belongs to another compute"),
    ],
)
def test_a_mistake_in_an_element_is_named_with_its_node(element, cause):
    @custom.operator("Faulty")
    def faulty(x):
        return compute(x.shape, lambda i, j: element(x, i, j))

    with pytest.raises(togi.ModelError, match=f"my.Faulty node 'y': .*{cause}"):
        togi.compile(one_node("Faulty"))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x, y: x, r"1 input\(s\) .* missing a required argument: 'y'"),
        (lambda x, *, alpha: x, "'alpha'"),
        (lambda x: None, "must return tensors, not NoneType"),
        (lambda x: (), "it has 1 outputs, but <lambda> gives 0"),
        (lambda x: compute((-1,), lambda i: x[0, 0]), "negative extent"),
        (lambda x: compute((1.5,), lambda i: x[0, 0]), "extents must be whole numbers"),
        (
            lambda x: compute((3, 2), lambda i, j: x[j, i]),
            r"declares shape \[2,3\], but its nodes give \[3, 2\]",
        ),
    ],
)
def test_a_function_that_does_not_fit_its_node_is_refused(function, cause):
    custom.operator("Faulty")(function)
    with pytest.raises(togi.ModelError, match=cause):
        togi.compile(one_node("Faulty"))


@pytest.mark.parametrize(
    "registration",
    [
        lambda: custom.operator(scaled),
        lambda: custom.operator("Name", domain=1),
        lambda: custom.operator("Name")(3),
        lambda: custom.python_operator("Name", output_types=np.float32),
        lambda: custom.c_operator("Name", symbol="a(b", files="a.o"),
        lambda: custom.c_operator("Name", symbol="togi_run", files="a.o"),
        lambda: custom.c_operator("Name", symbol="f", files=[]),
        lambda: custom.c_operator("Name", symbol="f", files={}),
        lambda: custom.c_operator("Name", symbol="f", files="a.o", stack_bytes=-1),
    ],
)
def test_a_wrong_registration_is_refused_at_once(registration):
    with pytest.raises(togi.InputError):
        registration()


def test_a_function_in_the_model_comes_before_a_registration():
    custom.operator("Scaled")(scaled)
    model = one_node("Scaled")
    model.functions.append(
        onnx.parser.parse_function('<domain: "my", opset_import: ["" : 21]> Scaled (a) => (b) { b = Neg(a) }')
    )
    np.testing.assert_array_equal(evaluated(model, x=X), -X)
