"""Quantised operators. Those that whole networks are made of are in `tests/integer/` too."""

from dataclasses import replace

import numpy as np

from support.builtin_cases.case import (
    BOOL,
    F32,
    I8,
    I16,
    I32,
    I64,
    U8,
    Case,
    data,
    fed,
    ints,
    noise,
)
from support.quantized import Coded, codes, weights
from support.tflite_files import options, schema

SAME, VALID, RELU = schema.Padding.SAME, schema.Padding.VALID, schema.ActivationFunctionType.RELU
MARGINS = ints([0, 1], [2, 0], [1, 3])


def coded(dtype, *shape, scale=0.05, zero_point=7, seed=0):
    """int16 has no zero point, and a finer scale."""
    if dtype == I16:
        return Coded(codes(dtype, *shape, seed=seed), scale / 256)
    return Coded(codes(dtype, *shape, seed=seed), scale, zero_point + 128 * (dtype == U8))


def result(dtype, scale, zero_point=-3):
    return [(dtype, scale / 256, 0) if dtype == I16 else (dtype, scale, zero_point + 128 * (dtype == U8))]


def function(kind, dtype, scale, output, settings=None, zero_point=7, least=None, steps=0):
    """On every code, or on every code from `least` steps above the zero point."""
    x, limits = coded(dtype, 1, scale=scale, zero_point=zero_point), np.iinfo(dtype)
    first = limits.min if least is None else x.zero_point + least
    every = Coded(np.arange(first, limits.max + 1).astype(dtype), x.scale, x.zero_point)
    return Case(kind, [every], settings, result(dtype, *output), steps)


def transposed(dtype, stride, padding, size, activation=0):
    x, scales = coded(dtype, 2, 3, 4, 9), F32(0.004 if dtype == U8 else np.linspace(0.002, 0.006, 5))
    filters = (
        weights(codes(U8, 5, 3, 4, 9), scales, 120)
        if dtype == U8
        else weights(codes(I8, 5, 3, 4, 9).clip(-127), scales)
    )
    bias = weights(noise(5, dtype=I64 if dtype == I16 else I32, low=-3000, high=3000), scales * F32(x.scale))
    settings = options(
        "TransposeConv", padding=padding, strideH=stride, strideW=stride, fusedActivationFunction=activation
    )
    return Case("TRANSPOSE_CONV", [ints(2, *size, 5), filters, x, bias], settings, result(dtype, 0.11))


def product(left, right, outputs, transposes=False, **more):
    return Case("BATCH_MATMUL", [left, right], options("BatchMatMul", adjY=transposes), outputs, **more)


def moving(dtype):
    x, image = coded(dtype, 3, 4, 5), coded(dtype, 4, 2, 6, 4)
    same = (dtype, x.scale, x.zero_point)
    return [
        Case("BATCH_TO_SPACE_ND", [image, ints(2, 2), ints([1, 0], [2, 1])]),
        Case("SPACE_TO_BATCH_ND", [image, ints(2, 3), ints([1, 1], [2, 1])]),
        Case("DYNAMIC_UPDATE_SLICE", [x, coded(dtype, 3, 1, 5), fed([0, 2, 0], I32)]),
        Case("GATHER", [x, ints(2, 0)], options("Gather", axis=1)),
        Case("GATHER_ND", [x, ints([2, 0], [1, 3])]),
        Case("MAXIMUM", [x, coded(dtype, 5)]),
        Case("MINIMUM", [x, coded(dtype, 5)]),
        Case("MIRROR_PAD", [x, MARGINS], options("MirrorPad")),
        Case("PACK", [x, coded(dtype, 3, 4, 5, seed=1)], options("Pack", valuesCount=2, axis=1)),
        Case("PAD", [x, MARGINS]),
        Case("PADV2", [x, MARGINS, Coded(dtype([77]), x.scale, x.zero_point)]),
        Case("REDUCE_MAX", [x, ints(1)], options("Reducer")),
        Case("REDUCE_MIN", [x, ints(0, 2)], options("Reducer")),
        Case("REVERSE_V2", [x, ints(1)]),
        Case("SELECT_V2", [data(4, 1, dtype=BOOL), x, coded(dtype, 5)], outputs=[same]),
        Case("SPLIT_V", [x, ints(2, -1), I32(2)], options("SplitV", numSplits=2), [same] * 2),
        Case("TOPK_V2", [x, I32(3)], outputs=[same, I32]),
    ]


CASES = [
    *moving(I8),
    *moving(I16),
    Case("DEPTH_TO_SPACE", [coded(I8, 1, 2, 3, 8)], options("DepthToSpace", blockSize=2)),
    Case("SPACE_TO_DEPTH", [coded(U8, 1, 2, 6, 2)], options("SpaceToDepth", blockSize=2)),
    Case("ARG_MAX", [coded(I8, 3, 9), I32(1)], options("ArgMax", outputType=schema.TensorType.INT32), [I32]),
    Case("FILL", [ints(2, 3), Coded(np.array(9, I8), 0.5, 3)]),
    Case("DEQUANTIZE", [coded(I16, 9)], outputs=[F32]),
    Case("DEQUANTIZE", [Coded(codes(I8, 4, 3), [0.5, 0.25, 2], axis=1)], outputs=[F32]),
    *(Case("QUANTIZE", [data(99)], outputs=result(t, 0.03)) for t in (I8, U8, I16)),
    *(
        Case(kind, [coded(t, 50, 1), coded(t, 50, scale=0.07, zero_point=-9)], outputs=[BOOL])
        for kind, t in [("LESS", I8), ("GREATER_EQUAL", U8)]
    ),
    Case("EQUAL", [coded(I8, 50, 1), coded(I8, 50)], outputs=[BOOL]),
    *(function("ABS", t, 0.03, (0.02, -128), steps=1) for t in (I8, I16)),
    function("ELU", I8, 0.03, (0.02, -70), steps=1),
    *(function("EXP", t, 0.02, (0.05, -128)) for t in (I8, I16)),
    *(function("GELU", t, 0.03, (0.015, -110), options("Gelu", approximate=t == U8)) for t in (I8, U8, I16)),
    function("GELU", I16, 0.09, (0.09,), options("Gelu", approximate=True)),
    *(
        function("LEAKY_RELU", t, 0.03, (0.04, -70), options("LeakyRelu", alpha=0.2), steps=1)
        for t in (I8, U8, I16)
    ),
    *(function("LOG", t, 0.05, (0.07, 9), least=1) for t in (I8, I16)),
    *(function("LOGISTIC", I16, scale, (1 / 128,), steps=1) for scale in (0.0625, 0.09)),
    *(function("TANH", I16, scale, (1 / 128,), steps=2) for scale in (0.0625, 0.04)),
    *(function("RELU", t, 0.03, (0.017, -128)) for t in (U8, I16)),
    function("RELU_0_TO_1", I8, 0.03, (1 / 256, -128)),
    function("RELU_N1_TO_1", I8, 0.03, (1 / 128, 0)),
    *(function("RSQRT", t, 0.05, (0.02, -128), zero_point=-128, least=0) for t in (I8, I16)),
    *(function("SQRT", t, 0.05, (0.02, -128), zero_point=-128, least=0, steps=1) for t in (I8, I16)),
    *(
        Case(
            "PRELU",
            [coded(t, 64, 5), replace(coded(t, 5, scale=0.004), fed=False)],
            outputs=result(t, 0.04),
            steps=1,
        )
        for t in (I8, U8)
    ),
    Case(
        "SQUARED_DIFFERENCE",
        [coded(I8, 99, 1), coded(I8, 99, scale=0.03)],
        outputs=result(I8, 0.4, -128),
        steps=1,
    ),
    *(
        Case(
            "DIV",
            [coded(t, 99, 1), Coded(ints(*range(9, 99), dtype=t), 0.02, 0)],
            options("Div"),
            result(t, 0.11),
            steps=1,
        )
        for t in (U8, I8)
    ),
    *(
        Case("SUM", [coded(t, 40, 6), ints(1)], options("Reducer"), result(t, 0.13), steps=1)
        for t in (I8, I16)
    ),
    *(
        Case("REDUCE_PROD", [coded(t, 40, 2), ints(1)], options("Reducer"), result(t, 0.3), steps=1)
        for t in (I8, I16)
    ),
    Case("MEAN", [coded(I16, 40, 6), ints(1)], options("Reducer"), result(I16, 0.04)),
    *(
        Case("L2_NORMALIZATION", [coded(t, 40, 6)], options("L2Norm"), result(t, 1 / 128, 0), steps=1)
        for t in (I8, U8)
    ),
    *(Case("LOG_SOFTMAX", [coded(t, 40, 6)], None, result(t, 1 / 16, 127)) for t in (I8, U8)),
    *(
        Case(
            "RESIZE_BILINEAR", [coded(t, 1, 5, 6, 3), ints(13, 4)], options("ResizeBilinear", **grid), steps=1
        )
        for t in (I8, U8)
        for grid in ({}, {"alignCorners": True}, {"halfPixelCenters": True})
    ),
    # LiteRT rounds the ratio of the sizes to 10 bits, which shows in int16. These ratios need no more.
    *(
        Case(
            "RESIZE_BILINEAR",
            [coded(I16, 1, 5, 6, 3), ints(*size)],
            options("ResizeBilinear", **grid),
            steps=1,
        )
        for size, grid in [
            ((16, 4), {}),
            ((17, 5), {"alignCorners": True}),
            ((8, 4), {"halfPixelCenters": True}),
        ]
    ),
    Case("RESIZE_NEAREST_NEIGHBOR", [coded(I16, 1, 5, 6, 3), ints(13, 4)], options("ResizeNearestNeighbor")),
    transposed(I8, 2, SAME, (6, 7), RELU),
    transposed(I8, 3, VALID, (10, 13)),
    transposed(U8, 2, SAME, (6, 8)),
    transposed(I16, 2, VALID, (7, 10)),
    *(
        product(coded(t, 2, 9, 16), coded(t, 2, 16, 11, scale=0.004), result(t, 0.07), steps=int(t == I16))
        for t in (I8, I16)
    ),
    product(coded(I8, 2, 30, 16), weights(codes(I8, 31, 16), 0.004), result(I8, 0.07), transposes=True),
    product(coded(I8, 2, 9, 16), weights(codes(I8, 2, 16, 11), 0.004), result(I8, 0.07)),
    product(coded(I8, 2, 9, 16), coded(I8, 2, 11, 16, zero_point=-5), [I32], transposes=True),
    Case("EMBEDDING_LOOKUP", [fed([2, 0, 2], I32), weights(codes(I8, 3, 4), [0.5, 0.1, 0.3])], outputs=[F32]),
    Case(
        "EMBEDDING_LOOKUP", [fed([2, 0, 2], I32), weights(codes(I8, 3, 4), 0.5)], outputs=result(I8, 0.5, 0)
    ),
]
