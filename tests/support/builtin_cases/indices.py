"""Operators that read or write at indices, or find them."""

import numpy as np

from support.builtin_cases.case import BOOL, F32, I8, I16, I32, I64, Case, data, fed, ints, noise
from support.tflite_files import options, schema

BLOCK, COMBINER = data(3, 4, 5), schema.CombinerType
# Corners in either order. The last two boxes overlap by exactly a half.
BOXES = fed(np.concatenate([noise(30, 4, low=0, high=1), F32([[5, 5, 7, 6], [5, 5, 6, 6]])]))
SCORES = fed(np.concatenate([noise(30, low=0, high=1), F32([2, 1.5])]))


def gather(x, indices, axis=0, batch=0):
    return Case("GATHER", [x, indices], options("Gather", axis=axis, batchDims=batch))


def sparse_lookup(combiner):
    coordinates, table = fed([[0, 0, 0], [0, 0, 1], [1, 0, 0], [2, 1, 0], [2, 1, 1]], I32), noise(4, 3, 2)
    operands = [fed([1, 3, 0, 0, 2], I32), coordinates, ints(3, 2, 2), data(5, low=0.5), table]
    return Case(
        "EMBEDDING_LOOKUP_SPARSE", operands, options("EmbeddingLookupSparse", combiner=combiner), [F32]
    )


CASES = [
    gather(BLOCK, ints([2, 0], [1, 1])),
    gather(data(3, 4, dtype=I16), I64(2), axis=-1),
    gather(data(3, 4, dtype=BOOL), ints(2, 0, dtype=I16)),
    gather(BLOCK, data(3, 2, dtype=I32, low=0, high=3), axis=1, batch=1),
    gather(data(3, 4, 5, 2), data(3, 2, 6, dtype=I32, low=0), axis=2, batch=-2),
    gather(BLOCK, data(3, 4, dtype=I64, low=0), axis=2, batch=2),
    *(
        Case("GATHER_ND", [data(3, 4, 5, dtype=t), ints([2, 0], [1, 3], dtype=i)])
        for t, i in [(F32, I32), (I16, I64)]
    ),
    Case("EMBEDDING_LOOKUP", [fed([2, 0, 2], I32), noise(3, 4, 2)], outputs=[F32]),
    *map(sparse_lookup, (COMBINER.SUM, COMBINER.MEAN, COMBINER.SQRTN)),
    *(Case("WHERE", [data(3, 4, 2, dtype=t, low=0, high=1)], outputs=[I64]) for t in (BOOL, I32, F32)),
    *(
        Case("TOPK_V2", [data(3, 9, dtype=t), k(4)], outputs=[t, index])
        for t, k, index in [(F32, I32, I32), (I32, I16, I16), (I16, I32, I32)]
    ),
    *(
        Case("UNIQUE", [fed(noise(20, dtype=I8), t)], options("Unique", idxOutType=code), [t, index])
        for t, index, code in [
            (F32, I32, schema.TensorType.INT32),
            (I16, I64, schema.TensorType.INT64),
            (I32, I32, schema.TensorType.INT32),
        ]
    ),
    *(
        Case(
            "SCATTER_ND",
            [fed([[[2], [0]], [[2], [3]]], I32), data(2, 2, 3, dtype=t), ints(5, 3)],
            outputs=[t],
        )
        for t in (F32, I64, I8, BOOL)
    ),
    *(
        Case("SPARSE_TO_DENSE", [fed(where), shape, values, t(7)], options("SparseToDense"), [t])
        for t, where, shape, values in [
            (F32, ints([0, 1], [2, 0]), ints(3, 2), data(2)),
            (I32, ints(1, 3, dtype=I64), ints(5, dtype=I64), I32(2)),
            (I8, I32(2), ints(4), I8(1)),
        ]
    ),
    *(Case("SEGMENT_SUM", [data(5, 3, dtype=t), ints(0, 0, 1, 2, 2)]) for t in (F32, I32)),
    *(
        Case(f"UNSORTED_SEGMENT_{way}", [x, fed(segments), I32(4)])
        for way in ("MAX", "MIN", "PROD", "SUM")
        for x, segments in [
            (data(5, 3), ints(2, 0, -1, 2, 0)),
            (data(2, 2, 3, dtype=I32), ints([3, 1], [1, -2])),
        ]
    ),
    *(Case("MATRIX_DIAG", [data(2, 3, dtype=t)]) for t in (F32, I8)),
    *(
        Case("MATRIX_SET_DIAG", [data(2, *sides, dtype=t), data(2, 3, dtype=t)])
        for t, sides in [(F32, (3, 5)), (I64, (4, 3))]
    ),
    *(
        Case("DYNAMIC_UPDATE_SLICE", [data(3, 4, 5, dtype=t), data(3, 2, 2, dtype=t), fed(starts)])
        for t, starts in [(F32, ints(0, 1, 2)), (I8, ints(1, -3, 9)), (BOOL, ints(0, 2, 1, dtype=I64))]
    ),
    *(
        Case(
            "NON_MAX_SUPPRESSION_V4", [BOXES, SCORES, I32(most), F32(overlap), F32(least)], outputs=[I32, I32]
        )
        for most, overlap, least in [(40, 0.5, 0.3), (4, 0.1, 0), (3, 0, 0)]
    ),
    *(
        Case(
            "NON_MAX_SUPPRESSION_V5",
            [BOXES, SCORES, I32(25), F32(0.6), F32(0.3), F32(sigma)],
            outputs=[I32, F32, I32],
        )
        for sigma in (0, 0.2)
    ),
]
