"""One declaration with symbolic extents gives what a declaration for each shape gives."""

import itertools

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support.files import shared_file
from support.free_dimensions import FreeModel, assert_right_for_all
from support.graphs import floats, integers, model_of, node, noise
from support.kernels import TARGETS
from support.node_suite import REFUSED, arrays_of
from support.quantized import Coded, codes, qdq_group, weights

from togi.errors import InputError
from togi.frontends import input_specs, random_state_of, read_model, with_random_state
from togi.ops import supported_operators
from togi.specs import RANDOM_STATE, ROUNDINGS

DECLARED = sorted(name for name in supported_operators() if "." not in name)
END = np.iinfo(np.int64).max


def check_case(case, target=None):
    """Every dimension of every input is free, but for the short lists of integers that say what to do."""
    proto = onnx.ModelProto()
    proto.CopyFrom(case.model)
    feeds = {}
    for number, (value, x) in enumerate(zip(proto.graph.input, arrays_of(case.data_sets[0][0]), strict=True)):
        if number and x.dtype == np.int64 and x.ndim <= 1:
            proto.graph.initializer.append(numpy_helper.from_array(x, value.name))
        else:
            feeds[value.name] = x
    for value in proto.graph.output:
        value.type.tensor_type.ClearField("shape")
    free = {name: tuple(f"{name}{axis}" for axis in range(x.ndim)) for name, x in feeds.items()}
    model, calls = with_random_state(read_model(proto)), variations(feeds)
    if random_state_of(model.graph):
        state = np.zeros(RANDOM_STATE.shape, RANDOM_STATE.dtype)
        calls = [call | {RANDOM_STATE.name: state} for call in calls]
    declared = assert_right_for_all(model, calls, free, target=target)
    assert declared or case.name in REFUSED


def variations(feeds):
    """Equal lengths change together, and so does each axis, since either keeps many nodes valid."""
    lengths = sorted({n for x in feeds.values() for n in x.shape})[-3:]
    rules = [lambda axis, n: n, lambda axis, n: n + 1, lambda axis, n: 1]
    rules += [lambda axis, n, new=new: new if axis == 0 else n for new in (0, 3)]
    rules += [lambda axis, n: n + 3 if axis > 1 else n]
    for old, new in itertools.product(lengths, (0, 1, 6)):
        rules.append(lambda axis, n, old=old, new=new: new if n == old else n)
    shapes = [tuple(tuple(map(rule, range(x.ndim), x.shape)) for x in feeds.values()) for rule in rules]
    return [
        {name: np.resize(x, shape) for (name, x), shape in zip(feeds.items(), each, strict=True)}
        for each in dict.fromkeys(shapes)
    ]


def small_cases(cases):
    return [
        case
        for case in cases
        if all(x.size < 5000 and x.dtype.kind != "O" for x in arrays_of(case.data_sets[0][0]))
    ]


@pytest.mark.parametrize("operator", DECLARED)
def test_first_node_case(cases_by_operator, operator):
    for case in small_cases(cases_by_operator[operator])[:1]:
        check_case(case)


@pytest.mark.slow
@pytest.mark.parametrize("operator", DECLARED)
def test_other_node_cases(cases_by_operator, operator):
    for case in small_cases(cases_by_operator[operator])[1:]:
        check_case(case)


def graph(*nodes, dtype=np.float32, opset=19, **constants):
    """A model of `x`, which is [n, 2, h, w]."""
    proto = model_of(list(nodes), {"x": noise(1, 2, 1, 1)}, constants, opset=opset, dtype=dtype)
    return read_model(proto)


def one(operator, *constants, dtype=np.float32, opset=19, **attributes):
    named = {f"c{number}": x for number, x in enumerate(constants)}
    inputs = " ".join(["x", *("_" if x is None else name for name, x in named.items())])
    given = {name: x for name, x in named.items() if x is not None}
    return graph(node(operator, inputs, **attributes), dtype=dtype, opset=opset, **given)


def resized(height, width, **attributes):
    return one("Resize", None, floats([1, 1, height, width]), **attributes)


def with_sides(*nodes, **keywords):
    """The nodes can read `shape`, `front` ([n, 2]), `sides` ([h, w]) and the scalar `width`."""
    shapes = [
        node("Shape", "x", "shape"),
        node("Shape", "x", "front", end=2),
        node("Shape", "x", "sides", start=2),
    ]
    return graph(*shapes, node("Gather", "shape last", "width"), *nodes, last=np.int64(-1), **keywords)


def resized_to(*nodes, mode="nearest", transformation="half_pixel", **constants):
    """The nodes give `wanted` from `sides`."""
    resize = node("Resize", "x _ _ sizes", mode=mode, coordinate_transformation_mode=transformation)
    return with_sides(*nodes, node("Concat", "front wanted", "sizes", axis=0), resize, **constants)


def through_floats(operator, rounding, factor):
    return resized_to(
        node("Cast", "sides", "real", to=onnx.TensorProto.FLOAT),
        node("Split", "real", "tall wide", num_outputs=2),
        node("Concat", "tall wide", "joined", axis=0),
        node(operator, "joined factor", "scaled"),
        node(rounding, "scaled", "whole"),
        node("Cast", "whole", "wanted", to=onnx.TensorProto.INT64),
        factor=floats(factor),
    )


SAME = {"kernel_shape": [3, 3], "strides": [2, 2], "auto_pad": "SAME_UPPER"}
PADDED = {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1]}
TRANSFORMATIONS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]

# Each of these serves every shape without an empty dimension, even if it is declared for [1, 2, 1, 1].
UNIVERSAL = {
    **{
        name: one(name)
        for name in ("Flatten", "Hardmax", "LogSoftmax", "Relu", "Softmax", "Transpose", "Trilu")
    },
    **{name: one(name) for name in ("GlobalAveragePool", "GlobalMaxPool", "ReduceLogSumExp", "ReduceMean")},
    "ArgMax": one("ArgMax", axis=3, dtype=np.int64),
    "AveragePool": one("AveragePool", **PADDED),
    "AveragePool ceil": one("AveragePool", **PADDED, strides=[2, 2], ceil_mode=1, count_include_pad=1),
    "AveragePool dilated": one("AveragePool", kernel_shape=[3, 2], dilations=[2, 3], pads=[2, 1, 2, 2]),
    "AveragePool same": one("AveragePool", **SAME),
    "BatchNormalization": one("BatchNormalization", *[floats([1, 2])] * 4),
    "Concat": graph(node("Concat", "x x", axis=2)),
    "Conv": one("Conv", noise(3, 2, 3, 3), noise(3), **PADDED),
    "Conv same": one("Conv", noise(4, 1, 3, 3), group=2, **SAME),
    "ConvTranspose": one("ConvTranspose", noise(2, 3, 4, 4), strides=[2, 2], pads=[1, 1, 1, 1]),
    "ConvTranspose same": one("ConvTranspose", noise(2, 3, 3, 3), **SAME),
    "DepthToSpace": graph(node("Concat", "x x", "deep", axis=1), node("DepthToSpace", "deep", blocksize=2)),
    "DynamicQuantizeLinear": graph(node("DynamicQuantizeLinear", "x", "y scale zero"), dtype=np.uint8),
    "Einsum": graph(node("Einsum", "x x", equation="nchw,ndhw->ncd")),
    "Expand": one("Expand", integers(3, 1, 1, 1, 1)),
    "Gather first": one("Gather", np.int64(0), axis=2),
    "Gather last": one("Gather", integers(-1), axis=3),
    "Gather both ends": one("Gather", integers(0, -1), axis=3),
    "GroupNormalization": one("GroupNormalization", noise(2), noise(2), num_groups=1, opset=21),
    "InstanceNormalization": one("InstanceNormalization", noise(2), noise(2)),
    "LRN": one("LRN", size=3),
    "MatMul": graph(node("Transpose", "x", "t", perm=[0, 1, 3, 2]), node("MatMul", "x t")),
    "MaxPool": one("MaxPool", **PADDED, strides=[2, 3], ceil_mode=1),
    "MaxPool indices": graph(node("MaxPool", "x", "peaks y", **PADDED), dtype=np.int64),
    "Pad": one("Pad", integers(0, 0, 1, 2, 1, 0, 3, 0)),
    "Pad edge": one("Pad", integers(0, 1, 1, 2, 0, 0, 3, 0), mode="edge"),
    "Pad wrap": one("Pad", integers(0, 0, 1, 1, 0, 0, 1, 0), mode="wrap"),
    "Pad to a multiple": with_sides(
        node("Neg", "shape", "negated"),
        node("Mod", "negated multiples", "lacking"),
        node("Concat", "none lacking", "pads", axis=0),
        node("Pad", "x pads"),
        multiples=integers(1, 1, 4, 3),
        none=integers(0, 0, 0, 0),
    ),
    "Range": with_sides(node("Range", "zero width step"), zero=np.int64(0), step=np.int64(2), dtype=np.int64),
    "Reshape": one("Reshape", integers(0, -1, 2)),
    "Reshape back": with_sides(node("Flatten", "x", "flat", axis=3), node("Reshape", "flat shape")),
    "ConstantOfShape": with_sides(node("ConstantOfShape", "sides", "zeros"), node("Add", "x zeros")),
    "Size": one("Size", dtype=np.int64),
    "Slice": one("Slice", integers(1, 0), integers(END, -1), integers(2, 3)),
    "Slice backward": one("Slice", integers(-1), integers(-END), integers(3), integers(-2)),
    "Slice of the last few": one("Slice", integers(-3, 0), integers(END, 4), integers(2, 3)),
    "Tile": one("Tile", integers(2, 1, 1, 3)),
    "Unsqueeze": graph(node("Unsqueeze", "x at", "u"), node("Squeeze", "u at"), at=integers(1, -1)),
    **{
        f"Resize {mode} {name}": resized(2, 1.5, mode=mode, coordinate_transformation_mode=name)
        for mode, name in itertools.product(["nearest", "linear", "cubic"], TRANSFORMATIONS)
    },
    **{
        f"Resize {rounding}": resized(3, 0.5, nearest_mode=rounding)
        for rounding in ("floor", "ceil", "round_prefer_ceil")
    },
    **{
        f"Resize {mode} {name} to a size": resized_to(mode=mode, transformation=name, wanted=integers(5, 3))
        for mode, name in itertools.product(["nearest", "linear"], TRANSFORMATIONS)
    },
    "Resize to a multiple": resized_to(node("Add", "sides sides", "wanted"), mode="linear"),
}

# These pin nothing when they are declared for [2, 2, 8, 7], but assume limits on some lengths.
CONDITIONAL = {
    "Conv": one("Conv", noise(3, 2, 3, 3), strides=[2, 1]),
    "Pad reflect": one("Pad", integers(0, 0, 2, 1, 0, 0, 0, 3), mode="reflect"),
    "Pad that crops": one("Pad", integers(0, 0, -2, 1, 0, 0, 0, -3)),
    "Slice": one("Slice", integers(1, -4), integers(4, 2**31 - 1), integers(2, 3)),
    "Split": graph(node("Split", "x", "rest y", axis=3, num_outputs=2)),
    "Squeeze": one("Squeeze"),
    "Halving through floats": through_floats("Mul", "Floor", 0.5),
    "Doubling through floats": through_floats("Mul", "Identity", 2),
    "Thirds through floats": through_floats("Div", "Ceil", 3),
    "Range of floats": with_sides(
        node("Cast", "width", "limit", to=onnx.TensorProto.FLOAT),
        node("Range", "zero limit step"),
        zero=floats(0),
        step=floats(1),
    ),
}

# A length of 0 or 1 changes what these mean, or they need a table.
SPECIAL = {
    "Add of the transpose": graph(node("Transpose", "x", "t", perm=[0, 1, 3, 2]), node("Add", "x t")),
    "Add of a row": one("Add", noise(7)),
    "Expand": one("Expand", integers(2, 2, 8, 7)),
    "Pad that reflects twice": one("Pad", integers(0, 0, 9, 0, 0, 0, 0, 0), mode="reflect"),
    "Reshape by a formula": with_sides(
        node("Sub", "shape less", "to"), node("Reshape", "x to"), less=integers(0, 0, 1, 0)
    ),
    "Reshape by the sides": with_sides(
        node("Concat", "sides rest", "to", axis=0), node("Reshape", "x to"), rest=integers(-1)
    ),
    "Resize antialiased": resized(0.5, 0.6, mode="linear", antialias=1),
    "Slice from a formula": with_sides(
        node("Sub", "sides three", "starts"),
        node("Slice", "x starts sides axes"),
        three=integers(3),
        axes=integers(3, 2),
    ),
    "Inexact floats": through_floats("Mul", "Floor", 0.7),
}

FREE = {"x": ("n", None, "h", "w")}
FULL = [
    {"x": noise(n, 2, h, w)}
    for n, h, w in [(1, 1, 1), (2, 8, 7), (3, 1, 4), (1, 5, 1), (1, 2, 2), (2, 6, 10)]
]
EMPTY = [{"x": noise(n, 2, h, w)} for n, h, w in [(0, 4, 4), (2, 0, 3), (1, 3, 0)]]


@pytest.mark.parametrize("name", UNIVERSAL)
def test_one_declaration_serves_every_shape(name):
    (declared,) = assert_right_for_all(UNIVERSAL[name], FULL, FREE)
    assert not declared.pinned | declared.assumptions


@pytest.mark.parametrize("name", CONDITIONAL)
def test_conditions_pin_nothing(name):
    declared = assert_right_for_all(CONDITIONAL[name], FULL[1:] + FULL[:1], FREE)[0]
    assert not declared.pinned
    assert declared.serves(FULL[-1])


@pytest.mark.parametrize("name", SPECIAL)
def test_special_lengths_are_pinned_or_assumed(name):
    assert assert_right_for_all(SPECIAL[name], FULL + EMPTY, FREE)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", [*UNIVERSAL.values(), *CONDITIONAL.values()], ids=[*UNIVERSAL, *CONDITIONAL]
)
def test_a_declaration_for_an_empty_input_is_right_for_others(model):
    assert assert_right_for_all(model, EMPTY + FULL, FREE)


def sampled(names, quick, slow):
    """A seeded choice, each with a target, since a compile takes far longer than a declaration."""
    chosen = np.random.default_rng(0).permutation(sorted(names)).tolist()[: quick + slow]
    return [
        pytest.param(name, target, id=name, marks=[] if number < quick else [pytest.mark.slow])
        for number, (name, target) in enumerate(zip(chosen, itertools.cycle(TARGETS[::-1])))
    ]


@pytest.mark.parametrize(("name", "target"), sampled(UNIVERSAL | CONDITIONAL, quick=4, slow=20))
def test_generated_code_serves_every_shape(name, target):
    assert assert_right_for_all(
        (UNIVERSAL | CONDITIONAL)[name], EMPTY[:1] + FULL + EMPTY, FREE, target=target
    )


@pytest.mark.parametrize(("operator", "target"), sampled(DECLARED, quick=0, slow=20))
def test_node_cases_in_generated_code(cases_by_operator, operator, target):
    for case in small_cases(cases_by_operator[operator])[-1:]:
        check_case(case, target)


# The operator, its attributes, its inputs after `x`, and the inputs' shapes. Only `n` need be a number.
WITH_A_SET_LENGTH = [
    ("Clip", {}, [floats([0])], [("b", None, None), ("n",)]),
    ("DFT", {}, [], [("b", None, "n")]),
    ("Imputer", {"domain": "ai.onnx.ml", "imputed_value_floats": [1.0, 2.0]}, [], [("b", None, "n")]),
    ("Pad", {}, [integers(0, 1, 0, 0, 1, 0), floats([7])], [("b", None, None), (None,), ("n",)]),
    ("STFT", {"onesided": 0}, [np.array(1), noise(3)], [("b", None, None), (), ("n",)]),
    ("Scaler", {"domain": "ai.onnx.ml", "offset": [1.0, 2.0], "scale": [3.0, 4.0]}, [], [("b", None, "n")]),
]


@pytest.mark.parametrize(
    ("operator", "attributes", "others", "shapes"), WITH_A_SET_LENGTH, ids=[x[0] for x in WITH_A_SET_LENGTH]
)
def test_a_length_that_an_operator_sets_leaves_the_batch_free(operator, attributes, others, shapes):
    calls = [{"x": noise(b, 4, 2)} | {f"c{n}": x for n, x in enumerate(others)} for b in (3, 1, 5)]
    proto = model_of([node(operator, " ".join(calls[0]), **attributes)], calls[0])
    proto.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", 3))
    (declared,) = assert_right_for_all(read_model(proto), calls, dict(zip(calls[0], shapes, strict=True)))
    assert declared.pinned == {"n"}


def test_a_whole_number_of_nearest_elements_stays_a_division():
    (y,) = FreeModel(resized(2, 3), FULL[0], FREE).general.program.outputs
    rows, columns = y.axes[2].index // 2, y.axes[3].index // 3
    assert y.body.indices[2:] == (rows, columns)


def sized_by_data(*nodes, dtype=np.float32, **constants):
    """The nodes can read `kept`, the positive elements of the vector `x`, whose count comes at run time."""
    picking = [node("Greater", "x nought", "positive"), node("Compress", "x positive", "kept")]
    proto = model_of([*picking, *nodes], {"x": noise(1)}, {"nought": floats(0), **constants}, dtype=dtype)
    return read_model(proto)


def sliced(*bounds):
    named = dict(zip(("start", "end", "axis", "step"), map(integers, bounds), strict=True))
    return sized_by_data(node("Slice", "kept start end axis step"), **named)


# Each with the same in NumPy.
COUNTED = {
    "first few": (sliced(0, 3, 0, 1), lambda kept: kept[:3]),
    "last few": (sliced(-3, END, 0, 1), lambda kept: kept[-3:]),
    "inner": (sliced(1, -1, 0, 2), lambda kept: kept[1:-1:2]),
    "backward": (sliced(-1, -END, 0, -1), lambda kept: kept[::-1]),
    "column": (sized_by_data(node("Reshape", "kept to"), to=integers(-1, 1)), lambda kept: kept[:, None]),
    "own shape": (
        sized_by_data(
            node("Shape", "kept", "n"),
            node("Concat", "one n", "to", axis=0),
            node("Reshape", "kept to"),
            one=integers(1),
        ),
        lambda kept: kept[None],
    ),
    "joined": (sized_by_data(node("Concat", "kept kept", axis=0)), lambda kept: np.tile(kept, 2)),
    "padded": (
        sized_by_data(node("Pad", "kept pads"), pads=integers(1, 2)),
        lambda kept: np.pad(kept, (1, 2)),
    ),
}
SIGNED = [floats(x) for x in ([-1], [2], [1, -1, 2], [3, 1, -1, 4, 1, 5, 9])]


@pytest.mark.parametrize("name", COUNTED)
def test_a_count_needs_no_example(name):
    model, expected = COUNTED[name]
    declared = FreeModel(model, {"x": noise(1)}, {"x": ("n",)})
    assert not declared.pinned | declared.assumptions
    for x in SIGNED:
        np.testing.assert_array_equal(declared.run({"x": x})[0], expected(x[x > 0]), strict=True)


def test_an_index_into_a_count_is_checked_when_it_runs():
    declared = FreeModel(
        sized_by_data(node("Gather", "kept at"), at=integers(-2)), {"x": noise(1)}, {"x": ("n",)}
    )
    assert declared.run({"x": floats([1, 2, -3, 4])})[0].tolist() == [2]
    with pytest.raises(InputError, match="out of range"):
        declared.run({"x": floats([1, -2])})


def test_an_empty_cache_assumes_only_the_length_of_the_table():
    nodes = [
        node("Concat", "past x", "both", axis=1),
        node("Shape", "past", "start", start=1),
        node("Shape", "both", "end", start=1),
        node("Slice", "table start end", "positions"),
        node("Add", "x positions", "placed"),
        node("Concat", "past placed", axis=1),
    ]
    calls = [
        {"past": noise(b, p), "x": noise(b, s)} for b, p, s in [(1, 0, 1), (2, 0, 5), (3, 7, 1), (1, 4, 12)]
    ]
    model = read_model(model_of(nodes, calls[0], {"table": noise(16)}))
    (declared,) = assert_right_for_all(model, calls, {"past": ("b", "p"), "x": ("b", "s")})
    assert (declared.pinned, declared.assumptions) == (set(), {"p + s <= 16"})


PICTURE = Coded(codes(np.uint8, 1, 2, 4, 4), 0.05, 120)
# The operator, its other operands, its attributes, and the roundings in which its height and width stay free.
QUANTIZED = [
    ("Add", [weights(codes(np.uint8, 2, 1, 1), 0.02, 3)], {}, ROUNDINGS),
    ("Mul", [weights(codes(np.uint8, 2, 1, 1), 0.01, 128)], {}, ROUNDINGS),
    ("Conv", [weights(codes(np.int8, 3, 2, 3, 3), 0.002)], SAME, ROUNDINGS),
    ("MaxPool", [], PADDED, ROUNDINGS),
    ("AveragePool", [], PADDED, ["fast"]),
    ("GlobalAveragePool", [], {}, ["fast"]),
    ("Softmax", [], {"axis": 1}, ROUNDINGS),
    ("Resize", [None, floats([1, 1, 2, 2])], {"mode": "linear"}, []),
]


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize(
    ("operator", "others", "attributes", "free_in"), QUANTIZED, ids=[x[0] for x in QUANTIZED]
)
def test_quantized_layers_agree_to_the_bit(operator, others, attributes, free_in, rounding):
    proto, _ = qdq_group(operator, [PICTURE, *others], (np.uint8, 0.07, 100), **attributes)
    calls = [{"x0": codes(np.uint8, *call["x"].shape)} for call in FULL]
    for declared in assert_right_for_all(read_model(proto), calls, {"x0": FREE["x"]}, rounding):
        assert declared.pinned <= (set() if rounding in free_in else {"h", "w"})


def attention(operator, inputs, outputs, calls, constants=None, **attributes):
    subject = node(operator, inputs, outputs, domain="com.microsoft", **attributes)
    proto = model_of([subject], calls[0], constants, outputs=outputs)
    proto.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    return read_model(proto)


DECODING_STEPS = [(1, 0, 1), (2, 0, 5), (3, 4, 1), (1, 2, 3)]


def test_fused_attention_serves_every_step_of_decoding():
    calls = [
        {"x": noise(b, s, 8), "mask": np.int32(noise(b, p + s) > -1), "past": noise(2, b, 2, p, 4)}
        for b, p, s in DECODING_STEPS
    ]
    constants = {"w": noise(8, 24), "bias": noise(24)}
    model = attention(
        "Attention", "x w bias mask past", "y present", calls, constants, num_heads=2, unidirectional=1
    )
    free = {"x": ("b", "s", None), "mask": ("b", "t"), "past": (None, "b", None, "p", None)}
    (declared,) = assert_right_for_all(model, calls, free)
    assert not declared.pinned


def test_grouped_attention_serves_every_step_of_decoding():
    calls = [
        {
            "x": noise(b, s, 16),
            "keys": noise(b, 1, p, 4),
            "values": noise(b, 1, p, 4, seed=1),
            "lasts": np.full(b, p + s - 1, np.int32),
            "total": np.array(p + s, np.int32),
        }
        for b, p, s in DECODING_STEPS
    ]
    model = attention(
        "GroupQueryAttention",
        "x _ _ keys values lasts total cos sin",
        "y all_keys all_values",
        calls,
        {"cos": noise(9, 2), "sin": noise(9, 2, seed=1)},
        num_heads=2,
        kv_num_heads=1,
        do_rotary=1,
    )
    cache = ("b", None, "p", None)
    free = {"x": ("b", "s", None), "keys": cache, "values": cache, "lasts": ("b",)}
    (declared,) = assert_right_for_all(model, calls, free)
    assert not declared.pinned | declared.assumptions


@pytest.mark.slow
def test_a_detector_serves_every_picture_whose_levels_align():
    model = read_model(shared_file("onnx/yunet_n_dynamic.onnx"))
    calls = [{"input": noise(n, 3, h, w)} for n, h, w in [(1, 32, 32), (2, 64, 96), (1, 97, 31)]]
    (declared,) = assert_right_for_all(model, calls, {"input": ("n", None, "h", "w")})
    assert not declared.pinned
    assert not declared.serves({"input": noise(1, 3, 48, 32)})


@pytest.mark.slow
@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("name", ["ds_cnn_small_int16", "mlperf_tiny_kws_int8", "mlperf_tiny_resnet8_int8"])
def test_a_quantized_model_serves_every_batch(name, rounding):
    model = read_model(shared_file(f"tflite/{name}.tflite"))
    (spec,) = input_specs(model)
    calls = [{spec.name: codes(spec.dtype, batch, *spec.shape[1:])} for batch in (1, 3)]
    free = {spec.name: ("batch", *[None] * (len(spec.shape) - 1))}
    (declared,) = assert_right_for_all(model, calls, free, rounding)
    assert not declared.pinned | declared.assumptions
