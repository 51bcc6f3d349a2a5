"""What a frontend knows about a QuantizeLinear node that ONNX cannot say, as keys of its `metadata_props`."""

# It is an operator in its own right. What feeds it is float arithmetic, not a quantised group, and its
# reference rounding takes ties away from zero.
STANDALONE_QUANTIZER = "togi.standalone_quantizer"

# Its group rounds by the reference rules in either mode.
REFERENCE_ROUNDING = "togi.reference_rounding"
