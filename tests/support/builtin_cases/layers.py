"""Convolutions, pools, resizing and matrix products, in float."""

from support.builtin_cases.case import Case, data, ints, noise
from support.quantized import weights
from support.tflite_files import options, schema

SAME, VALID, RELU = schema.Padding.SAME, schema.Padding.VALID, schema.ActivationFunctionType.RELU
IMAGE, VOLUME = data(2, 9, 8, 4), data(2, 4, 5, 6, 3)
WINDOWS = [
    {"strideH": 2, "strideW": 1},
    {"strideH": 4, "strideW": 3},
    {"strideH": 1, "strideW": 2, "dilationHFactor": 2, "dilationWFactor": 3},
]
DEEP_WINDOW = {
    "strideD": 2,
    "strideH": 1,
    "strideW": 3,
    "dilationHFactor": 2,
    "fusedActivationFunction": RELU,
}
POOL = {"strideH": 2, "strideW": 3, "filterHeight": 4, "filterWidth": 3}


def learned(*shape):
    return weights(noise(*shape, low=-1, high=1), None)


def transposed(size, kernel, stride, padding, bias=(), activation=0):
    settings = options(
        "TransposeConv",
        padding=padding,
        strideH=stride[0],
        strideW=stride[1],
        fusedActivationFunction=activation,
    )
    return Case(
        "TRANSPOSE_CONV", [ints(2, *size, 5), learned(5, *kernel, 3), data(2, 3, 4, 3), *bias], settings
    )


CASES = [
    *(
        Case(
            "CONV_2D", [IMAGE, learned(6, 3, 2, 4), learned(6)], options("Conv2D", padding=padding, **window)
        )
        for padding in (SAME, VALID)
        for window in WINDOWS[:2]
    ),
    Case("CONV_2D", [IMAGE, noise(6, 3, 2, 4), noise(6)], options("Conv2D", padding=VALID, **WINDOWS[2])),
    Case("CONV_2D", [IMAGE, learned(6, 3, 2, 4), learned(6)], options("Conv2D", **WINDOWS[2])),
    *(
        Case(
            "CONV_2D",
            [IMAGE, learned(6, 3, 2, 2), learned(6)],
            options("Conv2D", padding=padding, **WINDOWS[0]),
        )
        for padding in (SAME, VALID)
    ),
    *(
        Case(
            "DEPTHWISE_CONV_2D",
            [IMAGE, learned(1, 3, 2, 12), learned(12)],
            options("DepthwiseConv2D", padding=padding, depthMultiplier=3, **window),
        )
        for padding, window in zip((SAME, VALID, SAME), WINDOWS, strict=True)
    ),
    *(
        Case(
            "CONV_3D",
            [VOLUME, learned(2, 2, 3, 3, 4), bias],
            options("Conv3D", padding=padding, **DEEP_WINDOW),
        )
        for padding, bias in [(SAME, learned(4)), (VALID, None)]
    ),
    transposed((6, 8), (3, 4), (2, 2), SAME, [learned(5)], RELU),
    transposed((5, 10), (4, 2), (2, 3), SAME),
    transposed((8, 6), (3, 3), (2, 1), VALID, [learned(5)]),
    transposed((7, 9), (1, 2), (3, 2), VALID),
    *(
        Case(
            "CONV_3D_TRANSPOSE",
            [ints(2, *size, 4), learned(2, 2, 3, 4, 3), VOLUME, learned(4)],
            options("Conv3D", padding=padding, **DEEP_WINDOW),
        )
        for padding, size in [(SAME, (7, 5, 18)), (VALID, (9, 7, 19))]
    ),
    *(
        Case(kind, [IMAGE], options("Pool2D", padding=padding, **POOL))
        for kind in ("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")
        for padding in (SAME, VALID)
    ),
    Case(
        "LOCAL_RESPONSE_NORMALIZATION",
        [data(2, 2, 3, 7)],
        options("LocalResponseNormalization", radius=2, bias=1.5, alpha=0.3, beta=0.6),
        kernels="optimised",  # The reference kernel's window lacks its last channel.
    ),
    *(
        Case(kind, [IMAGE, ints(*size)], options(kind.title().replace("_", ""), **grid))
        for kind in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
        for grid in ({}, {"alignCorners": True}, {"halfPixelCenters": True})
        for size in [(18, 5), (1, 13)]
    ),
    *(
        Case(
            "FULLY_CONNECTED",
            [data(3, 4, 5), noise(7, depth), bias],
            options("FullyConnected", keepNumDims=keep),
        )
        for depth, keep, bias in [
            (5, True, noise(7)),
            (5, True, None),
            (5, False, None),
            (20, False, noise(7)),
        ]
    ),
    *(
        Case(
            "BATCH_MATMUL", [data(*left), right], options("BatchMatMul", adjX=left[-1] != 5, adjY=transposes)
        )
        for left, right, transposes in [
            ((2, 3, 5), learned(5, 4), False),
            ((2, 1, 5, 3), data(3, 4, 5), True),
            ((3, 5), learned(2, 4, 5), True),
        ]
    ),
]
