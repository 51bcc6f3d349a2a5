"""Element-wise operators and reductions, in floats, integers, booleans and complex numbers."""

import numpy as np

from support.builtin_cases.case import (
    BOOL,
    C64,
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    Case,
    data,
    fed,
    ints,
    noise,
    wide,
)
from support.quantized import Coded
from support.tflite_files import make_sparse, options, schema

ACTIVATION = schema.ActivationFunctionType
BLOCK, POSITIVE = data(3, 4, 5), data(3, 4, 5, low=0.1)
SPECIAL = F32([0, -0.0, 1.5, -2, np.inf, -np.inf])
PRUNED = F32([[0, 2, 0], [0, 0, 0], [3, 0, -1]])
UNARY = """ABS CEIL COS ELU EXP FLOOR GELU HARD_SWISH LOGISTIC LOG_SOFTMAX NEG RELU RELU6 RELU_0_TO_1
    RELU_N1_TO_1 SIGN SIN SQUARE TANH"""
COMPARISONS = ["EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"]


def pair(dtype):
    """They broadcast, and the second has no zero."""
    divisors = noise(4, 1, dtype=dtype, low=1, high=7) * np.array([[1], [-1], [-1], [1]]).astype(dtype)
    return [data(3, 1, 9, dtype=dtype, low=-40, high=40), fed(divisors)]


def compress(model):
    make_sparse(model, 0, PRUNED, (0, 1), {}, compressed={1})


def reduction(kind, x, axes, keep=False):
    return Case(kind, [x, axes], options("Reducer", keepDims=keep))


def position(kind, x, axis, dtype):
    code = getattr(schema.TensorType, np.dtype(dtype).name.upper())
    return Case(kind, [x, axis], options(kind.title().replace("_", ""), outputType=code), [dtype])


CASES = [
    *(Case(kind, [data(3, 7, low=-7, high=7)]) for kind in UNARY.split()),
    *(Case(kind, [POSITIVE]) for kind in ("LOG", "RSQRT", "SQRT")),
    *(
        Case(kind, [data(9, dtype=dtype)])
        for kind, dtype in [("ABS", I32), ("ABS", I16), ("NEG", I64), ("SIGN", I32)]
    ),
    Case("ROUND", [fed([-2.5, -0.5, 0.5, 1.5, 2.5, 2.6], F32)]),
    Case("GELU", [BLOCK], options("Gelu", approximate=True)),
    Case("LEAKY_RELU", [BLOCK], options("LeakyRelu", alpha=0.3)),
    Case("PRELU", [BLOCK, noise(1, 5)]),
    Case("SOFTMAX", [BLOCK], options("Softmax", beta=0.25)),
    Case("FAKE_QUANT", [BLOCK], options("FakeQuant", min=-1.1, max=3.0, numBits=4)),
    Case("FAKE_QUANT", [BLOCK], options("FakeQuant", min=0.5, max=3.0, numBits=8)),
    Case("L2_NORMALIZATION", [fed([[3, -4, 1], [0, 0, 0], [1e-8, 0, 0]], F32)], options("L2Norm")),
    *(
        Case(kind, pair(dtype), options(kind.title()))
        for kind in ("ADD", "SUB", "MUL")
        for dtype in (F32, I32, I64)
    ),
    *(Case("DIV", pair(dtype), options("Div")) for dtype in (F32, I32)),
    *(Case("MUL", pair(dtype), options("Mul")) for dtype in (I16, U32, C64)),
    *(
        Case("MUL", pair(dtype), options("Mul", fusedActivationFunction=activation))
        for activation in (ACTIVATION.RELU, ACTIVATION.RELU6, ACTIVATION.RELU_N1_TO_1)
        for dtype in (F32, I32, I64)
    ),
    *(Case("ADD_N", [data(3, 4, dtype=dtype, seed=n) for n in range(3)]) for dtype in (F32, I32)),
    *(Case("FLOOR_DIV", pair(dtype)) for dtype in (F32, I32, I16, I8)),
    *(Case("FLOOR_MOD", pair(dtype)) for dtype in (F32, I64, I32, I16, I8)),
    *(Case(kind, pair(dtype)) for kind in ("MAXIMUM", "MINIMUM") for dtype in (F32, I64, I16)),
    *(Case("SQUARED_DIFFERENCE", pair(dtype)) for dtype in (F32, I32)),
    Case("POW", [POSITIVE, noise(5)]),
    Case("POW", [data(4, 3, dtype=I32), ints(0, 3, 7)]),
    *(Case("ATAN2", [data(40, dtype=dtype), data(40, dtype=dtype, seed=1)]) for dtype in (F32, F64)),
    *(Case("ATAN2", [fed(SPECIAL.repeat(6), t), fed(np.tile(SPECIAL, 6), t)]) for t in (F32, F64)),
    *(
        Case(kind, [fed(noise(3, 9, dtype=I32), dtype), fed(noise(9, dtype=I32), dtype)], outputs=[BOOL])
        for kind in COMPARISONS
        for dtype in (F32, I64)
    ),
    Case("EQUAL", [data(3, 9, dtype=BOOL), data(9, dtype=BOOL)]),
    *(Case(kind, [data(3, 9, dtype=BOOL), data(9, dtype=BOOL)]) for kind in ("LOGICAL_AND", "LOGICAL_OR")),
    Case("LOGICAL_NOT", [data(9, dtype=BOOL)]),
    *(
        Case(
            "SELECT",
            [data(*shape, dtype=BOOL), *(data(4, 4, dtype=dtype, seed=n) for n in (1, 2))],
            outputs=[dtype],
        )
        for shape, dtype in [((4, 4), F32), ((4,), I16), ((), I64), ((4, 4), BOOL)]
    ),
    *(Case("SELECT_V2", [data(4, 1, dtype=BOOL), *pair(dtype)], outputs=[dtype]) for dtype in (F32, U32)),
    *(
        Case("CAST", [data(3, 7, dtype=source, low=0, high=9)], outputs=[target])
        for source, target in [
            (F32, I32),
            (F32, U8),
            (F32, BOOL),
            (BOOL, F32),
            (I64, I16),
            (U32, F32),
            (F32, C64),
            (C64, F32),
        ]
    ),
    Case("DEQUANTIZE", [data(4, dtype=np.float16)], outputs=[F32]),
    Case("DENSIFY", [Coded(PRUNED, None, fed=False)], outputs=[F32], edit=compress),
    *(
        Case(
            "BUCKETIZE",
            [fed([[-9, 0, 1], [2, 10, 11]], dtype)],
            options("Bucketize", boundaries=[0, 1.5, 10]),
            [I32],
        )
        for dtype in (F32, F64, I32, I64)
    ),
    *(Case("BITWISE_XOR", [wide(3, 5, dtype=t), wide(5, dtype=t)]) for t in (I8, U16, I32, U32)),
    *(
        Case("RIGHT_SHIFT", [wide(9, 5, dtype=t), ints(0, 1, 7, 31, 40, dtype=t)])
        for t in (I8, U8, I16, I32, U32)
    ),
    *(
        Case("BITCAST", [x], outputs=[target])
        for x, target in [
            (wide(3, 2, dtype=I32), U32),
            (wide(3, 2, dtype=U32), I16),
            (wide(3, 4, dtype=I8), I32),
            (data(3, 2), I32),
            (data(3, 2), U8),
            (fed(noise(3, 1).view(I16)), F32),
        ]
    ),
    *(
        reduction(kind, x, axes, keep)
        for kind in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD")
        for x, axes, keep in [(BLOCK, ints(0, -1, 2), False), (data(3, 4, 5, dtype=I32), I32(1), True)]
    ),
    reduction("SUM", BLOCK, ints()),
    reduction("SUM", data(3, 4, dtype=I64), ints(0, 1)),
    *(reduction(kind, data(9, 2, 3, dtype=BOOL), ints(1)) for kind in ("REDUCE_ALL", "REDUCE_ANY")),
    *(
        position(kind, data(3, 9, 5, dtype=dtype), axis, result)
        for kind in ("ARG_MAX", "ARG_MIN")
        for dtype, axis, result in [(F32, I32(1), I32), (I32, ints(-1, dtype=I64), I64), (BOOL, I32(0), I32)]
    ),
    *(
        Case(
            "CUMSUM",
            [data(3, 4, dtype=dtype), I32(axis)],
            options("Cumsum", exclusive=axis < 0, reverse=axis % 2),
        )
        for dtype, axis in [(F32, 0), (I32, 1), (I64, -1), (F32, -2)]
    ),
    *(
        Case("RFFT2D", [data(*shape), ints(*lengths)], outputs=[C64])
        for shape, lengths in [((2, 4, 8), (4, 8)), ((5, 6), (8, 4)), ((3, 1, 400), (1, 512))]
    ),
    *(Case(kind, [data(2, 3, dtype=C64)], outputs=[F32]) for kind in ("REAL", "IMAG", "COMPLEX_ABS")),
    Case("COMPLEX_ABS", [data(3, dtype=np.complex128)], outputs=[F64]),
]
