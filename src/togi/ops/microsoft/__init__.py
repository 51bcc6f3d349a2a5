"""The fused operators of the `com.microsoft` domain, which ONNX Runtime's optimisers and quantisers write.

Each means what ONNX Runtime's CPU kernel computes. The QLinear ones are spelled out in `graph/quantized/`.
"""

from togi.ops.microsoft import (  # noqa: F401 (importing a family registers its operators)
    activations,
    attention,
    normalization,
    products,
    quantized_products,
    recurrences,
    rotary,
)
