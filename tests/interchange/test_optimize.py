import onnx
import onnx_ir as ir
from numpy.testing import assert_array_equal
from support.graphs import floats, noise
from support.peers import run_onnxruntime
from support.texts import operators, parse, port_names

from togi.interchange import optimize, read_standard

X = {"X": floats([1, -2])}


def optimized(model, feeds=X):
    """Checked against the original on `feeds`, unless they are None."""
    imported = read_standard(model)
    optimize(imported)
    result = ir.to_proto(imported)
    onnx.checker.check_model(result, full_check=True)
    assert port_names(result) == port_names(model)
    if feeds is not None:
        actual = run_onnxruntime(result, feeds)
        for name, expected in run_onnxruntime(model, feeds).items():
            assert_array_equal(actual[name], expected, strict=True)
    return result


def test_constants_fold_and_what_has_no_effect_goes():
    result = optimized(
        parse("""(float[2] X) => (float[2] Y, float[2] K) <float[2] w = {1, 2}> {
            three = Constant<value_float = 3.0>()
            c = Add(w, three)
            K = Mul(c, c)
            dead = Exp(X)
            same = Identity(X)
            kept, mask = Dropout(same)
            sum = Add(kept, K)
            Y = Identity(sum)
        }""")
    )
    assert operators(result) == ["Add"]
    assert [tensor.name for tensor in result.graph.initializer] == ["K"]


def test_a_second_name_and_a_mask_that_is_read_keep_their_nodes():
    model = parse("""(float[2] X) => (float[2] Y, float[2] Z, bool[2] mask) {
        Y = Identity(X)
        Z, mask = Dropout(X)
    }""")
    assert operators(optimized(model)) == ["Identity", "Dropout"]


SHAPE_ARITHMETIC = """(float[{batch}, 3] X) => (float[M, N] Y) <int64[2] two = {{2, 2}}, float[2, 3] A> {{
    A = Relu(X)
    shape = Shape(A)
    doubled = Mul(shape, two)
    ones = ConstantOfShape<value = float[1] {{1}}>(doubled)
    tiled = Tile(A, two)
    Y = Add(tiled, ones)
}}"""


def test_fixed_shapes_fold():
    result = optimized(parse(SHAPE_ARITHMETIC.format(batch=2)), {"X": noise(2, 3)})
    assert operators(result) == ["Relu", "Tile", "Add"]


def test_a_stale_inner_shape_does_not_fix_a_free_dimension():
    result = optimized(parse(SHAPE_ARITHMETIC.format(batch="B")), feeds=None)
    assert run_onnxruntime(result, {"X": noise(5, 3)})["Y"].shape == (10, 6)


def test_random_unknown_and_dequantising_nodes_stay():
    model = parse(
        """(float[2] X) => (float[2] Y, string[1] text)
        <float[2] w = {0.5, 1}, float scale = {0.5}, int8 zero = {0}, string[1] word = {"a"}> {
            text = StringNormalizer(word)
            drawn = RandomUniformLike(w)
            unknown = custom.Mystery(w)
            codes = QuantizeLinear(w, scale, zero)
            real = DequantizeLinear(codes, scale, zero)
            Y = Sum(X, drawn, unknown, real)
        }""",
        domains=["custom"],
    )
    expected = ["StringNormalizer", "RandomUniformLike", "Mystery", "DequantizeLinear", "Sum"]
    assert operators(optimized(model, feeds=None)) == expected


def test_a_captured_constant_folds_and_a_dead_branch_frees_what_it_captured():
    result = optimized(
        parse("""(float[2] X) => (float[2] Y) <float[2] w = {1, 2}, bool yes = {1}> {
            k = Neg(w)
            idle = Exp(X)
            dead = If(yes) <then_branch = c () => (float[2] u) { u = Neg(idle) },
                            else_branch = d () => (float[2] v) { v = Abs(idle) }>
            Y = If(yes) <then_branch = a () => (float[2] t) { t = Add(X, k) },
                         else_branch = b () => (float[2] e) { e = Identity(k) }>
        }""")
    )
    assert operators(result) == ["If"]
    assert {tensor.name for tensor in result.graph.initializer} == {"k", "yes"}
