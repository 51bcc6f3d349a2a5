"""Activations, arithmetic, comparisons and casts."""

import math
from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from togi.errors import UnsupportedError
from togi.frontends.caffe2.builder import Builder, dtype_of, extents_of
from togi.frontends.caffe2.operators.fills import element_type
from togi.frontends.caffe2.workspace import FLOATS, LENGTHS, Call, Converter, Types
from togi.frontends.source import DamageError

_BOOLEANS: Types = (np.bool_,)
_TYPE_NUMBERS = {"float": 1, "int32": 2, "byte": 3, "string": 4, "bool": 5, "uint8": 6, "int8": 7}
_TYPE_NUMBERS |= {"uint16": 8, "int16": 9, "int64": 10, "float16": 12, "double": 13}

_NAMESAKES = (
    *("Abs", "Acos", "Asin", "Atan", "Ceil", "Cos", "Cosh", "Erf", "Exp", "Floor", "Log"),
    *("Reciprocal", "Relu", "Sigmoid", "Sign", "Sin", "Sinh", "Softplus", "Softsign", "Sqrt", "Tan", "Tanh"),
)


def _unary(op_type: str, types: Types = FLOATS, **defaults: float) -> Converter:
    """`defaults` are those of the arguments that ONNX has under the same names."""
    return lambda b, op: b.emit(
        op_type, op.input(0, types), **{k: op.real(k, v) for k, v in defaults.items()}
    )


def _formula(spell: Callable[[Builder, ir.Value], ir.Value]) -> Converter:
    return lambda b, op: spell(b, op.input(0))


def _binary(op_type: str, types: Types = FLOATS) -> Callable[[Builder, Call], ir.Value]:
    def convert(b: Builder, op: Call) -> ir.Value:
        x = op.input(0, types)
        return b.emit(op_type, x, _broadcast(b, op, x, op.input(1, [dtype_of(x).type])))

    return convert


def _broadcast(b: Builder, op: Call, x: ir.Value, operand: ir.Value) -> ir.Value:
    """Without `broadcast`, old Caffe2 wanted equal shapes, and later Caffe2 follows NumPy."""
    if not op.flag("broadcast"):
        return operand
    if (extents := extents_of(operand)) is not None and math.prod(extents) == 1:
        return b.reshape(operand)
    order = "NHWC" if op.channels_last else "NCHW"
    axis = order.index(op.choice("axis_str", *order)) if op.has("axis_str") else op.integer("axis", -1)
    return operand if axis < 0 else b.aligned(operand, x, axis)


def _variadic(op_type: str) -> Converter:
    return lambda b, op: b.emit(op_type, *op.all_inputs())


def _sum(b: Builder, op: Call) -> ir.Value:
    """Not ONNX's Sum, which takes no integers and has no quantised form."""
    total, *terms = op.all_inputs()
    for term in terms:
        total = b.emit("Add", total, term)
    return total


def _weighted_sum(b: Builder, op: Call) -> ir.Value:
    inputs = op.all_inputs()
    if len(inputs) % 2:
        raise DamageError("its inputs are not pairs of a tensor and a weight")
    pairs = zip(inputs[::2], inputs[1::2], strict=True)
    return b.emit("Sum", *(b.emit("Mul", x, b.reshape(weight)) for x, weight in pairs))


def _pow(b: Builder, op: Call) -> ir.Value:
    return _binary("Pow")(b, op) if len(op.inputs) > 1 else b.emit("Pow", op.input(0), op.real("exponent"))


def _mod(b: Builder, op: Call) -> ir.Value:
    if (divisor := op.integer("divisor")) == 0:
        raise DamageError("its divisor is 0")
    return b.emit("Mod", op.input(0, LENGTHS), divisor, fmod=int(not op.flag("sign_follow_divisor")))


def _clip(b: Builder, op: Call) -> ir.Value:
    return b.emit("Clip", op.input(0), *(op.real(name) if op.has(name) else None for name in ("min", "max")))


def _prelu(b: Builder, op: Call) -> ir.Value:
    x, slope = op.input(0), op.weights(1)
    return b.emit("PRelu", x, slope if op.channels_last else b.aligned(slope, x, 1))


def _selu(b: Builder, op: Call) -> ir.Value:
    return b.emit("Selu", op.input(0), alpha=op.real("alpha", 1.6732632), gamma=op.real("scale", 1.050701))


def _gelu(b: Builder, op: Call) -> ir.Value:
    return b.emit("Gelu", op.input(0), approximate="tanh" if op.flag("fast_gelu") else "none")


def _logit(b: Builder, op: Call) -> ir.Value:
    epsilon = op.real("eps", 1e-6)
    x = b.emit("Clip", op.input(0), epsilon, 1 - epsilon)
    return b.emit("Log", b.emit("Div", x, b.emit("Sub", 1, x)))


def _log1p(b: Builder, x: ir.Value) -> ir.Value:
    """The error of rounding 1 + x is measured and divided out, which keeps a small x accurate."""
    near = b.emit("Add", x, 1)
    kept = b.emit("Sub", near, 1)
    correction = b.emit("Where", b.emit("Equal", kept, x), 1, b.emit("Div", x, kept))
    return b.emit("Where", b.emit("Equal", kept, 0), x, b.emit("Mul", b.emit("Log", near), correction))


def _replace_nan(b: Builder, op: Call) -> ir.Value:
    x = op.input(0)
    return b.emit("Where", b.emit("IsNaN", x), op.real("value", 0), x)


def _where(b: Builder, op: Call) -> ir.Value:
    condition, chosen = op.input(0, _BOOLEANS), op.input(1)
    if op.flag("broadcast_on_rows"):
        condition = b.aligned(condition, chosen, 0)
    return b.emit("Where", condition, chosen, op.input(2, [dtype_of(chosen).type]))


def _cast(b: Builder, op: Call) -> ir.Value:
    is_named = isinstance(op.arguments.get("to"), bytes)
    number = _TYPE_NUMBERS[op.choice("to", *_TYPE_NUMBERS)] if is_named else op.integer("to", 1)
    return b.cast(op.input(0), element_type(number))


def _dropout(b: Builder, op: Call) -> list[ir.Value]:
    """One without a mask cannot be training, whatever it leaves unsaid."""
    if not op.flag("is_test", default=len(op.outputs) == 1):
        raise UnsupportedError("in training mode (is_test is not 1)")
    x = op.input(0)
    return [x, b.full(np.True_, b.shape(x))]


def _bucketize(b: Builder, op: Call) -> ir.Value:
    boundaries = op.numbers("boundaries").astype(np.float32)
    passed = b.emit("Greater", b.emit("Unsqueeze", op.input(0), [-1]), boundaries)
    return b.emit("ReduceSum", b.cast(passed, np.int32), [-1], keepdims=0)


def _box_cox(b: Builder, op: Call) -> ir.Value:
    x, power, shift = op.input(0), op.input(1), op.input(2)
    shifted = b.emit("Max", b.emit("Add", b.emit("Flatten", x), shift), 1e-6)
    general = b.emit("Div", b.emit("Sub", b.emit("Pow", shifted, power), 1), power)
    return b.reshape(b.emit("Where", b.emit("Equal", power, 0), b.emit("Log", shifted), general), b.shape(x))


CONVERTERS: dict[str, Converter] = {
    **{kind: _unary(kind) for kind in _NAMESAKES},
    **{kind: _binary(kind) for kind in ("Add", "Div", "Mul", "Sub")},
    **{kind: _binary(kind, _BOOLEANS) for kind in ("And", "Or", "Xor")},
    **{kind: _variadic(kind) for kind in ("Max", "Mean", "Min")},
    "BatchBoxCox": _box_cox,
    "Bucketize": _bucketize,
    "Cast": _cast,
    "Clip": _clip,
    "Cube": _formula(lambda b, x: b.emit("Mul", b.emit("Mul", x, x), x)),
    "Dropout": _dropout,
    "EQ": _binary("Equal"),
    "Elu": _unary("Elu", alpha=1.0),
    "FloatToHalf": lambda b, op: b.cast(op.input(0), np.float16),
    "GE": _binary("GreaterOrEqual"),
    "GT": _binary("Greater"),
    "Gelu": _gelu,
    "HalfToFloat": lambda b, op: b.cast(op.input(0, [np.float16]), np.float32),
    "HardSigmoid": _unary("HardSigmoid", alpha=0.2, beta=0.5),
    "IsNaN": _formula(lambda b, x: b.cast(b.emit("IsNaN", x), np.uint8)),
    "LE": _binary("LessOrEqual"),
    "LT": _binary("Less"),
    "LeakyRelu": _unary("LeakyRelu", alpha=0.01),
    "Log1p": _formula(_log1p),
    "Logit": _logit,
    "Mod": _mod,
    "NE": lambda b, op: b.emit("Not", _binary("Equal")(b, op)),
    "Negative": _unary("Neg"),
    "Not": _unary("Not", _BOOLEANS),
    "PRelu": _prelu,
    "Pow": _pow,
    "ReluN": lambda b, op: b.emit("Clip", op.input(0), 0, op.real("n", 6)),
    "ReplaceNaN": _replace_nan,
    "Rsqrt": _formula(lambda b, x: b.emit("Reciprocal", b.emit("Sqrt", x))),
    "Scale": lambda b, op: b.emit("Mul", op.input(0), op.real("scale", 1)),
    "Selu": _selu,
    "Sqr": _formula(lambda b, x: b.emit("Mul", x, x)),
    "Sum": _sum,
    "SumRelu": lambda b, op: b.emit("Relu", _sum(b, op)),
    "Swish": _formula(lambda b, x: b.emit("Mul", x, b.emit("Sigmoid", x))),
    "ThresholdedRelu": _unary("ThresholdedRelu", alpha=1.0),
    "WeightedSum": _weighted_sum,
    "Where": _where,
}
