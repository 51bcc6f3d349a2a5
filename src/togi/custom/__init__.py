"""Adds operators to togi, for the nodes of ONNX and TFLite files. docs/custom-operators.md is the manual.

    @custom.operator("Softsign2")
    def softsign2(x, *, scale=1.0):
        return custom.compute(x.shape, lambda *i: scale * x[i] / (1 + custom.absolute(x[i])))

Importing this, and registering, need neither onnx nor llvmlite.
"""

from togi.custom.decorators import c_operator, opencl_operator, operator, python_operator
from togi.custom.language import (
    absolute,
    agree,
    cast,
    compute,
    constant,
    cos,
    equal,
    exp,
    floor,
    gather,
    known,
    log,
    max_over,
    maximum,
    minimum,
    padded,
    position,
    select,
    sigmoid,
    sin,
    sqrt,
    sum_over,
    tanh,
)
from togi.custom.registry import Call, Launch
from togi.tensor import Expr, Tensor

__all__ = [
    "Call",
    "Expr",
    "Launch",
    "Tensor",
    "absolute",
    "agree",
    "c_operator",
    "cast",
    "compute",
    "constant",
    "cos",
    "equal",
    "exp",
    "floor",
    "gather",
    "known",
    "log",
    "max_over",
    "maximum",
    "minimum",
    "opencl_operator",
    "operator",
    "padded",
    "position",
    "python_operator",
    "select",
    "sigmoid",
    "sin",
    "sqrt",
    "sum_over",
    "tanh",
]
