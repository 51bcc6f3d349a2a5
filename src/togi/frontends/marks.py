"""What a frontend knows about a node that ONNX cannot say."""

from typing import NamedTuple

# The first two are keys of a QuantizeLinear node's `metadata_props`.

# It is an operator in its own right. What feeds it is float arithmetic, not a quantised group, and its
# reference rounding takes ties away from zero.
STANDALONE_QUANTIZER = "togi.standalone_quantizer"

# Its group rounds by the reference rules in either mode.
REFERENCE_ROUNDING = "togi.reference_rounding"

# In any node's `meta`, which is never written to a file: the `SourceOperator` that it is a part of.
SOURCE_OPERATOR = "togi.source_operator"


class SourceOperator(NamedTuple):
    """An operator as the model's own format has it, for profiles."""

    kind: str
    name: str
    number: int
    """Its place in its graph."""
