"""Operators on segments of rows, some of which are empty."""

import numpy as np

from support.caffe2_cases.table import case, given, normal, whole
from support.caffe2_nets import op

LENGTHS, INDICES = given([0, 2, 0, 3, 1, 0], np.int32), whole(6, high=5, dtype=np.int64)


def fused(dtype):
    def draw(random):
        ending = random.uniform(0.01, 0.1, (5, 2)).astype(dtype).view(np.uint8)
        return np.hstack([random.randint(0, 256, (5, 4)).astype(np.uint8), ending])

    return draw


TABLES = {
    "": {"table": normal(5, 4)},
    "8BitsRowwise": {"table": whole(5, 4, high=256, dtype=np.uint8), "pairs": normal(5, 2)},
    "Fused8BitRowwise": {"table": fused(np.float32)},
    "Fused4BitRowwise": {"table": fused(np.float16)},
}
for form, weights in TABLES.items():
    for reduction in ("Sum", "Mean", "WeightedSum"):
        kind, factors = (
            f"SparseLengths{reduction}{form}",
            {"f": normal(6)} if reduction == "WeightedSum" else {},
        )
        blobs = " ".join(["table", *factors, "i", "n", *list(weights)[1:]])
        case(kind, op(kind, blobs), weights=weights, i=INDICES, n=LENGTHS, **factors)

for kind in ("LengthsSum", "LengthsMean"):
    case(kind, op(kind, "x n"), x=normal(6, 2, 2), n=LENGTHS)
for kind in ("LengthsToRanges", "LengthsRangeFill"):
    case(kind, op(kind), x=LENGTHS)
RANGES = given([[[0, 1], [2, 2]], [[4, 0], [3, 3]]], np.int32)
case("GatherRanges", op("GatherRanges", "x r", "y n"), x=normal(6), r=RANGES)
case("SparseToDense", op("SparseToDense", "i x like"), i=INDICES, x=normal(6, 2), like=normal(7))
case("SparseToDense sized", op("SparseToDense", "i x", output_first_dim=6), i=INDICES, x=normal(6))
case("SparseToDense unsized", op("SparseToDense", "i x"), i=INDICES, x=normal(6))
case(
    "BatchSparseToDense",
    op("BatchSparseToDense", "n i x", dense_last_dim=4, default_value=7.0),
    n=given([2, 0, 3], np.int64),
    i=given([3, 0, 1, 2, 0], np.int64),
    x=normal(5),
)
FEATURES = {"i": given([42, 7, 1, 42, 300, 1], np.int64), "x": normal(6, 2), "d": normal(2)}
case("SparseToDenseMask", op("SparseToDenseMask", "i x d", mask=[1, 100, 42]), **FEATURES)
case(
    "SparseToDenseMask batched",
    op("SparseToDenseMask", "i x d n", "y present", mask=[1, 100, 42], return_presence_mask=1),
    n=LENGTHS,
    **FEATURES,
)
case(
    "FillExamplesWithIndicator",
    op("FillExamplesWithIndicator", "x on"),
    x=normal(2, 3),
    on=given([0, 1, 0, 1], np.int32),
    expected=lambda x, on: [np.stack([0 * x[0], x[0], 0 * x[0], x[1]])],
)
