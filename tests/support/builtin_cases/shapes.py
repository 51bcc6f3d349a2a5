"""Operators that reshape, reorder, cut, pad or make tensors."""

import numpy as np

from support.builtin_cases.case import BOOL, C64, F32, I8, I16, I32, I64, U8, Case, data, fed, ints, version
from support.tflite_files import options, schema

BLOCK, MARGINS = data(3, 4, 5), ints([0, 1], [2, 0], [1, 3])
MIRROR = schema.MirrorPadMode


def strided(begin, end, strides, x=BLOCK, **masks):
    return Case(
        "STRIDED_SLICE", [x, ints(*begin), ints(*end), ints(*strides)], options("StridedSlice", **masks)
    )


CASES = [
    Case("RESHAPE", [BLOCK], options("Reshape", newShape=[-1, 6])),
    *(Case("RESHAPE", [data(3, 4, dtype=dtype), ints(2, -1, 3)]) for dtype in (F32, BOOL, C64)),
    Case("SQUEEZE", [data(1, 3, 1)], options("Squeeze")),
    Case("SQUEEZE", [data(2, 1, 3, dtype=C64)], options("Squeeze", squeezeDims=[-2])),
    *(Case("EXPAND_DIMS", [BLOCK, axis]) for axis in (ints(-2), I64(3))),
    *(Case("TRANSPOSE", [data(3, 4, 5, dtype=dtype), ints(-1, 0, 1)]) for dtype in (F32, I16)),
    *(Case("TILE", [data(2, 3, dtype=dtype), ints(2, 3)]) for dtype in (F32, BOOL)),
    *(Case("BROADCAST_TO", [data(3, 1, dtype=dtype), ints(2, 3, 4)], edit=version(2)) for dtype in (F32, I8)),
    *(
        Case("CONCATENATION", [data(2, n, 3, dtype=dtype) for n in (2, 4)], options("Concatenation", axis=-2))
        for dtype in (F32, I64, BOOL)
    ),
    *(
        Case(
            "PACK",
            [data(2, 3, dtype=dtype, seed=n) for n in (0, 1)],
            options("Pack", valuesCount=2, axis=axis),
        )
        for dtype, axis in [(F32, -1), (I32, 1)]
    ),
    *(Case("UNPACK", [data(2, 3, dtype=t)], options("Unpack", num=3, axis=-1), [t] * 3) for t in (F32, BOOL)),
    Case("SPLIT", [I32(-2), BLOCK], options("Split", numSplits=2), [F32] * 2),
    *(
        Case("SPLIT_V", [BLOCK, sizes, I32(-1)], options("SplitV", numSplits=3), [F32] * 3)
        for sizes in (ints(1, 3, 1), ints(2, -1, 1, dtype=I64))
    ),
    Case("SLICE", [BLOCK, ints(1, 0, 2), ints(2, -1, 2)]),
    Case("SLICE", [data(4, 3, dtype=I16), ints(1, 1, dtype=I64), ints(-1, 1, dtype=I64)]),
    strided([0, 3, -1], [0, 0, 0], [-1, -2, 1], beginMask=1, endMask=1, shrinkAxisMask=4),
    strided([1, 0, 1], [2, 0, 4], [1, 1, 2], ellipsisMask=2, shrinkAxisMask=1),
    strided([0, 1, 0, 2], [0, 3, 0, 3], [1, 1, 1, 1], newAxisMask=5, shrinkAxisMask=8),
    strided([0, 0], [0, 0], [1, 1], ellipsisMask=1, newAxisMask=2),
    strided([0, 2, 0, -2], [0, 3, 0, -1], [1, 1, 1, 1], ellipsisMask=1, newAxisMask=4, shrinkAxisMask=10),
    strided([1, 1, 2], [1, 2, 3], [1, 1, 1], offset=True),
    strided([-9], [9], [3], data(7, 2, dtype=I64)),
    *(Case("REVERSE_V2", [data(3, 4, 5, dtype=t), axes]) for t, axes in [(F32, ints(-1)), (I16, ints(0, 1))]),
    *(
        Case(
            "REVERSE_SEQUENCE",
            [data(3, 4, 5, dtype=t), lengths],
            options("ReverseSequence", seqDim=seq, batchDim=batch),
        )
        for t, lengths, seq, batch in [(F32, ints(5, 1, 3), 2, 0), (U8, ints(3, 0, 2, 1, dtype=I64), 0, 1)]
    ),
    *(
        Case("PAD", [data(3, 4, 5, dtype=t), MARGINS.astype(p)])
        for t, p in [(F32, I32), (I64, I64), (BOOL, I32)]
    ),
    *(Case("PADV2", [data(3, 4, 5, dtype=t), MARGINS, np.array([7], t)]) for t in (F32, I32)),
    *(
        Case("MIRROR_PAD", [data(3, 4, 5, dtype=t), MARGINS], options("MirrorPad", mode=mode))
        for t in (F32, I32)
        for mode in (MIRROR.REFLECT, MIRROR.SYMMETRIC)
    ),
    *(Case("DILATE", [data(3, 4, 2, dtype=t), ints(2, 1, 3), t(9)]) for t in (F32, I8)),
    *(
        Case("DEPTH_TO_SPACE", [data(2, 2, 3, 8, dtype=t)], options("DepthToSpace", blockSize=2))
        for t in (F32, I64)
    ),
    *(
        Case("SPACE_TO_DEPTH", [data(2, 3, 6, 2, dtype=t)], options("SpaceToDepth", blockSize=3))
        for t in (F32, I32)
    ),
    Case("SPACE_TO_BATCH_ND", [data(2, 5, 4, 3), ints(2, 3), ints([1, 0], [2, 3])]),
    Case("SPACE_TO_BATCH_ND", [data(2, 5, 3, dtype=I32), ints(3), ints([0, 1])]),
    Case("BATCH_TO_SPACE_ND", [data(12, 3, 2, 2), ints(2, 3), ints([1, 0], [2, 1])]),
    Case("BATCH_TO_SPACE_ND", [data(6, 2, 3, dtype=I32), ints(3), ints([0, 1])]),
    Case("SHAPE", [BLOCK], options("Shape", outType=schema.TensorType.INT32), [I32]),
    Case("SHAPE", [data(2, 3, dtype=C64)], options("Shape", outType=schema.TensorType.INT64), [I64]),
    Case("RANK", [BLOCK], outputs=[I32]),
    *(Case("BROADCAST_ARGS", [ints(3, 1, 5, dtype=t), ints(4, 1, dtype=t)], outputs=[t]) for t in (I32, I64)),
    *(Case("FILL", [ints(2, 3), fed(7, t)]) for t in (F32, I64, BOOL)),
    *(Case("ZEROS_LIKE", [data(2, 3, dtype=t)]) for t in (F32, I64)),
    *(
        Case("RANGE", list(map(t, bounds)), outputs=[t])
        for t, bounds in [(I32, (2, 11, 4)), (I64, (5, -3, -2)), (F32, (0.5, 2.0, 0.25))]
    ),
    *(
        Case(
            "ONE_HOT",
            [fed([[0, 2, -1], [3, 1, 1]], index), I32(3), t(5), t(0)],
            options("OneHot", axis=axis),
            [t],
        )
        for t, index, axis in [(F32, I32, -1), (I8, I64, 0), (BOOL, I32, 1)]
    ),
]
