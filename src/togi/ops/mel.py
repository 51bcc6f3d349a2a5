"""The bank of triangular filters on the mel scale. It follows from a few numbers, so it is a constant."""

import numpy as np

from togi.limits import check_table
from togi.ops.narrow import is_narrow, rounded
from togi.ops.node import Node, Typed, require
from togi.ops.patterns import elementwise
from togi.ops.registry import operator
from togi.tensor import constant

# The mel scale is proportional to log(1 + hertz / 700).
_KNEE_HERTZ = 700


@operator("MelWeightMatrix")
def mel_weight_matrix(node: Node) -> Typed:
    bands, length, rate = (int(node.known_scalar(position)) for position in range(3))
    lowest, highest = (float(node.known_scalar(position)) for position in (3, 4))
    require(min(bands, length, rate) > 0, "its number of bands, length and sample rate must be positive")
    require(0 <= lowest <= highest <= rate / 2, f"{lowest} to {highest} Hz is no range at a rate of {rate}")
    bins = length // 2 + 1
    check_table(bins * bands)

    # ONNX stops one step short of the upper edge, and rounds each corner down to a whole bin.
    mels = np.linspace(
        np.log1p(lowest / _KNEE_HERTZ), np.log1p(highest / _KNEE_HERTZ), bands + 2, endpoint=False
    )
    corners = (length + 1) * _KNEE_HERTZ * np.expm1(mels) // rate
    peaks = corners[1:-1]
    offsets = np.arange(bins)[:, None] - peaks
    widths = np.where(offsets < 0, peaks - corners[:-2], corners[2:] - peaks)
    weights = np.maximum(1 - np.abs(offsets) / np.maximum(widths, 1), 0)
    dtype = node.element_type("output_datatype", np.dtype(np.float32))
    require(dtype.kind in "iuf" or is_narrow(dtype), f"it cannot give {dtype}")
    return Typed(elementwise(lambda weight: rounded(weight, dtype), constant(weights, "mel")), dtype)
