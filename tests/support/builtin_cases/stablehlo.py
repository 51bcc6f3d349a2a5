"""The StableHLO operators that LiteRT runs, and REDUCE_WINDOW."""

from flatbuffers import flexbuffers

from support.builtin_cases.case import BOOL, F32, I8, I16, I32, I64, Case, data, fed, ints, wide
from support.tflite_files import options, schema

FUNCTION = schema.ReduceWindowFunction
NO_ATTRIBUTES = list(flexbuffers.Dumps({}))


def two(dtype):
    return [data(3, 4, dtype=dtype, seed=seed) for seed in (0, 1)]


def window(function, dtype, start):
    geometry = [ints(*each, dtype=I64) for each in ((2, 1, 3), (2, 1, 1), (1, 1, 2))]
    operands = [data(5, 2, 7, dtype=dtype), dtype(start), *geometry]
    return Case(
        "REDUCE_WINDOW", operands, options("ReduceWindow", reduceFunction=function), fixed=(1, 2, 3, 4)
    )


def padded_window(body, dtype, start, **more):
    settings = options("StablehloReduceWindow", windowDimensions=[2, 3], bodySubgraphIndex=1, **more)
    return Case("STABLEHLO_REDUCE_WINDOW", [data(4, 7, dtype=dtype), dtype(start)], settings, body=body)


def gather(indices, sizes, offsets, collapsed, indexed, vector):
    settings = options(
        "StablehloGather",
        offsetDims=offsets,
        collapsedSliceDims=collapsed,
        startIndexMap=indexed,
        indexVectorDim=vector,
        sliceSizes=sizes,
    )

    def record_rank(model):
        result, rank = model.subgraphs[0].tensors[-1], indices.values.ndim
        result.shape = result.shape or [1] * (rank - 1 + len(offsets))

    return Case("STABLEHLO_GATHER", [data(3, 4, 2), indices], settings, edit=record_rank)


def scatter(body):
    settings = options(
        "StablehloScatter",
        updateWindowDims=[2, 3],
        insertedWindowDims=[0],
        scatterDimsToOperandDims=[1, 0],
        indexVectorDim=2,
        updateComputationSubgraphIndex=1,
    )
    indices = fed([[[0, 2], [1, 0], [2, 1]], [[0, 1], [3, 0], [0, 9]]], I64)
    return Case("STABLEHLO_SCATTER", [data(3, 4, 2), indices, data(2, 3, 2, 2)], settings, body=body)


CASES = [
    *(
        Case(f"STABLEHLO_{name}", two(t))
        for name in ("ADD", "MULTIPLY", "MAXIMUM", "MINIMUM")
        for t in (F32, I16)
    ),
    *(Case("STABLEHLO_AND", two(dtype)) for dtype in (I32, I8, BOOL)),
    *(Case("STABLEHLO_SHIFT_LEFT", [wide(4, dtype=t), ints(0, 1, 3, 7, dtype=t)]) for t in (I8, I32)),
    *(
        Case(
            "STABLEHLO_PAD",
            [data(3, 4, dtype=t), t(9)],
            options("StablehloPad", edgePaddingLow=[1, -2], edgePaddingHigh=[-1, 3], interiorPadding=[0, 2]),
        )
        for t in (F32, I8)
    ),
    window(FUNCTION.ADD, F32, 0.5),
    window(FUNCTION.MUL, I32, 2),
    window(FUNCTION.MINIMUM, I8, 0),
    window(FUNCTION.MAXIMUM, F32, 1),
    window(FUNCTION.ALL, BOOL, True),
    window(FUNCTION.ANY, BOOL, False),
    padded_window(
        "STABLEHLO_ADD", F32, 0.5, baseDilations=[2, 1], windowStrides=[1, 2], padding=[1, 0, -1, 2]
    ),
    padded_window("STABLEHLO_MAXIMUM", I32, -2, windowDilations=[1, 2]),
    gather(fed([[[0, 0], [1, 0], [2, 1]], [[0, 1], [1, 1], [0, 9]]], I64), [1, 2, 2], [2, 3], [0], [1, 0], 2),
    gather(fed([[1, 0, 2], [0, 3, 1]], I32), [2, 1, 2], [0, 2], [1], [0, 1], 0),
    # Without the last axis of 1, which StableHLO lets go unsaid, LiteRT reads out of bounds.
    gather(fed([[2], [0]], I32), [3, 1, 1], [0, 2], [1], [1], 1),
    *map(scatter, ["", "STABLEHLO_ADD", "STABLEHLO_MULTIPLY", "STABLEHLO_MAXIMUM", "STABLEHLO_MINIMUM"]),
    Case(
        "STABLEHLO_COMPOSITE",
        [fed(5, F32), fed(3, F32)],
        options(
            "StableHLOComposite", name="gap", decompositionSubgraphIndex=1, compositeAttributes=NO_ATTRIBUTES
        ),
        body="SUB",
        kernels="optimised",  # The reference set crashes.
    ),
]
