"""The operators of classical machine learning, on numbers. Most are from the domain ai.onnx.ml."""

from togi.ops.ml import (  # noqa: F401 (importing a family registers its operators)
    encoders,
    features,
    linear,
    ngrams,
    trees,
)
